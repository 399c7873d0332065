"""Several examples, padded to one length: as arrays for the engine, and as a network's tensors."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor


class Frame(NamedTuple):
    """What a network is given beside the embeddings; see `Example`."""

    values: Tensor  # Token ids [batch, time], or vectors [batch, time, size].
    present: Tensor  # [batch, time]; False on padding.
    groups: Tensor | None = None  # [batch, time]
    inputs: tuple[Tensor, ...] = ()  # Each [batch, ...].

    def rows(self, chosen: slice | Tensor) -> Frame:
        groups = None if self.groups is None else self.groups[chosen]
        inputs = tuple(each[chosen] for each in self.inputs)
        return Frame(self.values[chosen], self.present[chosen], groups, inputs)


@dataclass(frozen=True)
class Batch:
    """Each array is [rows, time], except for the further inputs."""

    values: NDArray
    present: NDArray[np.bool_]  # Anything but padding.
    scored: NDArray[np.bool_]  # Those that get a score: no padding, start or end token.
    groups: NDArray | None = None
    inputs: tuple[NDArray, ...] = ()

    def frame(self, device: torch.device) -> Frame:
        def moved(array: NDArray) -> torch.Tensor:
            return torch.from_numpy(array).to(device)

        groups = None if self.groups is None else moved(self.groups)
        return Frame(
            moved(self.values), moved(self.present), groups, tuple(map(moved, self.inputs))
        )

    def per_example(self, values: NDArray) -> list[NDArray]:
        """Cut [rows, time, ...] down to the scored positions of each row."""
        if self.scored.all():
            return list(values.copy())
        return [row[scored] for row, scored in zip(values, self.scored, strict=True)]
