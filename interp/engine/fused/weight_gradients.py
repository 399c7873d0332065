"""The gradients by a direction's weights: sums, over positions, of an input times a gradient."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from interp.engine.fused.matmul import NOTHING, Packed, multiply
from interp.engine.fused.memory import EMPTY, Floats, Workspace, zeros
from interp.engine.fused.simd import LANES, kernel, load, splat, store

TOGETHER = 120  # Positions in one product. With more, they would not stay in the cache.


class Sum(NamedTuple):
    """Positions wait in `inputs` and `d_gates` until there are enough for an efficient product."""

    total: Floats  # [inputs + 1, gates]; the last row is the bias's, whose input is 1.
    inputs: Floats  # [inputs + 1, room]
    d_gates: Floats  # [gates / LANES, room, LANES]
    waiting: NDArray[np.int64]  # [1]


class WeightGradients(NamedTuple):
    vectors: Floats  # [time * rows, size]: the layer's inputs. Empty if no gradients are wanted.
    incoming: Sum
    recurrent: Sum


_NO_SUM = Sum(EMPTY, EMPTY, EMPTY[None], np.zeros(1, np.int64))
NOT_WANTED = WeightGradients(EMPTY, _NO_SUM, _NO_SUM)


def new_sum(workspace: Workspace, inputs: int, gates: int, positions: int) -> Sum:
    room = math.ceil(positions / math.ceil(positions / TOGETHER))  # The last product is full too.
    waiting_inputs = workspace.take("waiting inputs", inputs + 1, room)
    waiting_inputs[-1] = 1
    d_gates = workspace.take("waiting gates", gates, room).reshape(-1, room, LANES)
    return Sum(zeros((inputs + 1, gates)), waiting_inputs, d_gates, np.zeros(1, np.int64))


@kernel
def add_positions(into: Sum, rows: int, inputs: Floats, column: int, d_gates: Floats) -> None:
    """The first `rows` rows of both arrays. The inputs start at `column`."""
    for row in range(rows):
        at, own = into.waiting[0], inputs[row, column:]
        for j in range(len(into.inputs) - 1):
            into.inputs[j, at] = own[j]
        for strip in range(len(into.d_gates)):
            store(into.d_gates[strip], at, 0, load(d_gates, row, strip * LANES))
        into.waiting[0] += 1
        if into.waiting[0] == into.inputs.shape[1]:
            add_waiting(into)


@kernel
def add_waiting(into: Sum) -> None:
    if into.waiting[0] == 0:
        return
    for at in range(into.waiting[0], into.inputs.shape[1]):  # Room that is not filled adds 0.
        for strip in range(len(into.d_gates)):
            store(into.d_gates[strip], at, 0, splat(0.0))
        for j in range(len(into.inputs) - 1):
            into.inputs[j, at] = 0
    weights, ahead = Packed(into.d_gates, into.total[:0]), (NOTHING, NOTHING, NOTHING)
    multiply(len(into.inputs), into.inputs, weights, into.total, 0, True, ahead)
    into.waiting[0] = 0
