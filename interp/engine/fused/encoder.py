"""One batch's way through the recurrent layers, forward and backward."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from interp.engine.fused.buffers import TAPE_BLOCKS, Columns, Gradients, Inputs, State, Sweep
from interp.engine.fused.matmul import matmul
from interp.engine.fused.memory import Floats, Workspace, zeros
from interp.engine.fused.recurrence import run_backward, run_forward
from interp.engine.fused.weights import Stack

FORWARD, BACKWARD = 0, 1


class EncoderPass:
    """`lengths` descend. With `record`, a backward pass may follow the forward one.
    With `rounded`, the products may be in 16 bits.

    `states` [time * rows, directions * size] are the last layer's. `carried` is the hidden and the
    cell state, [2, layers, directions, rows, size]: the first before a pass, the final after it.
    """

    def __init__(
        self,
        stack: Stack,
        workspace: Workspace,
        lengths: NDArray,
        record: bool,
        time: int,
        rounded: bool = False,
    ) -> None:
        self.stack, self._workspace, self._record = stack, workspace, record
        self.time, self.rows = time, len(lengths)
        self.rounded = workspace if rounded else None
        self._slots = self.time * self.rows
        self._active = (lengths > np.arange(self.time)[:, None]).sum(1)
        self._starts = [0, self.time - 1]
        self._inputs: list[Sequence[Inputs]] = []
        self.states = workspace.take("states", self._slots, stack.size * stack.directions)
        shape = (2, len(stack.layers), stack.directions, self.rows, stack.size)
        self.carried = zeros(shape)

    def _tape(self, layer: int, side: int) -> Floats:
        width = TAPE_BLOCKS * self.stack.size
        if self._record:
            return self._workspace.take(f"tape {layer} {side}", self._slots, width)
        return self._workspace.take("step", self.rows, width)

    def project(self, values: Floats, layer: int = 0) -> list[Inputs]:
        """A layer's inputs, from a vector for each position, [time * rows, size]."""
        index = np.arange(self._slots).reshape(self.time, self.rows)
        inputs = []
        for side, direction in enumerate(self.stack.layers[layer]):
            projection = direction.incoming
            table = self._workspace.take(f"table {layer} {side}", self._slots, projection.outputs)
            matmul(self._slots, values, projection.forward(self.rounded), table, 0, False)
            inputs.append(Inputs(direction.base, table, index, np.ones(index.shape, np.float32)))
        return inputs

    def forward(self, inputs: Sequence[Inputs]) -> None:
        """`inputs` are the first layer's, one for each direction."""
        sweeps = (
            Sweep(self._starts[FORWARD], self.time, 1, self._active),
            Sweep(self._starts[BACKWARD], -1, -1, self._active),
        )
        for layer, directions in enumerate(self.stack.layers):
            self._inputs.append(self.project(self.states, layer) if layer else inputs)
            for side, direction in enumerate(directions):
                run_forward(
                    self.stack.is_lstm,
                    direction.recurrent.forward(self.rounded),
                    sweeps[side],
                    self._inputs[layer][side],
                    State(*self.carried[:, layer, side]),
                    Columns(self.states, side * self.stack.size),
                    self._tape(layer, side),
                )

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

    def backward(self, d_states: Floats, d_carried: Floats, to_inputs: bool) -> Floats:
        """The derivative by each alpha, [time, rows], or by each input, [time, rows, size].

        Directions share the columns of a `d_states` that is one state wide. `d_carried` is given
        by the final states, and left by the first ones.
        """
        size = self.stack.size
        sweeps = Sweep(self.time - 1, -1, -1, self._active), Sweep(0, self.time, 1, self._active)
        d_gates = self._workspace.take("d_gates", self.rows, 4 * size)
        for layer, directions in reversed(list(enumerate(self.stack.layers))):
            d_alpha = np.zeros((self.time, self.rows), np.float32)
            goes_on = layer > 0 or to_inputs
            for side, direction in enumerate(directions):
                gradients = Gradients(
                    states=Columns(d_states, side * size % d_states.shape[1]),
                    carried=State(*d_carried[:, layer, side]),
                    gates=d_gates,
                    alpha=d_alpha,
                    keep=goes_on,
                )
                run_backward(
                    self.stack.is_lstm,
                    direction.recurrent.backward(self.rounded),
                    sweeps[side],
                    self._inputs[layer][side],
                    self._tape(layer, side),
                    gradients,
                )
            if goes_on:
                d_states = self._input_gradient(layer)
        if to_inputs:
            return d_states.reshape(self.time, self.rows, -1)[..., : self.stack.input_size]
        return d_alpha

    def _input_gradient(self, layer: int) -> Floats:
        projections = [direction.incoming for direction in self.stack.layers[layer]]
        d_inputs = self._workspace.take("d_inputs", self._slots, projections[0].inputs)
        for side, projection in enumerate(projections):
            matmul(
                self._slots,
                self._tape(layer, side),
                projection.backward(self.rounded),
                d_inputs,
                0,
                side > 0,
            )
        return d_inputs
