"""One time step of an LSTM, for the first `rows` rows.

The tape keeps the input, forget, candidate and output gates, and the earlier cell state. The loops
are short, one stage of the cell each, so that the processor overlaps many of their turns.
"""

from interp.engine.fused.buffers import Gradients, Inputs, State
from interp.engine.fused.memory import Floats
from interp.engine.fused.simd import LANES, kernel, load, sigmoid, splat, store, tanh, total


@kernel
def forward(t: int, rows: int, inputs: Inputs, state: State, tape: Floats, first: int) -> None:
    """On entry, the tape holds the recurrent product from its row `first` on."""
    base, table, words, alpha = inputs
    size = state.hidden.shape[1]
    input_at, forget_at, candidate_at, output_at, earlier_at = 0, size, 2 * size, 3 * size, 4 * size
    for row in range(rows):
        at, word, scale = first + row, words[t, row], splat(alpha[t, row])
        for j in range(0, 4 * size, LANES):
            store(tape, at, j, load(base, 0, j) + scale * load(table, word, j) + load(tape, at, j))
        for j in range(input_at, forget_at + size, LANES):
            store(tape, at, j, sigmoid(load(tape, at, j)))
        for j in range(output_at, output_at + size, LANES):
            store(tape, at, j, sigmoid(load(tape, at, j)))
        for j in range(candidate_at, candidate_at + size, LANES):
            store(tape, at, j, tanh(load(tape, at, j)))
        for j in range(0, size, LANES):
            earlier, forget_gate = load(state.cell, row, j), load(tape, at, forget_at + j)
            written = load(tape, at, input_at + j) * load(tape, at, candidate_at + j)
            store(state.cell, row, j, forget_gate * earlier + written)
            store(tape, at, earlier_at + j, earlier)
        for j in range(0, size, LANES):
            output_gate = load(tape, at, output_at + j)
            store(state.hidden, row, j, output_gate * tanh(load(state.cell, row, j)))


@kernel
def backward(t: int, rows: int, inputs: Inputs, tape: Floats, d: Gradients) -> None:
    """Fills `d.gates`, whose product with the weights is the gradient by the earlier state."""
    table, one = inputs.table, splat(1.0)
    all_rows, size = d.carried.hidden.shape
    input_at, forget_at, candidate_at, output_at, earlier_at = 0, size, 2 * size, 3 * size, 4 * size
    for row in range(rows):
        at, word, d_alpha = t * all_rows + row, inputs.words[t, row], splat(0.0)
        for j in range(0, size, LANES):  # tanh of the cell state is cheaper to redo than to keep.
            kept = load(tape, at, forget_at + j) * load(tape, at, earlier_at + j)
            written = load(tape, at, input_at + j) * load(tape, at, candidate_at + j)
            store(d.gates, row, j, tanh(kept + written))
        for j in range(0, size, LANES):
            input_gate, forget_gate = load(tape, at, input_at + j), load(tape, at, forget_at + j)
            candidate, output_gate = load(tape, at, candidate_at + j), load(tape, at, output_at + j)
            earlier, squashed = load(tape, at, earlier_at + j), load(d.gates, row, j)
            d_hidden = load(d.carried.hidden, row, j)
            d_squashed = d_hidden * output_gate
            d_cell = load(d.carried.cell, row, j) + d_squashed * (one - squashed * squashed)
            d_written, d_earlier = d_cell * input_gate, d_cell * forget_gate
            d_input = d_written * candidate * (one - input_gate)
            d_forget = d_earlier * earlier * (one - forget_gate)
            d_candidate = d_written * (one - candidate * candidate)
            d_output = d_squashed * squashed * (one - output_gate)
            store(d.carried.cell, row, j, d_earlier)
            store(d.gates, row, input_at + j, d_input)
            store(d.gates, row, forget_at + j, d_forget)
            store(d.gates, row, candidate_at + j, d_candidate)
            store(d.gates, row, output_at + j, d_output)
            d_alpha = d_alpha + (
                d_input * load(table, word, input_at + j)
                + d_forget * load(table, word, forget_at + j)
                + d_candidate * load(table, word, candidate_at + j)
                + d_output * load(table, word, output_at + j)
            )
        d.alpha[t, row] += total(d_alpha)
        if d.keep:
            for j in range(0, 4 * size, LANES):
                store(tape, at, j, load(d.gates, row, j))
