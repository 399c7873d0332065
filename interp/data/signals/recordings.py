"""A corpus of windows, which may overlap and come from several recordings."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from interp.data.corpus import Corpus

LEAST_CLUSTERS = 12  # With fewer recordings than this, stretches of time are resampled instead.
LONGEST_STRETCH = 4  # In windows' lengths. Neighbouring stretches then share few steps.


@dataclass(frozen=True)
class Recordings(Corpus):
    """Its `items` are examples whose values are [steps, channels].

    `starts` places the windows on one timeline, if any overlap. They then have one `length`.
    """

    channels: tuple[str, ...] = ()  # Their names, where the source has any.
    starts: NDArray[np.int64] | None = None
    length: int = 0
    unscaled: Sequence[NDArray] = ()

    def fair_order(self, limit: int | None = None) -> list[int]:
        """Windows that do not overlap each other come first."""
        order = np.random.default_rng(0).permutation(len(self))
        if self.starts is not None:
            # Each lies anywhere in a stretch of twice its length. Windows that followed each
            # other directly might all start at the same time of day.
            stretch, offset = np.divmod(self.starts[order], 2 * self.length)
            fitting = np.flatnonzero(offset < self.length)
            apart = np.sort(fitting[np.unique(stretch[fitting], return_index=True)[1]])
            first = np.random.default_rng(1).permutation(order[apart])
            order = np.concatenate([first, np.delete(order, apart)])
        return list(order[:limit].tolist())

    def hashes(self, rows: Iterable[int]) -> NDArray[np.uint64]:
        def short_hash(row: int) -> int:
            values = self.unscaled[row] if self.unscaled else self.items[row].values
            return int(hashlib.sha256(values.astype(np.float32).tobytes()).hexdigest()[-12:], 16)

        return np.array([short_hash(row) for row in rows], np.uint64)

    def size(self, row: int) -> int:
        return int(self.items[row].values.size)


def clusters_of(starts: NDArray | None, length: int, groups: NDArray | None) -> NDArray | None:
    """Windows that depend on each other get one number: their recording's, or their stretch's."""
    if groups is not None and groups.max() + 1 >= LEAST_CLUSTERS:
        return groups
    if starts is None:
        return None
    stretch = np.clip(starts.max() // LEAST_CLUSTERS, length, LONGEST_STRETCH * length)
    return starts // stretch


def find_starts(windows: Sequence[NDArray]) -> NDArray[np.int64] | None:
    """Of windows that the user slid along a series and left in order. None if they are not such."""
    if len(windows) < 2 or not all(each.size for each in windows[:2]):
        return None
    pairs = np.unique(np.linspace(0, len(windows) - 2, 9, dtype=int))
    shifts = [shift for at in pairs if (shift := _shift(windows[at], windows[at + 1]))]
    if not shifts:
        return None
    usual, length = max(shifts, key=shifts.count), len(windows[0])
    steps = [
        usual if _continues(windows[at], windows[at + 1], usual) else 2 * length
        for at in range(len(windows) - 1)
    ]
    return np.cumsum([0, *steps])


def _shift(first: NDArray, second: NDArray) -> int | None:
    if first.shape != second.shape:
        return None
    candidates = np.flatnonzero((first[1:] == second[:1]).all(1)) + 1
    # Stretches that are flat agree by chance.
    varied = (int(shift) for shift in candidates[:200] if (first[shift:] != first[-1]).any())
    return next((shift for shift in varied if _continues(first, second, shift)), None)


def _continues(first: NDArray, second: NDArray, shift: int) -> bool:
    return first.shape == second.shape and bool((first[shift:] == second[:-shift]).all())
