"""The arrays that the recurrent kernels work on.

Row r at time t lives at `t * rows + r` of every buffer that spans time. Rows are sorted by length,
so those that still have a token at any time come first.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from interp.engine.fused.memory import Floats

TAPE_BLOCKS = 5
"""A row of the tape keeps this many vectors of a state's size; each cell says which."""


class Inputs(NamedTuple):
    """What the input adds to the gates: `base + alpha[t, r] * table[words[t, r]]`.

    So the input projection is computed once a word, however many points of the path use it.
    """

    base: Floats  # [1, gates]
    table: Floats  # [words, gates]
    words: NDArray[np.int64]  # [time, rows]
    alpha: Floats  # [time, rows]


class State(NamedTuple):
    """Each [rows, size]; or the gradients by them. A GRU leaves `cell` alone."""

    hidden: Floats
    cell: Floats


class Sweep(NamedTuple):
    """Time runs over `range(start, stop, step)`, and `active[t]` rows have a token at time t."""

    start: int
    stop: int
    step: int
    active: NDArray[np.int64]


class Columns(NamedTuple):
    """One direction's part of an array [time * rows, width]."""

    array: Floats
    first: int


class Gradients(NamedTuple):
    """The backward pass's buffers."""

    states: Columns  # Given: by the state at each position.
    carried: State  # Given by the final state, and carried back to the first.
    gates: Floats  # [rows, gates]; by one step's recurrent product.
    alpha: Floats  # [time, rows]; the result is added to it.
    keep: bool  # Whether those by the input's share of the gates replace the tape's first blocks.
