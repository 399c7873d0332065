"""One direction of one LSTM or GRU layer, forward and backward, over a batch of rows.

Row r at time t lives at `t * rows + r` of every buffer. Rows are sorted by length, so the
`active[t]` rows that still have a token at time t come first. A row's gates are

    base + alpha[t, r] * table[index[t, r]] + hidden @ weights

so the input projection is computed once a word, however many points of the path use it. The tape
keeps five blocks for the backward pass: input, forget, candidate and output gates and the earlier
cell state (LSTM); or reset, update and new gates, the recurrent part of the new gate, and the
earlier hidden state (GRU).
"""

import numpy as np
from numpy.typing import NDArray

from interp.engine.fused.matmul import lines_of, multiply
from interp.engine.fused.memory import Floats
from interp.engine.fused.simd import LANES, kernel, load, sigmoid, splat, store, tanh, total

TAPE_BLOCKS = 5


@kernel
def run_forward(
    lstm: bool,
    steps: tuple[int, int, int],
    active: NDArray[np.int64],
    inputs: tuple[Floats, Floats, NDArray[np.int64], Floats],
    weights: Floats,
    hidden: Floats,
    cell: Floats,
    states: Floats,
    column: int,
    tape: Floats,
    record: bool,
) -> None:
    """Advance `hidden` and `cell` over `range(*steps)`, writing `states` from `column` on.

    Unless `record` is set, the tape is scratch for a single step.
    """
    base, table, index, alpha = inputs
    rows, size = hidden.shape
    for t in range(steps[0], steps[1], steps[2]):
        first = t * rows * record
        ahead = (
            lines_of(states, t * rows, rows),
            lines_of(tape, first + steps[2] * rows, rows * record),
        )
        multiply(active[t], hidden, weights, tape, first, False, ahead)
        for row in range(active[t]):
            at, word, scale = first + row, index[t, row], splat(alpha[t, row])
            # Short loops, one step of the cell each: the processor overlaps many of their turns.
            for j in range(0, 4 * size if lstm else 2 * size, LANES):
                incoming = load(base, 0, j) + scale * load(table, word, j)
                store(tape, at, j, incoming + load(tape, at, j))
            for j in range(0, 2 * size, LANES):
                store(tape, at, j, sigmoid(load(tape, at, j)))
            if lstm:
                for j in range(3 * size, 4 * size, LANES):
                    store(tape, at, j, sigmoid(load(tape, at, j)))
            else:
                for j in range(2 * size, 3 * size, LANES):
                    recurrent = load(base, 0, j + size) + load(tape, at, j)
                    incoming = load(base, 0, j) + scale * load(table, word, j)
                    store(tape, at, j, incoming + load(tape, at, j - 2 * size) * recurrent)
                    store(tape, at, j + size, recurrent)
            for j in range(2 * size, 3 * size, LANES):
                store(tape, at, j, tanh(load(tape, at, j)))
            for j in range(0, size, LANES):
                gate1, gate2 = load(tape, at, j + size), load(tape, at, j + 2 * size)
                if lstm:
                    earlier = load(cell, row, j)
                    store(cell, row, j, gate1 * earlier + load(tape, at, j) * gate2)
                else:
                    earlier = load(hidden, row, j)
                    store(hidden, row, j, gate2 + gate1 * (earlier - gate2))
                store(tape, at, j + 4 * size, earlier)
            if lstm:
                for j in range(0, size, LANES):
                    store(hidden, row, j, load(tape, at, j + 3 * size) * tanh(load(cell, row, j)))
            for j in range(0, size, LANES):
                store(states, t * rows + row, column + j, load(hidden, row, j))
        for row in range(active[t], rows):
            for j in range(0, size, LANES):
                store(states, t * rows + row, column + j, splat(0.0))


@kernel
def run_backward(
    lstm: bool,
    steps: tuple[int, int, int],
    active: NDArray[np.int64],
    inputs: tuple[Floats, Floats, NDArray[np.int64], Floats],
    weights: Floats,
    d_hidden: Floats,
    d_cell: Floats,
    d_states: Floats,
    column: int,
    tape: Floats,
    record: bool,
    d_gates: Floats,
    scores: Floats,
) -> None:
    """Carry the gradients back over `range(*steps)`, starting from those of the final states.

    Adds to `scores[t, r]` the product of the gates' gradient with the table's row, which is the
    derivative by alpha. With `record`, the gates' gradient replaces the tape's first blocks.
    """
    _, table, index, _ = inputs
    rows, size = d_hidden.shape
    one = splat(1.0)
    for t in range(steps[0], steps[1], steps[2]):
        for row in range(active[t]):
            at, word, score = t * rows + row, index[t, row], splat(0.0)
            for j in range(0, size if lstm else 0, LANES):  # Cheaper to redo than to keep.
                kept = load(tape, at, j + size) * load(tape, at, j + 4 * size)
                store(
                    d_gates, row, j, tanh(kept + load(tape, at, j) * load(tape, at, j + 2 * size))
                )
            for j in range(0, size, LANES):
                j1, j2, j3 = j + size, j + 2 * size, j + 3 * size
                gate0, gate1 = load(tape, at, j), load(tape, at, j1)
                gate2, gate3 = load(tape, at, j2), load(tape, at, j3)
                earlier = load(tape, at, j3 + size)
                d_state = load(d_hidden, row, j) + load(d_states, at, column + j)
                if lstm:
                    squashed = load(d_gates, row, j)
                    d_memory = load(d_cell, row, j) + d_state * gate3 * (one - squashed * squashed)
                    d_input, d_kept = d_memory * gate0, d_memory * gate1
                    d0 = d_input * gate2 * (one - gate0)
                    d1 = d_kept * earlier * (one - gate1)
                    d2 = d_input * (one - gate2 * gate2)
                    d3 = d_state * gate3 * squashed * (one - gate3)
                    score = score + d3 * load(table, word, j3)
                    store(d_cell, row, j, d_kept)
                    store(d_gates, row, j2, d2)
                    store(d_gates, row, j3, d3)
                else:
                    d_kept = d_state * gate1
                    d2 = d_state * (one - gate1) * (one - gate2 * gate2)
                    d3 = d2 * gate0
                    d0 = d3 * gate3 * (one - gate0)
                    d1 = d_kept * (earlier - gate2) * (one - gate1)
                    store(d_hidden, row, j, d_kept)
                    store(d_gates, row, j2, d3)
                store(d_gates, row, j, d0)
                store(d_gates, row, j1, d1)
                score = score + (
                    d0 * load(table, word, j)
                    + d1 * load(table, word, j1)
                    + d2 * load(table, word, j2)
                )
                if record:
                    store(tape, at, j, d0)
                    store(tape, at, j1, d1)
                    store(tape, at, j2, d2)
                    store(tape, at, j3, d3)
            scores[t, row] += total(score)
        upcoming = (t + steps[2]) * rows
        ahead = lines_of(d_states, upcoming, rows), lines_of(tape, upcoming, rows)
        multiply(active[t], d_gates, weights, d_hidden, 0, not lstm, ahead)
