"""What a method is given, and what it must offer."""

import copy
import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np
import torch
from numpy.typing import NDArray

from interp.data.example import Example
from interp.engine.backend import Backend
from interp.engine.integration import integrated_gradients
from interp.engine.options import Options
from interp.engine.quadrature import Integral
from interp.engine.target import Targets
from interp.models.domain import Domain
from interp.models.frozen import Frozen
from interp.models.network import Levels
from interp.models.spans import Spans


class Reactions(NamedTuple):
    """Of the model to altered copies, each set against its answer on the original."""

    confidence: NDArray
    changed: NDArray[np.bool_]


@dataclass(eq=False)
class Cases:
    """Examples that the model has answered. Costly results that methods share are cached."""

    backend: Backend
    options: Options
    tokens: Sequence[Sequence[str]]  # The names of each example's units.
    examples: Sequence[Example]
    logits: NDArray  # [examples, outputs]
    weights: Sequence[NDArray]  # The attention on each position.
    targets: Targets

    @property
    def classes(self) -> NDArray:
        """The output that is explained for each example."""
        return self.targets.explained

    @cached_property
    def ids(self) -> list[NDArray]:
        return [example.values for example in self.examples]

    @cached_property
    def attention(self) -> list[NDArray]:
        return self.by_unit(self.weights)

    def by_unit(self, by_position: Iterable[NDArray]) -> list[NDArray]:
        pairs = zip(self.examples, by_position, strict=True)
        # Scores by channel are summed.
        return [x.alignment.to_units(own if own.ndim == 1 else own.sum(1)) for x, own in pairs]

    def without(self, index: int, units: NDArray) -> Example:
        """Example `index`, less the units with these numbers or flags."""
        return self.backend.model.without(self.examples[index], units)

    def target(self, index: int, variants: Sequence[Example | NDArray]) -> NDArray:
        """The explained quantity of example `index`, on altered copies of it or of its ids."""
        original = self.examples[index]
        altered = (
            each if isinstance(each, Example) else original.with_values(np.asarray(each))
            for each in variants
        )
        return self.targets[index].values(self.backend.logits_in_pieces(altered))

    @cached_property
    def answers(self) -> NDArray:
        logits, explained = torch.from_numpy(self.logits), torch.from_numpy(self.classes)
        return self.backend.model.task.answers(logits.double(), explained).numpy()

    def reactions(self, logits: NDArray, originals: int | NDArray) -> Reactions:
        """`originals` has the index of the example that each row is a copy of, or one for all."""
        task, rows = self.backend.model.task, np.broadcast_to(originals, len(logits))
        arrays = logits.astype(np.float64), self.classes[rows], self.answers[rows]
        given = [torch.from_numpy(each) for each in arrays]
        return Reactions(task.confidence(*given).numpy(), task.has_changed(*given).numpy())

    @cached_property
    def confidence(self) -> NDArray:
        return self.reactions(self.logits, np.arange(len(self.logits))).confidence

    @cached_property
    def is_predicted(self) -> NDArray[np.bool_]:
        """Whether each example's answer gains as the output that is explained rises."""
        return np.array(
            list(map(self.backend.model.task.is_for, self.logits, self.classes, strict=True))
        )

    @property
    def effect_scale(self) -> NDArray:
        """For each example, a change of 1 in its confidence, in the unit that is reported."""
        return self.backend.model.task.effect_scale(self.classes)

    def random(self, index: int, purpose: str) -> np.random.Generator:
        """Seeded by the example, so that neither order nor batch changes its draws."""
        keys = (purpose.encode(), self.ids[index].tobytes())
        return np.random.default_rng([self.options.seed, *map(zlib.crc32, keys)])

    def places(self, index: int, scores: NDArray) -> NDArray:
        """0 for the highest score. Ties are broken at random, so they favour no position."""
        order = np.lexsort((self.random(index, "ties").random(len(scores)), -scores))
        return np.argsort(order)

    @cached_property
    def integrals(self) -> list[Integral]:
        """Their scores are by position, and by channel where the domain has channels."""
        return integrated_gradients(
            self.backend, self.examples, self.targets, self.logits, self.options
        )

    @cached_property
    def gradients(self) -> list[NDArray]:
        """Of the target by each position's vector, [positions, size]."""
        return self.backend.gradients(self.examples, self.targets)[1]

    def times_input(self, gradients: Sequence[NDArray]) -> list[NDArray]:
        network, products = self.backend.model.network, []
        for values, gradient in zip(self.ids, gradients, strict=True):
            vectors = network.embed(torch.tensor(values, device=network.device))
            if self.backend.model.domain.channel_names:  # In raw units, zero is not neutral.
                vectors = vectors - self.backend.baseline.to(vectors)
            products.append((gradient * vectors.detach().cpu().numpy()).sum(1))
        return self.by_unit(products)

    @cached_property
    def spans(self) -> list[Spans]:
        return list(map(self.backend.model.domain.spans, self.examples))

    @cached_property
    def without_each(self) -> list[NDArray]:
        """For each example, the logits [spans, outputs] with each span removed in turn."""
        return self.backend.leave_one_out(self.examples)

    def with_removal(self, domain: Domain) -> Cases:
        """Under a domain that differs only in how it removes units. Gradients are not redone."""
        other, backend = copy.copy(self), copy.copy(self.backend)
        backend.model, other.backend = replace(backend.model, domain=domain), backend
        vars(other).pop("without_each", None)
        return other

    @cached_property
    def levels(self) -> list[Levels]:
        """Of a hierarchical model."""
        return self.backend.levels(self.examples)

    def frozen(self) -> Iterable[Frozen]:
        """The examples with their states fixed, in their order, in runs of one or more."""
        return self.backend.freeze(self.examples, self.classes)


class Method(Protocol):
    """`signed`: a positive score supports the explained class. `costly`: run on the sample only."""

    name: str
    signed: bool
    costly: bool

    def __call__(self, cases: Cases) -> Sequence[NDArray]:
        """One score for each unit of each example."""
