"""One direction of one LSTM or GRU layer, forward and backward, over a batch of rows."""

from interp.engine.fused import gru, lstm
from interp.engine.fused.buffers import Columns, Gradients, Inputs, State, Sweep
from interp.engine.fused.matmul import NOTHING, Packed, multiply, stretch_of
from interp.engine.fused.memory import Floats
from interp.engine.fused.simd import LANES, kernel, load, splat, store


@kernel
def run_forward(
    is_lstm: bool,
    weights: Packed,
    sweep: Sweep,
    inputs: Inputs,
    state: State,
    out: Columns,
    tape: Floats,
) -> None:
    """Advance `state`, and write it to `out`. A tape with room for one step only is scratch."""
    rows, size = state.hidden.shape
    taped_rows = rows if len(tape) > rows else 0
    for t in range(sweep.start, sweep.stop, sweep.step):
        active, first = sweep.active[t], t * taped_rows
        next_tape = stretch_of(tape, first + sweep.step * rows, taped_rows)
        word = stretch_of(inputs.table, inputs.words[t, 0], 1)  # Most rows share it.
        ahead = word, stretch_of(out.array, t * rows, rows), next_tape
        multiply(active, state.hidden, weights, tape, first, False, ahead)
        if is_lstm:
            lstm.forward(t, active, inputs, state, tape, first)
        else:
            gru.forward(t, active, inputs, state, tape, first)
        for row in range(rows):
            for j in range(0, size, LANES):
                hidden = load(state.hidden, row, j) if row < active else splat(0.0)
                store(out.array, t * rows + row, out.first + j, hidden)


@kernel
def run_backward(
    is_lstm: bool, weights: Packed, sweep: Sweep, inputs: Inputs, tape: Floats, d: Gradients
) -> None:
    """Carry the gradients back over the sweep."""
    rows = len(d.gates)
    for t in range(sweep.start, sweep.stop, sweep.step):
        active, upcoming = sweep.active[t], (t + sweep.step) * rows
        if is_lstm:
            lstm.backward(t, active, inputs, tape, d)
        else:
            gru.backward(t, active, inputs, tape, d)
        ahead = (
            stretch_of(d.states.array, upcoming, rows),
            stretch_of(tape, upcoming, rows),
            NOTHING,
        )
        multiply(active, d.gates, weights, d.carried.hidden, 0, not is_lstm, ahead)
