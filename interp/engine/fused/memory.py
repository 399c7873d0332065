"""Aligned buffers, reused from one batch to the next."""

import ctypes
import math

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]

CACHE_LINE = 64
KEPT_BYTES = 2**28
EMPTY = np.empty((0, 0), np.float32)


def aligned(shape: tuple[int, ...]) -> Floats:
    """Uninitialised, and starting on a cache line."""
    size = math.prod(shape)
    raw = np.empty(size + CACHE_LINE // 4, np.float32)
    skip = -ctypes.addressof(ctypes.c_char.from_buffer(raw.data)) % CACHE_LINE // 4
    return raw[skip : skip + size].reshape(shape)


def zeros(shape: tuple[int, ...]) -> Floats:
    """Aligned, since a vector that straddles two cache lines takes twice as long to move."""
    array = aligned(shape)
    array.fill(0)
    return array


class Workspace:
    """Named buffers. Fresh pages would cost more than the arithmetic on them."""

    def __init__(self) -> None:
        self._buffers: dict[str, Floats] = {}
        self._parts: dict[int, Workspace] = {}

    def part(self, number: int) -> Workspace:
        """Buffers apart from these, for one of several RNN calls."""
        return self._parts.setdefault(number, Workspace())

    def take(self, name: str, rows: int, columns: int) -> Floats:
        size = rows * columns
        if name not in self._buffers or len(self._buffers[name]) < size:
            self._buffers.pop(name, None)
            self._buffers[name] = aligned((size + size // 4,))
        return self._buffers[name][:size].reshape(rows, columns)

    def trim(self) -> None:
        """Let go of the buffers that a very long text needed."""
        spaces = [self, *self._parts.values()]
        if sum(buffer.nbytes for each in spaces for buffer in each._buffers.values()) > KEPT_BYTES:
            self._buffers.clear()
            self._parts.clear()
