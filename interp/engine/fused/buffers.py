"""The arrays that the recurrent kernels work on.

Row r at time t lives at `t * rows + r` of every buffer that spans time. Rows are sorted by length,
so those that still have a token at any time come first.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from interp.engine.fused.matmul import Packed
from interp.engine.fused.memory import EMPTY, Floats

TAPE_BLOCKS = 5
"""A row of the tape keeps this many vectors of a state's size; each cell says which.

For the weights' gradients it has one more: the hidden state before the step.
"""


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
    span: int  # Steps whose input vectors share a product.


class Columns(NamedTuple):
    """One direction's part of an array [time * rows, width]."""

    array: Floats
    first: int
    size: int  # It may lack the padding that the kernels' own state has.


class Vectors(NamedTuple):
    """A vector for each position, or the gradient by it, and the weights between it and the gates.

    An empty array stands for none.
    """

    array: Floats  # [time * rows, size]
    weights: Packed


NO_VECTORS = Vectors(EMPTY, Packed(EMPTY[None]))


class Gradients(NamedTuple):
    """The backward pass's buffers."""

    states: Columns  # Given: by the state at each position.
    carried: State  # Given by the final state, and carried back to the first.
    gates: Floats  # [rows, gates]; by one step's recurrent product.
    alpha: Floats  # [time, rows]; the result is added to it.
    inputs: Vectors
    adds_to_inputs: bool  # The second direction adds to what the first has left there.
    keep: bool  # Whether those by the input's share of the gates replace the tape's first blocks.
