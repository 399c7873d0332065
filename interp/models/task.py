"""What a model's logits mean."""

from abc import ABC, abstractmethod

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.special import softmax
from torch import Tensor


class Task(ABC):
    """Owns the probabilities, the log-odds that are explained, what a flip is, and the loss."""

    name: str

    @abstractmethod
    def probabilities(self, logits: NDArray) -> NDArray[np.float64]:
        """Of each class, along the last axis."""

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

    def probabilities(self, logits: NDArray) -> NDArray[np.float64]:
        return softmax(logits.astype(np.float64), axis=-1)

    def log_odds(self, logits: Tensor, classes: Tensor) -> Tensor:
        column = classes[:, None]
        return logits.gather(1, column)[:, 0] - logits.scatter(1, column, -torch.inf).logsumexp(1)

    def outcomes(self, logits: Tensor, explained: Tensor) -> Tensor:
        return logits

    def loss(self, logits: Tensor, truth: Tensor) -> Tensor:
        return torch.nn.functional.cross_entropy(logits, truth)


SINGLE_LABEL = SingleLabel()
