"""What is explained: for each example, one number made from its logits."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from interp.models.task import Task


@dataclass(frozen=True)
class Targets:
    """Those of a single example serve for any number of rows of logits, its altered copies'."""

    task: Task
    name: str | None  # None for the task's margin, whatever the user chose.
    explained: NDArray[np.int64]  # [examples]
    against: NDArray[np.int64] | None = None  # The rival output, if not all the others.

    def __getitem__(self, examples: int | NDArray) -> Targets:
        rows = np.atleast_1d(examples)
        against = None if self.against is None else self.against[rows]
        return replace(self, explained=self.explained[rows], against=against)

    @property
    def margins(self) -> Targets:
        return replace(self, name=None)

    def __call__(self, logits: Tensor) -> Tensor:
        """[rows, outputs] to [rows], in float64."""

        def by_row(indices: NDArray) -> Tensor:
            return torch.from_numpy(indices).to(logits.device).expand(len(logits))

        explained = by_row(self.explained)
        against = None if self.against is None else by_row(self.against)
        if self.name is None:
            return self.task.margin(logits.double(), explained, against)
        return self.task.target(self.name, logits.double(), explained, against)

    def values(self, logits: NDArray) -> NDArray:
        """The same for an array."""
        return self(torch.from_numpy(np.atleast_2d(logits))).numpy()
