"""One batch's way through the recurrent layers, forward and backward."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from interp.engine.fused.buffers import (
    NO_VECTORS,
    TAPE_BLOCKS,
    Columns,
    Gradients,
    Inputs,
    State,
    Sweep,
    Vectors,
)
from interp.engine.fused.matmul import BLOCK_ROWS
from interp.engine.fused.memory import EMPTY, Floats, Workspace, zeros
from interp.engine.fused.recurrence import run_backward, run_forward
from interp.engine.fused.weight_gradients import NOT_WANTED, WeightGradients
from interp.engine.fused.weights import Stack

FORWARD, BACKWARD = 0, 1

LayerInputs = Floats | Sequence[Inputs]
"""A vector for each position, [time * rows, size]; or each direction's projected words."""


class EncoderPass:
    """`lengths` descend. With `record`, a backward pass may follow the forward one.
    With `rounded`, the products may be in 16 bits. Without `padded`, `states` and the gradient by
    them have the RNN's own size, as in torch.

    `states` [time * rows, directions * size] are the last layer's. `carried` is the hidden and the
    cell state, [2, layers, directions, rows, size]: the first before a pass, the final after it.
    """

    _tape_blocks = TAPE_BLOCKS

    def __init__(
        self,
        stack: Stack,
        workspace: Workspace,
        lengths: NDArray,
        record: bool,
        time: int,
        rounded: bool = False,
        padded: bool = True,
    ) -> None:
        self._padded = padded
        self.stack, self._workspace, self._record = stack, workspace, record
        self.time, self.rows = time, len(lengths)
        self.rounded = workspace if rounded else None
        self._slots = self.time * self.rows
        self._active = (lengths > np.arange(self.time)[:, None]).sum(1)
        self._span = max(1, BLOCK_ROWS // self.rows)
        self._starts = [0, self.time - 1]
        self._inputs: dict[tuple[int, int], Inputs] = {}
        self.states = self._states(len(stack.layers) - 1)
        shape = (2, len(stack.layers), stack.directions, self.rows, stack.size)
        self.carried = zeros(shape)

    def _state_size(self, layer: int) -> int:
        is_last = layer == len(self.stack.layers) - 1
        return self.stack.hidden_size if is_last and not self._padded else self.stack.size

    def _states(self, layer: int) -> Floats:
        width = self._state_size(layer) * self.stack.directions
        return self._workspace.take(f"states {layer % 2}", self._slots, width)

    def _tape(self, layer: int, side: int) -> Floats:
        width = self._tape_blocks * self.stack.size
        if self._record:
            return self._workspace.take(f"tape {layer} {side}", self._slots, width)
        return self._workspace.take("step", self.rows, width)

    def _sweep(self, start: int, step: int) -> Sweep:
        return Sweep(start, self.time if step > 0 else -1, step, self._active, self._span)

    def _projected(self, given: LayerInputs, layer: int, side: int) -> tuple[Inputs, Vectors]:
        if not isinstance(given, np.ndarray):
            return given[side], NO_VECTORS
        direction, span_rows = self.stack.layers[layer][side], self._span * self.rows
        table = self._workspace.take("table", span_rows, direction.incoming.outputs)
        steps = np.arange(self.time)[:, None] % self._span
        index = steps * self.rows + np.arange(self.rows)
        inputs = Inputs(direction.base, table, index, np.ones(index.shape, np.float32))
        return inputs, Vectors(given, direction.incoming.forward(self.rounded))

    def forward(self, given: LayerInputs) -> None:
        for layer, directions in enumerate(self.stack.layers):
            states, size = self._states(layer), self._state_size(layer)
            for side, direction in enumerate(directions):
                self._inputs[layer, side], vectors = self._projected(given, layer, side)
                run_forward(
                    self.stack.is_lstm,
                    direction.recurrent.forward(self.rounded),
                    self._sweep(self._starts[side], 1 if side == FORWARD else -1),
                    self._inputs[layer, side],
                    vectors,
                    State(*self.carried[:, layer, side]),
                    Columns(states, side * size, size),
                    self._tape(layer, side),
                )
            given = states

    def history(self) -> Floats:
        """Of a recorded single row and layer: the state before each token was read.

        [2, directions, time, size], hidden and cell. It holds for any text that agrees so far.
        """
        size = self.stack.size
        history = np.zeros((2, self.stack.directions, self.time, size), np.float32)
        history[0, FORWARD, 1:] = self.states[:-1, :size]
        if self.stack.directions == 2:
            history[0, BACKWARD, :-1] = self.states[1:, size:]
        for side in range(self.stack.directions):
            history[1, side] = self._tape(0, side)[:, -size:]
        return history

    def skip_shared(self, history: Floats, first: int, last: int) -> None:
        """Each row lacks one token, from `first` to `last`, of the text that `history` is of.

        The forward states before `first` and the backward ones after `last` are that text's own.
        """
        size, states = self.stack.size, self.states.reshape(self.time, self.rows, -1)
        self._starts = [first, last - 1]
        states[:first, :, :size] = history[0, FORWARD, 1 : first + 1, None]
        self.carried[:, 0, FORWARD] = history[:, FORWARD, first, None]
        if self.stack.directions == 2:
            states[last:, :, size:] = history[0, BACKWARD, last:-1, None]
            self.carried[:, 0, BACKWARD] = history[:, BACKWARD, last, None]

    def backward(
        self,
        d_states: Floats,
        d_carried: Floats,
        to_inputs: bool,
        d_weights: WeightGradients = NOT_WANTED,
    ) -> Floats:
        """The derivative by each alpha, [time, rows], or by each input, [time, rows, padded size].

        Directions share the columns of a `d_states` that is one state wide. `d_carried` is given
        by the final states, and left by the first ones.
        """
        take = self._workspace.take
        sweeps = self._sweep(self.time - 1, -1), self._sweep(0, 1)
        for layer, directions in reversed(list(enumerate(self.stack.layers))):
            d_alpha, d_inputs = np.zeros((self.time, self.rows), np.float32), EMPTY
            size = self._state_size(layer)
            if goes_on := layer > 0 or to_inputs:
                d_inputs = take(f"d_inputs {layer % 2}", self._slots, directions[0].incoming.inputs)
            for side, direction in enumerate(directions):
                gradients = Gradients(
                    states=Columns(d_states, side * size % d_states.shape[1], size),
                    carried=State(*d_carried[:, layer, side]),
                    gates=take("d_gates", self.rows, 4 * self.stack.size),
                    alpha=d_alpha,
                    inputs=Vectors(d_inputs, direction.incoming.backward(self.rounded))
                    if goes_on
                    else NO_VECTORS,
                    adds_to_inputs=side == BACKWARD,
                    keep=goes_on or d_weights is not NOT_WANTED,
                )
                run_backward(
                    self.stack.is_lstm,
                    direction.recurrent.backward(self.rounded),
                    sweeps[side],
                    self._inputs[layer, side],
                    self._tape(layer, side),
                    gradients,
                    d_weights,
                )
            d_states = d_inputs
        if to_inputs:
            return d_states.reshape(self.time, self.rows, -1)
        return d_alpha
