"""The fused back end for a spec that reads signals, whose every step is a vector of its own."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from interp.data.example import Example
from interp.engine.backend import Backend, PathPoints
from interp.engine.fused.encoder import LayerInputs
from interp.engine.fused.memory import Floats
from interp.engine.fused.spec_backend import SpecBackend
from interp.engine.fused.weights import widen
from interp.models.batch import Batch


class SignalBackend(SpecBackend):
    def _prepare_inputs(self) -> None:
        network = self.model.network
        self._offset, self._scale = (network.get_buffer(x).numpy() for x in ("offset", "scale"))

    def _inputs(self, batch: Batch, alphas: float | Floats) -> LayerInputs:
        values = batch.values.swapaxes(0, 1)
        if np.ndim(alphas):
            baseline = self.baseline.numpy()
            values = baseline + np.reshape(alphas, (-1, 1)) * (values - baseline)
        scaled = ((values - self._offset) / self._scale).reshape(-1, values.shape[2])
        return np.ascontiguousarray(widen(scaled, values.shape[2]))

    def _backward(
        self, points: PathPoints, to_embedding: bool, hold: bool
    ) -> tuple[NDArray, NDArray]:
        values, gradient = super()._backward(points, True, hold)
        return values, gradient / self._scale

    def leave_one_out(self, texts: Sequence[Example]) -> list[NDArray]:
        return Backend.leave_one_out(self, texts)
