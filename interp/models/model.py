"""A network, with the domain of its inputs and the task of its outputs."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from interp.data import builtin
from interp.data.corpus import Corpus, short_hashes
from interp.data.example import Example
from interp.data.labels import canonical, has_label_lists, real_valued_label
from interp.data.vocabulary import Vocabulary
from interp.errors import InterpError, listing
from interp.models.batch import Batch
from interp.models.batching import by_length
from interp.models.classification import MULTI_LABEL, SINGLE_LABEL
from interp.models.classifier import Classifier
from interp.models.domain import Domain, Encoded
from interp.models.network import Network, detached_copy
from interp.models.task import Task
from interp.models.text import TextDomain

CALIBRATING, LEAST_CALIBRATING = 256, 20


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """`origin` says how the model was made; `notes` are what its user should be told."""

    name: str
    network: Network
    domain: Domain
    classes: tuple[str, ...]
    origin: Mapping[str, Any] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    checkpoint_sha256: str | None = None
    stated_task: Task | None = None
    trained_on: NDArray[np.uint64] | None = None  # The training texts' short hashes, where known.
    wrapped: Network | None = None  # The user's own module, also where a spec stands in for it.
    source: Path | None = None  # The file that its weights were read from.

    def __post_init__(self) -> None:
        self.domain.require_fit(self.network)
        if len({name.casefold() for name in self.classes}) < len(self.classes):
            raise InterpError(f"The classes {listing(self.classes)} repeat a name. Rename one.")

    def __repr__(self) -> str:
        return f"<Model {self.name}: {self.architecture}>"

    @property
    def classifier(self) -> Classifier | None:
        """None for a wrapped module that no spec reproduces."""
        return self.network if isinstance(self.network, Classifier) else None

    @property
    def text(self) -> TextDomain:
        """The domain, for code that is about text models alone."""
        assert isinstance(self.domain, TextDomain)
        return self.domain

    @property
    def vocabulary(self) -> Vocabulary:
        return self.text.vocabulary

    @property
    def architecture(self) -> str:
        return self.network.architecture

    @property
    def device(self) -> torch.device:
        return self.network.device

    @property
    def task(self) -> Task:
        return self.stated_task or SINGLE_LABEL

    @property
    def outputs_read_as(self) -> str:
        """How the network's numbers become probabilities, which it cannot say itself."""
        if self.network.one_logit:
            return f"one logit, whose sigmoid is the probability of {self.classes[1]}"
        return self.task.describe_logits(len(self.classes))

    @property
    def is_repaired(self) -> bool:
        """Whether `repair` has changed its weights. Every page and figure of it says so."""
        return bool(self.origin.get("repair", {}).get("rounds") or self.origin.get("was_repaired"))

    def marked_as_repaired(self) -> Model:
        """For repaired weights that were loaded into the user's own class."""
        return replace(self, origin={**self.origin, "was_repaired": True})

    @property
    def wiring(self) -> Any:
        """How a wrapped module is called and read; print it. None for other models."""
        return getattr(self.wrapped, "wiring", None)

    def for_data(self, corpus: Corpus) -> Model:
        """Where nothing has said what the logits mean, the labels settle it or raise a doubt."""
        if self.stated_task:
            return self._calibrated_on(corpus) if self.task.has_values else self
        is_foreign = self.origin.get("made_by") in ("wrap", "import")
        value = real_valued_label(corpus, self.classes, self.network.one_logit)
        if value and is_foreign:
            raise InterpError(
                f"The labels are real numbers, such as {value}, so the model may predict values. "
                f"Its outputs would be misread as {self.outputs_read_as}. Pass "
                '`task="regression"`, or for a classifier `task="single-label"`.'
            )
        if not self.network.one_logit and has_label_lists(corpus, self.classes):
            return replace(self, stated_task=MULTI_LABEL)
        return self

    def _calibrated_on(self, corpus: Corpus) -> Model:
        """With too few rows to go by, it keeps the scale that it was made with."""
        examples = []
        for row in corpus.fair_order(CALIBRATING):
            with suppress(InterpError):  # The job says why.
                examples.append(self.encode(corpus, row).example)
        with suppress(InterpError):
            return self.calibrated(examples) if len(examples) >= LEAST_CALIBRATING else self
        return self

    @torch.no_grad()
    def calibrated(self, examples: Sequence[Example]) -> Model:
        """With the scale of a regressor's outputs, as these inputs show it."""
        if not self.task.has_values:
            return self
        emptied = [self.without(each, np.arange(each.units)) for each in examples[:16]]
        both = [self.logits(each).cpu().numpy() for each in (examples, emptied)]
        finite = [each[np.isfinite(each).all(1)] for each in both]
        if not all(map(len, finite)):
            raise InterpError("The model's output is NaN or infinite. Check its weights.")
        return replace(self, stated_task=self.task.calibrated(*finite))

    def with_removal(self, span: int | None, fill: str | None) -> Model:
        return replace(self, domain=self.domain.with_removal(span, fill))

    def encode(self, corpus: Corpus, row: int) -> Encoded:
        encoded = self.domain.encode(corpus, row, self.network)
        if not self.network.is_pooled:
            return encoded
        batch = self.batch([example := encoded.example])
        slots = (self.wrapped or self.network).slots(batch)[batch.scored]
        numbered = np.unique(np.append(slots, -1), return_inverse=True)[1][:-1] - 1
        alignment = replace(example.alignment, slot_of=numbered)
        return replace(encoded, example=replace(example, alignment=alignment))

    def batch(self, examples: Sequence[Example]) -> Batch:
        return self.domain.batch(examples, self.network)

    def logits(self, examples: Sequence[Example], most: int = 256) -> torch.Tensor:
        """On torch alone, so that gradients can pass. A batch has `most` rows at most."""
        network, groups = self.network, list(by_length(examples, self.network, 2**15, most))
        frames = (self.batch([examples[row] for row in rows]).frame(self.device) for rows in groups)
        logits = torch.cat([network.run(network.embed(each.values), each) for each in frames])
        return logits[np.argsort(np.concatenate(groups)).tolist()]

    def without(self, example: Example, units: int | NDArray) -> Example:
        """`units` are their numbers, or a flag for each."""
        removed = np.zeros(example.units, bool)
        removed[units] = True
        return self.domain.without(example, removed)

    def training_hashes(self) -> NDArray[np.uint64]:
        """Without any stored, the name of its data still tells them if that is built in."""
        if self.trained_on is not None:
            return self.trained_on
        if self.origin.get("data") == "imdb":
            return short_hashes(builtin.imdb("train").texts)
        return short_hashes(builtin.toy().texts if self.origin.get("data") == "toy" else ())

    def class_index(self, chosen: int | str) -> int:
        """A string is first a class's name, and then an index."""
        known = {str(index): index for index in range(len(self.classes))}
        if isinstance(chosen, str):
            known |= {canonical(name): index for index, name in enumerate(self.classes)}
        if (index := known.get(canonical(str(chosen)))) is None:
            what = "output" if self.task.has_values else "class"
            raise InterpError(
                f"The model has no {what} {chosen!r}. It has {listing(self.classes)}."
            )
        return index

    def on(self, device: torch.device) -> Model:
        if device == self.device:
            return self
        return replace(self, network=detached_copy(self.network, device))

    def state_dict(self) -> dict[str, torch.Tensor]:
        """A copy of the weights. Those of a wrapped module load into its own class."""
        weights = (self.wrapped or self.network).own_weights()
        return {name: tensor.detach().to("cpu", copy=True) for name, tensor in weights.items()}

    def family(self) -> str:
        """A digest that models share if they differ, as far as is known, only in their seeds."""
        made = {key: self.origin.get(key) for key in ("made_by", "data", "preset")}
        recipe = dict(self.origin.get("recipe") or {}) | {"seed": None}
        shapes = [list(tensor.shape[1:]) for tensor in self.network.state_dict().values()]
        parts = [self.architecture, shapes, self.classes, made, recipe]
        return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()

    def fingerprint(self) -> str:
        """SHA-256 of the weights and of everything else that decides a prediction."""
        parts = [repr(self.network), self.domain.settings(self.network), self.classes]
        digest = hashlib.sha256(json.dumps([*parts, self.task.name]).encode())
        for tensor in self.network.state_dict().values():
            digest.update(tensor.float().cpu().contiguous().numpy().tobytes())
        return digest.hexdigest()


def require_model(model: object) -> None:
    if not isinstance(model, Model):
        raise InterpError(
            f"Expected a model from interp.load or interp.wrap, not {type(model).__name__}."
        )


def class_names(
    classes: Sequence[str] | None, count: int, are_values: bool = False
) -> tuple[str, ...]:
    if classes is None and are_values:
        return ("value",) if count == 1 else tuple(f"output {index}" for index in range(count))
    if classes is None:
        return tuple(str(index) for index in range(count))
    if len(classes) != count or isinstance(classes, str):
        raise InterpError(
            f"The model has {count} {'outputs' if are_values else 'classes'}, but the names are "
            f"{listing(classes)}. Name each, in the order of the outputs."
        )
    return tuple(str(name) for name in classes)
