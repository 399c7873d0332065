"""What a model's logits mean."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.special import expit, softmax
from torch import Tensor

from interp.data.corpus import Corpus
from interp.data.labels import Truth, class_indices, class_sets
from interp.errors import require_choice


class Task(ABC):
    """Owns the probabilities, the log-odds that are explained, what a flip is, and the loss."""

    name: str

    @abstractmethod
    def describe_logits(self, count: int) -> str:
        """In a few words."""

    @abstractmethod
    def probabilities(self, logits: NDArray) -> NDArray[np.float64]:
        """Of each class, along the last axis."""

    @abstractmethod
    def predictions(self, logits: NDArray) -> tuple[int, ...]:
        """The classes that the model gives one text, the most probable first."""

    @abstractmethod
    def truths(
        self, corpus: Corpus, classes: Sequence[str], spellings: Sequence[object] | None
    ) -> Sequence[Truth]:
        """What the data's labels mean for this task."""

    @abstractmethod
    def true_outcome(self, truth: Truth, explained: int) -> int | None:
        """The outcome, as `outcomes` numbers them, that agrees with a text's label."""

    @abstractmethod
    def log_odds(self, logits: Tensor, classes: Tensor) -> Tensor:
        """Logits [rows, classes] and a class for each row to [rows]."""

    @abstractmethod
    def outcomes(self, logits: Tensor, explained: Tensor) -> Tensor:
        """Logits [rows, ..., classes] to those of outcomes that exclude each other.

        `explained` has a class for each row. A prediction flips when its best outcome changes.
        """

    @abstractmethod
    def loss(self, logits: Tensor, truth: Tensor) -> Tensor:
        """The mean cross-entropy against labels, or against probabilities [rows, classes]."""


class SingleLabel(Task):
    """Each text has exactly one class."""

    name = "single-label"

    def describe_logits(self, count: int) -> str:
        return f"the logits of {count} classes, under a softmax"

    def probabilities(self, logits: NDArray) -> NDArray[np.float64]:
        return softmax(logits.astype(np.float64), axis=-1)

    def predictions(self, logits: NDArray) -> tuple[int, ...]:
        return (int(logits.argmax()),)

    def truths(
        self, corpus: Corpus, classes: Sequence[str], spellings: Sequence[object] | None
    ) -> Sequence[Truth]:
        return class_indices(corpus, classes, spellings)

    def true_outcome(self, truth: Truth, explained: int) -> int | None:
        return truth if isinstance(truth, int) else None

    def log_odds(self, logits: Tensor, classes: Tensor) -> Tensor:
        column = classes[:, None]
        return logits.gather(1, column)[:, 0] - logits.scatter(1, column, -torch.inf).logsumexp(1)

    def outcomes(self, logits: Tensor, explained: Tensor) -> Tensor:
        return logits

    def loss(self, logits: Tensor, truth: Tensor) -> Tensor:
        return torch.nn.functional.cross_entropy(logits, truth)


class MultiLabel(Task):
    """Each label applies or does not, whatever the others do."""

    name = "multi-label"

    def describe_logits(self, count: int) -> str:
        return f"the logits of {count} labels, each under its own sigmoid"

    def probabilities(self, logits: NDArray) -> NDArray[np.float64]:
        return expit(logits.astype(np.float64))

    def predictions(self, logits: NDArray) -> tuple[int, ...]:
        return tuple(np.argsort(-logits, kind="stable")[: (logits > 0).sum()].tolist())

    def truths(
        self, corpus: Corpus, classes: Sequence[str], spellings: Sequence[object] | None
    ) -> Sequence[Truth]:
        return class_sets(corpus, classes, spellings)

    def true_outcome(self, truth: Truth, explained: int) -> int | None:
        return int(explained in truth) if isinstance(truth, tuple) else None

    def log_odds(self, logits: Tensor, classes: Tensor) -> Tensor:
        return logits.gather(1, classes[:, None])[:, 0]

    def outcomes(self, logits: Tensor, explained: Tensor) -> Tensor:
        own = logits.take_along_dim(explained.view(-1, *[1] * (logits.dim() - 1)), -1)
        return torch.cat([torch.zeros_like(own), own], -1)

    def loss(self, logits: Tensor, truth: Tensor) -> Tensor:
        return torch.nn.functional.binary_cross_entropy_with_logits(logits, truth)


SINGLE_LABEL = SingleLabel()
MULTI_LABEL = MultiLabel()
TASKS = {task.name: task for task in (SINGLE_LABEL, MULTI_LABEL)}


def task_named(name: str | None) -> Task | None:
    if name is not None:
        require_choice("task", name, TASKS)
    return None if name is None else TASKS[name]
