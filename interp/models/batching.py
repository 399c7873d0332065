"""Texts as the padded rows that a network reads."""

from collections.abc import Hashable, Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from interp.data.example import Example
from interp.data.vocabulary import Vocabulary
from interp.models.batch import Batch
from interp.models.network import BLANK, Network
from interp.models.spec import PadSide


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
    scored = (positions >= leading) & (positions < counts + leading)
    ids = np.where(present, filler, BLANK if vocabulary.pad is None else vocabulary.pad)
    ids[scored] = np.concatenate([text.values for text in texts])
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
        groups[scored] = np.concatenate(own)  # Numbered anew, since a sentence may have gone.
        groups = np.maximum.accumulate(groups, axis=1)  # An end token joins the last sentence.
    inputs = tuple(map(np.stack, zip(*(text.inputs for text in texts), strict=True)))
    return Batch(ids, present, scored, groups, inputs)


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
