"""What a method is given, and what it must offer."""

import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from interp.data.example import Example
from interp.data.vocabulary import Ids
from interp.engine.backend import Backend
from interp.engine.frozen import Frozen
from interp.engine.integration import integrated_gradients
from interp.engine.options import Options
from interp.engine.quadrature import Integral
from interp.engine.target import Target
from interp.models.network import Levels


@dataclass(eq=False)
class Cases:
    """Texts that the model has classified. Costly results that methods share are cached."""

    backend: Backend
    options: Options
    tokens: Sequence[Sequence[str]]
    examples: Sequence[Example]
    logits: NDArray  # [texts, classes]
    attention: Sequence[NDArray]
    classes: NDArray  # The class explained for each text.
    against: NDArray | None = None  # The class that it is set against, if not all the others.

    @cached_property
    def targets(self) -> NDArray:
        """What a back end is told to explain for each text."""
        if self.against is None:
            return self.classes
        return Target.codes(self.classes, self.against, self.logits.shape[1])

    @cached_property
    def ids(self) -> list[Ids]:
        return [example.ids for example in self.examples]

    def target(self, index: int, variants: Sequence[Example | Ids]) -> NDArray:
        """The explained quantity of text `index`, on altered copies of it or of its ids."""
        altered = [
            each if isinstance(each, Example) else self.examples[index].with_ids(np.asarray(each))
            for each in variants
        ]
        return self.backend.target.values(self.backend.logits(altered), self.targets[index])

    def random(self, index: int, purpose: str) -> np.random.Generator:
        """Seeded by the text, so that neither order nor batch changes its draws."""
        keys = (purpose.encode(), self.ids[index].tobytes())
        return np.random.default_rng([self.options.seed, *map(zlib.crc32, keys)])

    def embeddings(self, index: int) -> NDArray:
        return self.backend.model.network.vectors[self.ids[index]].detach().cpu().numpy()

    @cached_property
    def integrals(self) -> list[Integral]:
        return integrated_gradients(
            self.backend, self.examples, self.targets, self.logits, self.options
        )

    @cached_property
    def gradients(self) -> list[NDArray]:
        """Of the target by each embedding, [tokens, size]."""
        return self.backend.gradients(self.examples, self.targets)[1]

    @cached_property
    def without_each(self) -> list[NDArray]:
        """For each text, the logits [tokens, classes] with each token deleted in turn."""
        return self.backend.leave_one_out(self.examples)

    def deletion_effects(self, target: Target) -> list[NDArray]:
        """How far a target falls when each token is deleted in turn."""
        whole = target.values(self.logits, self.targets)
        return [
            whole[index] - target.values(logits, self.targets[index])
            for index, logits in enumerate(self.without_each)
        ]

    def places(self, index: int, scores: NDArray) -> NDArray:
        """0 for the text's highest score. Ties are broken at random, so they favour no position."""
        order = np.lexsort((self.random(index, "ties").random(len(scores)), -scores))
        return np.argsort(order)

    @cached_property
    def levels(self) -> list[Levels]:
        """Of a hierarchical model."""
        return self.backend.levels(self.examples)

    @cached_property
    def outcomes(self) -> NDArray:
        """Probabilities [texts, outcomes]; see `Task.outcomes`."""
        return self.backend.outcomes(self.logits, self.classes)

    def frozen(self) -> Iterable[Frozen]:
        """The texts with their states fixed, in their order, in runs of one or more."""
        return self.backend.freeze(self.examples, self.classes)

    def times_input(self, gradients: Sequence[NDArray]) -> list[NDArray]:
        return [(each * self.embeddings(index)).sum(1) for index, each in enumerate(gradients)]


class Method(Protocol):
    """`signed`: a positive score supports the explained class. `costly`: run on the sample only."""

    name: str
    signed: bool
    costly: bool

    def __call__(self, cases: Cases) -> Sequence[NDArray]:
        """One score for each token of each text."""
