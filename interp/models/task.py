"""What a model's outputs mean. Methods, measures and repair know them only from here."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from torch import Tensor

from interp.data.corpus import Corpus
from interp.data.labels import Truth, describe_classes


def value_at(values: Tensor, indices: Tensor) -> Tensor:
    """[rows, ..., options] and an option for each row to [rows, ...]."""
    return values.take_along_dim(indices.view(-1, *[1] * (values.dim() - 1)), -1)[..., 0]


class Task(ABC):
    """`logits` are the network's raw outputs, [rows, ..., outputs].

    `explained` has the index of one output for each row. The model's *answer* about that output
    is what an altered input may change: a class, whether a label applies, or a value.
    """

    name: str
    confidence_name: str  # What messages call the result of `confidence`.
    score_name = "accuracy"
    has_values = False
    """Whether the outputs are quantities, whose scale `calibrated` must measure."""
    has_rivals = False
    """Whether one output wins at the others' cost, so that it can be set against one of them."""

    @abstractmethod
    def describe_logits(self, count: int) -> str:
        """In a few words."""

    def settings(self) -> dict[str, Any]:
        """What a checkpoint keeps beside its name."""
        return {}

    def calibrated(self, logits: NDArray, emptied: NDArray) -> Task:
        """From the outputs on some inputs, and on those with every unit removed."""
        return self

    # What is explained.

    def target_name(self, chosen: str, one_logit: bool) -> str:
        """What the user's choice comes to. A single logit is the log-odds of class 1."""
        return "log-odds" if chosen == "logit" and one_logit else chosen

    def is_for(self, logits: NDArray, explained: int) -> bool:
        """Whether one example's answer gains as the explained output rises."""
        return explained in self.predictions(logits)

    def usual_explained(self, logits: NDArray) -> NDArray[np.int64]:
        """For each row, where the user names no output."""
        return logits.argmax(1)

    @abstractmethod
    def margin(self, logits: Tensor, explained: Tensor, against: Tensor | None = None) -> Tensor:
        """[rows]. 0 means no evidence either way, and 1 a clear amount, as in the log-odds."""

    def target(
        self, name: str, logits: Tensor, explained: Tensor, against: Tensor | None
    ) -> Tensor:
        """[rows]: the number whose attributions are shown. `name` is the user's choice."""
        return self.margin(logits, explained, against)

    # Whether the answer changed, and by how much.

    @abstractmethod
    def answers(self, logits: Tensor, explained: Tensor) -> Tensor:
        """[rows, ...]"""

    @abstractmethod
    def confidence(self, logits: Tensor, explained: Tensor, answers: Tensor) -> Tensor:
        """[rows, ...]: how firmly the logits give each row's answer. A fall of 1 is a large one."""

    @abstractmethod
    def has_changed(self, logits: Tensor, explained: Tensor, answers: Tensor) -> Tensor:
        """[rows, ...]: whether the logits give another answer than each row's."""

    def is_close_call(self, logits: NDArray) -> NDArray[np.bool_]:
        """[rows]: whether 16-bit products could change an answer. Not asked of values."""
        return np.ones(len(logits), bool)

    @abstractmethod
    def differ(self, first: NDArray, second: NDArray) -> NDArray[np.bool_]:
        """[rows]: whether two sets of logits give different answers about any output."""

    # What a reader is shown.

    def effect_scale(self, explained: NDArray) -> NDArray:
        """[rows]: a change of 1 in the confidence, in the unit that is reported."""
        return np.ones(len(explained))

    @abstractmethod
    def probabilities(self, logits: NDArray) -> NDArray[np.float64]:
        """A number for each output, along the last axis."""

    @abstractmethod
    def predictions(self, logits: NDArray) -> tuple[int, ...]:
        """The outputs that the model gives one example, the strongest first."""

    def columns(self, logits: NDArray) -> dict[str, Any]:
        """Further ones for a run's table of examples."""
        return {}

    # The fit.

    def labelled(self, corpus: Corpus, classes: Sequence[str]) -> Corpus:
        """With the labels that the model predicts, where the data offers a choice."""
        return corpus

    def describe_labels(
        self, corpus: Corpus, truths: Sequence[Truth], classes: Sequence[str]
    ) -> str:
        """What they were taken to mean. Empty if there are none."""
        return describe_classes(corpus, truths, classes)

    def score(self, logits: NDArray, truths: Sequence[Truth]) -> tuple[float | None, int]:
        """How good the model is, up to 1, and on how many labelled examples."""
        right = [
            mark for mark in map(self.is_right, logits, truths, strict=True) if mark is not None
        ]
        return float(np.mean(right)) if right else None, len(right)

    @abstractmethod
    def truths(
        self, corpus: Corpus, classes: Sequence[str], spellings: Sequence[object] | None
    ) -> Sequence[Truth]:
        """What the data's labels mean for this task."""

    def truth_columns(self, truths: Sequence[Truth]) -> dict[str, Any]:
        """For a run's table of examples."""
        return {"label": pd.array([None] * len(truths), "Int64")}

    @abstractmethod
    def true_answer(self, truth: Truth, explained: int) -> int | None:
        """The answer that agrees with a label, if answers are whole numbers."""

    @abstractmethod
    def is_right(self, logits: NDArray, truth: Truth) -> bool | None:
        """Of one example. None if it has no label."""

    def fit(
        self, examples: pd.DataFrame, classes: Sequence[str], clusters: pd.Series | None = None
    ) -> dict[str, Any]:
        """Entries for a run's summary, beside the accuracy."""
        return {}

    # Training.

    @abstractmethod
    def loss(self, logits: Tensor, wanted: Tensor) -> Tensor:
        """The mean over rows, against labels or against another model's `probabilities`."""

    def tuning_goals(self, original: NDArray, truths: Sequence[Truth]) -> NDArray:
        """What a repaired model should give, from the original's logits."""
        return self.probabilities(original)

    def cost(self, original: NDArray, changed: NDArray, truths: Sequence[Truth]) -> float:
        """How much of its score the model loses by the `changed` logits, on these examples."""
        return float(np.mean(list(map(self.expected_loss, original, changed, strict=True))))

    @abstractmethod
    def expected_loss(self, original: NDArray, changed: NDArray) -> float:
        """The accuracy that one example loses by the `changed` logits, if the original is right."""
