"""The back end that runs the torch model itself, on any device, with gradients from Captum."""

from collections.abc import Iterable, Sequence

import numpy as np
import torch
from captum.attr import IntegratedGradients
from numpy.typing import NDArray
from torch import Tensor

from interp.data.example import Example
from interp.devices import batch_bytes, full_precision
from interp.engine.backend import Backend, PathPoints
from interp.models.batch import Batch
from interp.models.batching import by_length


class CaptumBackend(Backend):
    name = "captum"

    def _groups(self, texts: Sequence[Example], backward: bool) -> Iterable[NDArray[np.intp]]:
        network = self.model.network
        # An upper bound on the floats that autograd keeps for one position of one row.
        floats = 20 * network.hidden_units + 8 * len(self.baseline)
        return by_length(texts, network, batch_bytes(self.model.device) // (4 * floats), 4_096)

    @torch.no_grad()
    def _forward(self, batch: Batch) -> tuple[NDArray, NDArray]:
        with full_precision(self.model.device):
            logits, attention = self.model.network(batch.frame(self.model.device))
        return logits.cpu().numpy(), attention.transpose(1, 2).float().cpu().numpy()

    @torch.no_grad()
    def _logits(self, batch: Batch, rounded: bool) -> NDArray:
        network, frame = self.model.network, batch.frame(self.model.device)
        with full_precision(self.model.device):
            return network.run(network.embed(frame.values), frame).cpu().numpy()

    def _backward(
        self, points: PathPoints, to_embedding: bool, hold: bool
    ) -> tuple[NDArray, NDArray]:
        network, device = self.model.network, self.model.device
        frame = points.batch.frame(device)
        vectors = points.embedded(network, self.baseline)
        values = []

        def target(inputs: Tensor) -> Tensor:
            values.append(points.targets(network.run(inputs, frame, hold)))
            return values[-1]

        # Over a panel of no width, Captum's integral is the gradient at that one node.
        with full_precision(device):
            gradient = IntegratedGradients(target, multiply_by_inputs=False).attribute(
                vectors, baselines=vectors, n_steps=1
            )
        result = gradient if to_embedding else points.slopes(gradient, network, self.baseline)
        return values[0].detach().float().cpu().numpy(), result.detach().float().cpu().numpy()
