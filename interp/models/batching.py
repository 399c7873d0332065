"""Texts as the padded rows that a network reads."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray

from interp.data.example import Example
from interp.data.vocabulary import Ids, Vocabulary
from interp.models.network import BLANK, Frame, Network
from interp.models.spec import PadSide


@dataclass(frozen=True)
class Batch:
    """Each array is [rows, time], except for the further inputs."""

    ids: Ids
    present: NDArray[np.bool_]  # Anything but padding.
    ranked: NDArray[np.bool_]  # The text's own tokens: no padding, start or end token.
    groups: Ids | None
    inputs: tuple[NDArray, ...]

    def tensors(self, device: torch.device) -> tuple[torch.Tensor, Frame]:
        def moved(array: NDArray) -> torch.Tensor:
            return torch.from_numpy(array).to(device)

        groups = None if self.groups is None else moved(self.groups)
        return moved(self.ids), Frame(moved(self.present), groups, tuple(map(moved, self.inputs)))

    def per_text(self, values: NDArray) -> list[NDArray]:
        """Cut [rows, time, ...] down to each text's own tokens."""
        return [row[ranked] for row, ranked in zip(values, self.ranked, strict=True)]


def make_batch(
    texts: Sequence[Example],
    vocabulary: Vocabulary,
    pad_to: int,
    side: PadSide,
    nothing: int = BLANK,
) -> Batch:
    """A text with nothing left in it is read as the one token `nothing`."""
    counts = np.array([len(text) for text in texts])[:, None]
    leading, trailing = vocabulary.start is not None, vocabulary.end is not None
    lengths = np.maximum(counts + leading + trailing, 1)
    time = pad_to or int(lengths.max())
    positions = np.arange(time) - (time - lengths if side == "left" else 0 * lengths)
    ranked = (positions >= leading) & (positions < counts + leading)
    ids = np.full(ranked.shape, BLANK if vocabulary.pad is None else vocabulary.pad, np.int64)
    ids[ranked] = np.concatenate([text.ids for text in texts])
    ids[(positions == 0) & (counts == 0)] = nothing
    if leading:
        ids[positions == 0] = vocabulary.start
    if trailing:
        ids[positions == lengths - 1] = vocabulary.end
    groups = None
    if texts[0].groups is not None:
        groups = np.zeros_like(ids)
        groups[ranked] = np.concatenate([text.groups for text in texts if text.groups is not None])
        groups = np.maximum.accumulate(groups, axis=1)  # An end token joins the last sentence.
    inputs = tuple(map(np.stack, zip(*(text.inputs for text in texts), strict=True)))
    return Batch(ids, (positions >= 0) & (positions < lengths), ranked, groups, inputs)


def by_length(
    lengths: Sequence[int] | NDArray, network: Network, slots: int, most: int, multiple: int = 1
) -> Iterator[NDArray[np.intp]]:
    """Indices of texts, longest first, in groups that pad to about `slots` positions.

    A group has at most `most` texts, and a multiple of `multiple` where it can.
    """
    descending = -np.asarray(lengths)
    order = np.argsort(descending, kind="stable")
    descending = descending[order]
    start = 0
    while start < len(order):
        longest = -int(descending[start])
        rows = min(most, slots // max(network.pad_to, longest, 1) // multiple * multiple)
        shortest = longest // 2 if network.mixes_lengths else longest
        alike = int(np.searchsorted(descending, -shortest, side="right"))
        stop = min(start + max(rows, multiple), alike)
        yield order[start:stop]
        start = stop
