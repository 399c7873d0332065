"""One direction of one LSTM or GRU layer, forward and backward, over a batch of rows.

Input vectors are multiplied by their weights a span of steps at a time, as the sweep reaches them,
so that the products never leave the cache.
"""

from interp.engine.fused import gru, lstm
from interp.engine.fused.buffers import (
    TAPE_BLOCKS,
    Columns,
    Gradients,
    Inputs,
    State,
    Sweep,
    Vectors,
)
from interp.engine.fused.matmul import NOTHING, Packed, multiply, stretch_of
from interp.engine.fused.memory import Floats
from interp.engine.fused.simd import LANES, kernel, load, splat, store
from interp.engine.fused.weight_gradients import WeightGradients, add_positions, add_waiting


@kernel
def _span_around(t: int, sweep: Sweep, rows: int) -> tuple[int, int]:
    """Its first row, and the number from there to its last row that has a token."""
    first = t - t % sweep.span
    last = min(first + sweep.span, len(sweep.active)) - 1
    return first * rows, (last - first) * rows + sweep.active[last]


@kernel
def _write_states(hidden: Floats, active: int, out: Columns, at: int) -> None:
    """A row that has ended gets zeros."""
    in_vectors = out.size - out.size % LANES
    for row in range(len(hidden)):
        for j in range(0, in_vectors, LANES):
            state = load(hidden, row, j) if row < active else splat(0.0)
            store(out.array, at + row, out.first + j, state)
        for j in range(in_vectors, out.size):
            out.array[at + row, out.first + j] = hidden[row, j] if row < active else 0


@kernel
def _add_given(given: Columns, at: int, active: int, d_hidden: Floats) -> None:
    in_vectors = given.size - given.size % LANES
    for row in range(active):
        for j in range(0, in_vectors, LANES):
            both = load(d_hidden, row, j) + load(given.array, at + row, given.first + j)
            store(d_hidden, row, j, both)
        for j in range(in_vectors, given.size):
            d_hidden[row, j] += given.array[at + row, given.first + j]


@kernel
def run_forward(
    is_lstm: bool,
    weights: Packed,
    sweep: Sweep,
    inputs: Inputs,
    vectors: Vectors,
    state: State,
    out: Columns,
    tape: Floats,
) -> None:
    """Advance `state`, and write it to `out`. A tape with room for one step only is scratch.

    With `vectors`, the table of `inputs` is scratch for one span.
    """
    rows, size = state.hidden.shape
    taped_rows = rows if len(tape) > rows else 0
    for t in range(sweep.start, sweep.stop, sweep.step):
        active, first = sweep.active[t], t * taped_rows
        is_new_span = t == sweep.start or t // sweep.span != (t - sweep.step) // sweep.span
        if len(vectors.array) and is_new_span:
            at, count = _span_around(t, sweep, rows)
            upcoming = stretch_of(vectors.array, at + sweep.step * sweep.span * rows, count)
            ahead = upcoming, NOTHING, NOTHING
            multiply(count, vectors.array[at:], vectors.weights, inputs.table, 0, False, ahead)
        next_tape = stretch_of(tape, first + sweep.step * rows, taped_rows)
        word = stretch_of(inputs.table, inputs.words[t, 0], 1)  # Most rows share it.
        ahead = word, stretch_of(out.array, t * rows, rows), next_tape
        multiply(active, state.hidden, weights, tape, first, False, ahead)
        if tape.shape[1] > TAPE_BLOCKS * size:
            for row in range(active):
                for j in range(0, size, LANES):
                    store(tape, first + row, TAPE_BLOCKS * size + j, load(state.hidden, row, j))
        if is_lstm:
            lstm.forward(t, active, inputs, state, tape, first)
        else:
            gru.forward(t, active, inputs, state, tape, first)
        _write_states(state.hidden, active, out, t * rows)


@kernel
def run_backward(
    is_lstm: bool,
    weights: Packed,
    sweep: Sweep,
    inputs: Inputs,
    tape: Floats,
    d: Gradients,
    d_weights: WeightGradients,
) -> None:
    """Carry the gradients back over the sweep."""
    rows, size = d.carried.hidden.shape
    for t in range(sweep.start, sweep.stop, sweep.step):
        active, upcoming = sweep.active[t], (t + sweep.step) * rows
        _add_given(d.states, t * rows, active, d.carried.hidden)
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
        ends_span = (
            t + sweep.step == sweep.stop or t // sweep.span != (t + sweep.step) // sweep.span
        )
        if len(d.inputs.array) and ends_span:
            at, count = _span_around(t, sweep, rows)
            ahead = (
                stretch_of(d.inputs.array, at + sweep.step * sweep.span * rows, count),
                NOTHING,
                NOTHING,
            )
            multiply(
                count, tape[at:], d.inputs.weights, d.inputs.array, at, d.adds_to_inputs, ahead
            )
        if len(d_weights.vectors):
            step = tape[t * rows :]
            add_positions(d_weights.incoming, active, d_weights.vectors[t * rows :], 0, step)
            add_positions(d_weights.recurrent, active, step, TAPE_BLOCKS * size, d.gates)
    add_waiting(d_weights.incoming)
    add_waiting(d_weights.recurrent)
