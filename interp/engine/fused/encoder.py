"""One batch's way through the recurrent layers, forward and backward."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from interp.engine.fused.matmul import matmul
from interp.engine.fused.memory import Floats, Workspace
from interp.engine.fused.recurrence import TAPE_BLOCKS, run_backward, run_forward
from interp.engine.fused.weights import Direction, Linear, Weights


class EncoderPass:
    """`index` and `alpha` are [time, rows]; `lengths` descend; `tables` has one a direction."""

    def __init__(
        self,
        weights: Weights,
        workspace: Workspace,
        tables: Sequence[Floats],
        index: NDArray[np.int64],
        alpha: Floats,
        lengths: NDArray,
        record: bool,
    ) -> None:
        self.weights, self.spec, self.workspace = weights, weights.spec, workspace
        self.time, self.rows = index.shape
        self.slots, self.record = index.size, record
        self.active = (lengths > np.arange(self.time)[:, None]).sum(1)
        self.first_inputs = [
            (direction.base, table, index, alpha)
            for direction, table in zip(weights.layers[0], tables, strict=True)
        ]
        self.inputs: list[list[tuple]] = []
        self.states = workspace.take("states", self.slots, weights.size * len(tables))
        self.hidden, self.cell = np.zeros((2, len(tables), self.rows, weights.size), np.float32)

    def tape(self, layer: int, side: int) -> Floats:
        name, rows = (f"tape {layer} {side}", self.slots) if self.record else ("step", self.rows)
        return self.workspace.take(name, rows, TAPE_BLOCKS * self.weights.size)

    def forward(self, starts: tuple[int, int] | None = None) -> tuple[Floats, Floats]:
        """States [time * rows, width] and query [rows, width].

        With `starts`, the two directions resume at those times from `hidden` and `cell`.
        """
        forward_start, backward_start = starts or (0, self.time - 1)
        steps = [(forward_start, self.time, 1), (backward_start, -1, -1)]
        for layer, directions in enumerate(self.weights.layers):
            if layer:
                self.inputs.append([self._project(layer, *pair) for pair in enumerate(directions)])
                self.hidden[:] = self.cell[:] = 0
            else:
                self.inputs.append(self.first_inputs)
            for side, direction in enumerate(directions):
                run_forward(
                    self.spec.cell == "lstm", steps[side], self.active, self.inputs[layer][side],
                    direction.recurrent.forward, self.hidden[side], self.cell[side], self.states,
                    side * self.weights.size, self.tape(layer, side), self.record,
                )  # fmt: skip
        finals = self.hidden if self.spec.query == "hidden" else self.cell
        if self.spec.directions != "summed":
            return self.states, np.concatenate(finals, axis=1)
        summed = self.workspace.take("summed", self.slots, self.weights.size)
        halves = self.states[:, : self.weights.size], self.states[:, self.weights.size :]
        return np.add(*halves, out=summed), finals.sum(0)

    def _project(self, layer: int, side: int, direction: Direction) -> tuple:
        table = self.workspace.take(f"table {layer} {side}", self.slots, direction.incoming.outputs)
        matmul(self.slots, self.states, direction.incoming.forward, table, 0, False)
        index = np.arange(self.slots).reshape(self.time, self.rows)
        return direction.base, table, index, np.ones(index.shape, np.float32)

    def backward(self, d_states: Floats, d_query: Floats, to_embedding: bool) -> Floats:
        """The derivative by each alpha, [rows, time], or by each embedding, [rows, time, size]."""
        size, steps = self.weights.size, [(self.time - 1, -1, -1), (0, self.time, 1)]
        d_gates = self.workspace.take("d_gates", self.rows, 4 * size)
        for layer, directions in reversed(list(enumerate(self.weights.layers))):
            scores = np.zeros((self.time, self.rows), np.float32)
            onward = bool(layer) or to_embedding
            for side, direction in enumerate(directions):
                column = side * size % d_states.shape[1]  # Summed directions share their columns.
                d_hidden, d_cell = np.zeros((2, self.rows, size), np.float32)
                if layer == self.spec.layers - 1:
                    d_final = d_hidden if self.spec.query == "hidden" else d_cell
                    d_final[:] = d_query[:, column : column + size]
                run_backward(
                    self.spec.cell == "lstm", steps[side], self.active, self.inputs[layer][side],
                    direction.recurrent.backward, d_hidden, d_cell, d_states, column,
                    self.tape(layer, side), onward, d_gates, scores,
                )  # fmt: skip
            if onward:
                d_states = self._input_gradient(layer, [each.incoming for each in directions])
        if to_embedding:
            d_embedded = d_states.reshape(self.time, self.rows, -1).swapaxes(0, 1)
            return d_embedded[..., : self.spec.embedding_size]
        return scores.T

    def _input_gradient(self, layer: int, projections: list[Linear]) -> Floats:
        d_inputs = self.workspace.take("d_inputs", self.slots, projections[0].inputs)
        for side, projection in enumerate(projections):
            matmul(self.slots, self.tape(layer, side), projection.backward, d_inputs, 0, side > 0)
        return d_inputs
