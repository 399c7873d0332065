"""The fused back end for a spec that reads signals, whose every step is a vector of its own."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from interp.data.example import Example
from interp.engine.backend import Backend, PathPoints
from interp.engine.fused.encoder import LayerInputs
from interp.engine.fused.memory import Floats, zeros
from interp.engine.fused.spec_backend import SpecBackend
from interp.engine.fused.weights import padded
from interp.models.batch import Batch


class SignalBackend(SpecBackend):
    def _prepare_inputs(self) -> None:
        network = self.model.network
        self._offset, self._scale = (network.get_buffer(x).numpy() for x in ("offset", "scale"))

    def _inputs(self, batch: Batch, alphas: float | Floats) -> LayerInputs:
        values, (rows, time, channels) = batch.values, batch.values.shape
        # NumPy is slow to repeat a short last axis, such as a few channels.
        start, offset, scale = (
            np.tile(each, (time, 1)) for each in (self.baseline.numpy(), self._offset, self._scale)
        )
        if np.ndim(alphas):
            values = start + np.reshape(alphas, (-1, 1, 1)) * (values - start)
        vectors = zeros((time, rows, padded(channels)))
        vectors[..., :channels] = ((values - offset) / scale).swapaxes(0, 1)
        return vectors.reshape(time * rows, -1)

    def _backward(
        self, points: PathPoints, to_embedding: bool, hold: bool
    ) -> tuple[NDArray, NDArray]:
        values, gradient = super()._backward(points, True, hold)
        return values, gradient.copy() / np.tile(self._scale, (gradient.shape[1], 1))

    def _without_each(self, texts: Sequence[Example], rounded: bool) -> list[NDArray]:
        return Backend._without_each(self, texts, rounded)
