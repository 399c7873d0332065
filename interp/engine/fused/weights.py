"""A classifier's weights, laid out for the kernels.

Each gate and each direction is padded with zeros to whole vectors. A padded unit's state stays
zero, so any hidden size gives the unpadded model's result.
"""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from torch import Tensor, nn

from interp.engine.fused.matmul import pack
from interp.engine.fused.memory import Floats
from interp.engine.fused.simd import LANES
from interp.models.classifier import Classifier, Head


def padded(size: int) -> int:
    return -(-size // LANES) * LANES


def widen(values: NDArray, block: int) -> Floats:
    """Pad each run of `block` values along the last axis to whole vectors."""
    if block % LANES == 0:
        return values.astype(np.float32, order="K", copy=False)
    blocks = values.reshape(*values.shape[:-1], -1, block)
    wide = np.zeros((*blocks.shape[:-1], padded(block)), np.float32)
    wide[..., :block] = blocks
    return wide.reshape(*values.shape[:-1], -1)


def narrow(values: NDArray, block: int) -> NDArray:
    """Undo `widen`."""
    leading = values.shape[:-1]
    return values.reshape(*leading, -1, padded(block))[..., :block].reshape(*leading, -1)


def _array(tensor: Tensor | nn.Module) -> Floats:
    assert isinstance(tensor, Tensor)
    return tensor.detach().numpy()


class Linear:
    """A [outputs, inputs] matrix, packed for the product and for its gradient."""

    def __init__(self, matrix: Floats, output_block: int, input_block: int) -> None:
        self._matrix = widen(widen(matrix, input_block).T, output_block)
        self.inputs, self.outputs = self._matrix.shape
        # Padding at the very end of the summed axis need not be multiplied at all.
        self._input_depth = self.inputs - (padded(input_block) - input_block)
        self._output_depth = self.outputs - (padded(output_block) - output_block)

    @cached_property
    def forward(self) -> Floats:
        return pack(self._matrix[: self._input_depth])

    @cached_property
    def backward(self) -> Floats:
        return pack(self._matrix.T[: self._output_depth])


class Direction:
    """One direction of one layer. `origin` is the input at which alpha is zero."""

    def __init__(self, rnn: nn.Module, input_block: int, origin: Floats | None) -> None:
        assert isinstance(rnn, nn.LSTM | nn.GRU)
        size, incoming = rnn.hidden_size, _array(rnn.weight_ih_l0)
        self.incoming = Linear(incoming, size, input_block)
        self.recurrent = Linear(_array(rnn.weight_hh_l0), size, size)
        bias, recurrent_bias = _array(rnn.bias_ih_l0), _array(rnn.bias_hh_l0)
        if origin is not None:
            bias = bias + (incoming * origin).sum(1, dtype=np.float64)
        # A GRU's new gate takes its recurrent bias inside the reset, so that is a block apart.
        base = np.zeros(4 * size)
        base[: len(bias)] = bias
        shared = len(bias) if isinstance(rnn, nn.LSTM) else 2 * size
        base[:shared] += recurrent_bias[:shared]
        base[len(bias) :] = recurrent_bias[shared:]
        self.base = widen(base[None], size)


class Weights:
    def __init__(self, classifier: Classifier, baseline: Floats, head: Head) -> None:
        self.spec = spec = classifier.spec
        self.size = padded(spec.hidden_size)
        self.width = self.size * spec.width // spec.hidden_size
        rnns = iter(classifier.encoder.rnns)
        self.layers = [
            [
                Direction(next(rnns), spec.hidden_size, None)
                if layer
                else Direction(next(rnns), spec.embedding_size, baseline)
                for _ in range(spec.direction_count)
            ]
            for layer in range(spec.layers)
        ]
        attention = classifier.attention
        self.feature_bias = np.zeros((1, self.width), np.float32)
        if spec.additive:
            matrix = _array(attention.project.weight)
            self.project = Linear(matrix, spec.attention_size, spec.hidden_size)
            self.feature_bias = widen(_array(attention.project.bias)[None], spec.attention_size)
        if spec.learned_score:
            block = spec.attention_size or spec.hidden_size
            self.score_vectors = widen(_array(attention.vector.weight), block)
            self.score_bias = _array(attention.vector.bias)[:, None]
        self.head = head
