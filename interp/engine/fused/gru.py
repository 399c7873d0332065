"""One time step of a GRU, for the first `rows` rows.

The tape keeps the reset, update and new gates, the recurrent part of the new gate, and the earlier
state. The fourth block of `base` is that recurrent part's bias, which acts inside the reset.
"""

from interp.engine.fused.buffers import Gradients, Inputs, State
from interp.engine.fused.memory import Floats
from interp.engine.fused.simd import LANES, kernel, load, sigmoid, splat, store, tanh, total


@kernel
def forward(t: int, rows: int, inputs: Inputs, state: State, tape: Floats, first: int) -> None:
    """On entry, the tape holds the recurrent product from its row `first` on."""
    base, table, words, alpha = inputs
    size = state.hidden.shape[1]
    reset_at, update_at, new_at, recurrent_at, earlier_at = 0, size, 2 * size, 3 * size, 4 * size
    for row in range(rows):
        at, word, scale = first + row, words[t, row], splat(alpha[t, row])
        for j in range(reset_at, update_at + size, LANES):
            store(tape, at, j, load(base, 0, j) + scale * load(table, word, j) + load(tape, at, j))
        for j in range(reset_at, update_at + size, LANES):
            store(tape, at, j, sigmoid(load(tape, at, j)))
        for j in range(0, size, LANES):
            recurrent = load(base, 0, recurrent_at + j) + load(tape, at, new_at + j)
            incoming = load(base, 0, new_at + j) + scale * load(table, word, new_at + j)
            store(tape, at, new_at + j, incoming + load(tape, at, reset_at + j) * recurrent)
            store(tape, at, recurrent_at + j, recurrent)
        for j in range(new_at, new_at + size, LANES):
            store(tape, at, j, tanh(load(tape, at, j)))
        for j in range(0, size, LANES):
            earlier, new = load(state.hidden, row, j), load(tape, at, new_at + j)
            store(state.hidden, row, j, new + load(tape, at, update_at + j) * (earlier - new))
            store(tape, at, earlier_at + j, earlier)


@kernel
def backward(t: int, rows: int, inputs: Inputs, tape: Floats, d: Gradients) -> None:
    """Fills `d.gates`, whose product with the weights adds to the gradient by the earlier state."""
    table, one = inputs.table, splat(1.0)
    all_rows, size = d.carried.hidden.shape
    reset_at, update_at, new_at, recurrent_at, earlier_at = 0, size, 2 * size, 3 * size, 4 * size
    for row in range(rows):
        at, word, d_alpha = t * all_rows + row, inputs.words[t, row], splat(0.0)
        for j in range(0, size, LANES):
            reset, update = load(tape, at, reset_at + j), load(tape, at, update_at + j)
            new, recurrent = load(tape, at, new_at + j), load(tape, at, recurrent_at + j)
            d_hidden = load(d.carried.hidden, row, j)
            d_earlier = d_hidden * update
            d_new = d_hidden * (one - update) * (one - new * new)
            d_recurrent = d_new * reset
            d_reset = d_recurrent * recurrent * (one - reset)
            d_update = d_earlier * (load(tape, at, earlier_at + j) - new) * (one - update)
            store(d.carried.hidden, row, j, d_earlier)
            store(d.gates, row, reset_at + j, d_reset)
            store(d.gates, row, update_at + j, d_update)
            store(d.gates, row, new_at + j, d_recurrent)
            d_alpha = d_alpha + (
                d_reset * load(table, word, reset_at + j)
                + d_update * load(table, word, update_at + j)
                + d_new * load(table, word, new_at + j)
            )
            if d.keep:
                store(tape, at, reset_at + j, d_reset)
                store(tape, at, update_at + j, d_update)
                store(tape, at, new_at + j, d_new)
        d.alpha[t, row] += total(d_alpha)
