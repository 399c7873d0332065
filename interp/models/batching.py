"""Texts as the padded rows that a network reads."""

from collections.abc import Hashable, Iterator, Sequence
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

    def frame(self, device: torch.device) -> Frame:
        def moved(array: NDArray) -> torch.Tensor:
            return torch.from_numpy(array).to(device)

        groups = None if self.groups is None else moved(self.groups)
        return Frame(moved(self.ids), moved(self.present), groups, tuple(map(moved, self.inputs)))

    def per_text(self, values: NDArray) -> list[NDArray]:
        """Cut [rows, time, ...] down to each text's own tokens."""
        return [row[ranked] for row, ranked in zip(values, self.ranked, strict=True)]


def make_batch(
    texts: Sequence[Example],
    vocabulary: Vocabulary,
    pad_to: int = 0,
    side: PadSide = "right",
    least: int = 1,
    filler: int = BLANK,
) -> Batch:
    """A text that deletions left with fewer than `least` tokens is filled up with `filler`."""
    counts = np.array([len(text) for text in texts])[:, None]
    leading, trailing = vocabulary.start is not None, vocabulary.end is not None
    lengths = np.maximum(counts, least) + leading + trailing
    time = pad_to or int(lengths.max())
    positions = np.arange(time) - (time - lengths if side == "left" else 0 * lengths)
    present = (positions >= 0) & (positions < lengths)
    ranked = (positions >= leading) & (positions < counts + leading)
    ids = np.where(present, filler, BLANK if vocabulary.pad is None else vocabulary.pad)
    ids[ranked] = np.concatenate([text.ids for text in texts])
    if leading:
        ids[positions == 0] = vocabulary.start
    if trailing:
        ids[positions == lengths - 1] = vocabulary.end
    groups = None
    if texts[0].groups is not None:
        groups = np.zeros_like(ids)
        own = [
            np.unique(text.groups, return_inverse=True)[1]
            for text in texts
            if text.groups is not None
        ]
        groups[ranked] = np.concatenate(own)  # Numbered anew, since a sentence may have gone.
        groups = np.maximum.accumulate(groups, axis=1)  # An end token joins the last sentence.
    inputs = tuple(map(np.stack, zip(*(text.inputs for text in texts), strict=True)))
    return Batch(ids, present, ranked, groups, inputs)


def by_length(
    texts: Sequence[Example], network: Network, slots: int, most: int, multiple: int = 1
) -> Iterator[NDArray[np.intp]]:
    """Indices of texts, longest first, in groups that pad to about `slots` positions.

    A group has at most `most` texts, and a multiple of `multiple` where it can.
    """
    keys = {id(text): text for text in texts}  # A text stands once for each point of its path.
    numbers: dict[Hashable, int] = {}
    kind_of = {
        at: numbers.setdefault(network.batch_key(text), len(numbers)) for at, text in keys.items()
    }
    kinds = np.array([kind_of[id(text)] for text in texts])
    lengths = np.array([len(text) for text in texts])
    order = np.lexsort((-lengths, kinds))
    alike = np.split(order, np.flatnonzero(np.diff(kinds[order])) + 1)
    for rows in sorted(alike, key=lambda rows: -lengths[rows[0]]):
        descending, start = -lengths[rows], 0
        while start < len(rows):
            longest = -int(descending[start])
            room = min(most, slots // max(network.pad_to, longest, 1) // multiple * multiple)
            half_as_long = int(np.searchsorted(descending, -(longest // 2), side="right"))
            stop = min(start + max(room, multiple), half_as_long)
            yield rows[start:stop]
            start = stop
