"""The first layer's input projections, computed once a word."""

import numpy as np
from numpy.typing import NDArray

from interp.data.vocabulary import Ids
from interp.engine.fused.buffers import Inputs
from interp.engine.fused.matmul import matmul
from interp.engine.fused.memory import Floats, aligned
from interp.engine.fused.weights import Stack
from interp.models.network import BLANK

CACHE_BYTES = 2**28


class Projections:
    """A table a direction, with W_ih (embedding - baseline) for each word seen so far."""

    def __init__(self, stack: Stack, vectors: Floats, baseline: Floats) -> None:
        self._incoming = [direction.incoming for direction in stack.layers[0]]
        self._bases = [direction.base_at(baseline) for direction in stack.layers[0]]
        self._vectors, self._baseline = vectors, baseline
        self._slots = np.full(len(vectors) + 1, -1)  # The last entry serves BLANK, which is -1.
        self._used = 0
        self._tables = [aligned((0, each.outputs)) for each in self._incoming]

    def reserve(self, ids: Ids) -> Ids:
        """Give slots to the words that have none, and return those words for `fill`."""
        new = np.unique(ids[self._slots[ids] < 0])
        if self._used + len(new) > len(self._tables[0]):
            # Starting afresh bounds the cache. Pages that are never written cost nothing.
            new, self._used = np.unique(ids), 0
            self._slots[:] = -1
            row_bytes = 4 * sum(each.outputs for each in self._incoming)
            capacity = min(len(self._slots), max(2 * len(new), CACHE_BYTES // row_bytes))
            self._tables = [aligned((capacity, each.outputs)) for each in self._incoming]
        self._slots[new] = np.arange(self._used, self._used + len(new))
        self._used += len(new)
        return new

    def fill(self, ids: NDArray[np.int64]) -> None:
        """Project a run of the words that `reserve` returned."""
        spans = self._vectors[ids] * (ids != BLANK)[:, None] - self._baseline
        for incoming, table in zip(self._incoming, self._tables, strict=True):
            matmul(len(ids), spans, incoming.forward(), table, int(self._slots[ids[0]]), False)

    def inputs(self, ids: Ids, alpha: Floats) -> list[Inputs]:
        """For each direction, from words [time, rows] that have been filled in."""
        index = np.ascontiguousarray(self._slots[ids])
        pairs = zip(self._bases, self._tables, strict=True)
        return [Inputs(base, table, index, alpha) for base, table in pairs]
