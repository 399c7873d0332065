"""An RNN's weights, laid out for the kernels.

Each gate and each direction is padded with zeros to whole vectors. A padded unit's state stays
zero, so any hidden size gives the unpadded model's result.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from interp.engine.fused.matmul import BLOCK_ROWS, Packed, pack
from interp.engine.fused.memory import Floats, Workspace, zeros
from interp.engine.fused.pairs import HAS_PAIRS, pack_pairs
from interp.engine.fused.simd import LANES

LEAST_FOR_PAIRS = 48  # Inputs and outputs; in a smaller product, rounding costs what it saves.


def padded(size: int) -> int:
    return -(-size // LANES) * LANES


def widen(values: NDArray, block: int) -> Floats:
    """Pad each run of `block` values along the last axis to whole vectors."""
    if block % LANES == 0 and values.dtype == np.float32:
        return values
    blocks = values.reshape(*values.shape[:-1], -1, block)
    wide = zeros((*blocks.shape[:-1], padded(block)))
    wide[..., :block] = blocks
    return wide.reshape(*values.shape[:-1], -1)


def narrow(values: NDArray, block: int) -> NDArray:
    """Undo `widen`."""
    leading = values.shape[:-1]
    return values.reshape(*leading, -1, padded(block))[..., :block].reshape(*leading, -1)


class Linear:
    """A [outputs, inputs] matrix, packed for the product and for its gradient."""

    def __init__(self, matrix: Floats, output_block: int, input_block: int) -> None:
        self._matrix = widen(widen(matrix, input_block).T, output_block)
        self.inputs, self.outputs = self._matrix.shape
        # Padding at the very end of the summed axis need not be multiplied at all.
        self._input_depth = self.inputs - (padded(input_block) - input_block)
        self._output_depth = self.outputs - (padded(output_block) - output_block)
        self._strips: dict[tuple[bool, bool], Floats] = {}

    def forward(self, rounded: Workspace | None = None) -> Packed:
        """With a workspace for the rounded rows, in 16 bits where that is faster."""
        return self._packed(False, rounded)

    def backward(self, rounded: Workspace | None = None) -> Packed:
        return self._packed(True, rounded)

    def _packed(self, backward: bool, rounded: Workspace | None) -> Packed:
        matrix = (
            self._matrix.T[: self._output_depth] if backward else self._matrix[: self._input_depth]
        )
        in_pairs = rounded is not None and HAS_PAIRS and min(matrix.shape) >= LEAST_FOR_PAIRS
        if (backward, in_pairs) not in self._strips:
            self._strips[backward, in_pairs] = (pack_pairs if in_pairs else pack)(matrix)
        strips = self._strips[backward, in_pairs]
        if rounded is None or not in_pairs:
            return Packed(strips)
        return Packed(strips, rounded.take("pairs", BLOCK_ROWS, padded(strips.shape[1]) + LANES))


class Direction:
    """One direction of one layer, from its parameters in torch's order, biases or not."""

    def __init__(self, parameters: Sequence[Tensor], input_block: int) -> None:
        self._matrix, recurrent, *biases = (each.detach().numpy() for each in parameters)
        gates, self._size = recurrent.shape
        self.incoming = Linear(self._matrix, self._size, input_block)
        self.recurrent = Linear(recurrent, self._size, self._size)
        bias, recurrent_bias = biases or np.zeros((2, gates))
        # A GRU's new gate takes its recurrent bias inside the reset, so that is a block apart.
        shared = gates if gates == 4 * self._size else 2 * self._size
        self._biases = np.zeros(4 * self._size)
        self._biases[:gates] = bias
        self._biases[:shared] += recurrent_bias[:shared]
        self._biases[gates:] = recurrent_bias[shared:]
        self.base = widen(self._biases[None], self._size)

    def base_at(self, origin: Floats) -> Floats:
        """The gates' constant part, where inputs are measured from `origin`."""
        base = self._biases.copy()
        base[: len(self._matrix)] += (self._matrix * origin).sum(1, dtype=np.float64)
        return widen(base[None], self._size)


class Stack:
    """All layers of one LSTM or GRU. `parameters` has an entry a layer and direction."""

    def __init__(self, parameters: Sequence[Sequence[Tensor]], directions: int) -> None:
        gates, self.hidden_size = parameters[0][1].shape
        self.input_size = parameters[0][0].shape[1]
        self.is_lstm = gates == 4 * self.hidden_size
        self.size, self.directions = padded(self.hidden_size), directions
        self.layers = [
            [
                Direction(each, self.hidden_size if first else self.input_size)
                for each in parameters[first : first + directions]
            ]
            for first in range(0, len(parameters), directions)
        ]
