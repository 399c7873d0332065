"""What a model's inputs are. Methods, measures, the verdict and repair know them only from here."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from interp.data.builtin import Split
from interp.data.corpus import Corpus
from interp.data.example import Example
from interp.data.sources import Data, as_data
from interp.errors import InterpError
from interp.models.batch import Batch
from interp.models.network import Network
from interp.models.spans import Spans
from interp.records import Nouns


@dataclass(frozen=True, eq=False)
class Encoded:
    """An example, with what a reader is told of its units."""

    tokens: list[str]  # The units' names.
    example: Example
    unknown: NDArray[np.bool_]  # The units that mean nothing to the model.
    truncated: int = 0  # Units that were cut off.


class Baseline(NamedTuple):
    """Where the path of integrated gradients starts, at every position."""

    name: str
    description: str
    vector: Tensor


class Domain(ABC):
    name = "other"  # By which measures and pages of its own are found.
    nouns: Nouns

    runs_in_time = False
    """Whether the last unit is the latest, so that "look at the latest" is attention's rival."""

    @property
    def channel_names(self) -> tuple[str, ...]:
        """Of a position's numbers, if each has a meaning. Integrated gradients keep those apart."""
        return ()

    def with_removal(self, span: int | None, fill: str | None) -> Domain:
        """With the user's choice of how units are removed."""
        if span is not None or fill is not None:
            raise InterpError("`span=` and `fill=` are for models of signals. Leave them out.")
        return self

    def require_fit(self, network: Network) -> None:  # noqa: B027
        """Raise an `InterpError` if the network cannot read this domain's examples."""

    @abstractmethod
    def read(self, data: Data, usual_split: Split) -> Corpus: ...

    def read_given(self, inputs: Any) -> Corpus:
        """What was handed to `explain`."""
        return self.read(as_data(inputs), "test")

    @abstractmethod
    def encode(self, corpus: Corpus, row: int, network: Network) -> Encoded:
        """Raises an `InterpError` that says why, if the network cannot read that row."""

    @abstractmethod
    def batch(self, examples: Sequence[Example], network: Network) -> Batch: ...

    @abstractmethod
    def baseline(self, name: str, network: Network) -> Baseline:
        """`name` is the user's choice, or "auto"."""

    @abstractmethod
    def without(self, example: Example, removed: NDArray[np.bool_]) -> Example:
        """A copy from which the evidence of the `removed` units is gone. All may be removed."""

    @abstractmethod
    def settings(self, network: Network) -> dict[str, Any]:
        """As plain values, all that decides what the network gets to read."""

    def spans(self, example: Example) -> Spans:
        """What is removed at a time to find the units that matter: by default, each unit alone."""
        return Spans(example.units)

    def removal_trials(self, examples: Sequence[Example], least: int) -> list[Example]:
        """A few copies with units removed, on which a wrapped module is checked."""
        return []

    def shortened(self, example: Example, positions: int) -> Example:
        """For a quick check: no longer than that, if the network can read less than the whole."""
        return example

    def varied(self, example: Example, other: Example, random: np.random.Generator) -> Example:
        """For fine-tuning: a likely input, made from two real ones."""
        return example

    def count_miscased(self, unknown_units: Iterable[str]) -> int:
        """How many of them are unknown only for their capital letters."""
        return 0
