"""The back end that runs the torch model itself, on any device, with gradients from Captum."""

from collections.abc import Iterable, Sequence

import numpy as np
import torch
from captum.attr import IntegratedGradients
from numpy.typing import NDArray
from torch import Tensor

from interp.data.example import Example
from interp.devices import batch_bytes, full_precision
from interp.engine.backend import Backend, Rows
from interp.engine.frozen import Frozen, Pooled, double_head, freeze_pooled
from interp.engine.module_states import freeze_module
from interp.models.batching import Batch, by_length
from interp.models.classifier import Classifier


class CaptumBackend(Backend):
    name = "captum"

    def _groups(self, texts: Sequence[Example], backward: bool) -> Iterable[NDArray[np.intp]]:
        network = self.model.network
        # An upper bound on the floats that autograd keeps for one position of one row.
        floats = 20 * network.units + 8 * network.vectors.shape[1]
        return by_length(texts, network, batch_bytes(self.model.device) // (4 * floats), 4_096)

    @torch.no_grad()
    def _forward(self, batch: Batch) -> tuple[NDArray, NDArray]:
        with full_precision(self.model.device):
            logits, attention = self.model.network(batch.frame(self.model.device))
        return logits.cpu().numpy(), attention.transpose(1, 2).float().cpu().numpy()

    @torch.no_grad()
    def _logits(self, batch: Batch) -> NDArray:
        network, frame = self.model.network, batch.frame(self.model.device)
        with full_precision(self.model.device):
            return network.run(network.embed(frame.ids), frame).cpu().numpy()

    def freeze(self, texts: Sequence[Example], classes: NDArray) -> Iterable[Frozen]:
        network = self.model.network
        if not isinstance(network, Classifier):
            return freeze_module(self.model, texts, classes)

        @torch.no_grad()
        def pool(_: NDArray, batch: Batch) -> Iterable[Pooled]:
            frame = batch.frame(self.model.device)
            with full_precision(self.model.device):
                states, query, visible = network.encode(network.embed(frame.ids), frame.present)
                _, weights = network.attention(states, query, visible)
            arrays = states.cpu().numpy(), weights.cpu().numpy(), query.cpu().numpy()
            return map(Pooled, *arrays, batch.ranked)

        pooled = self._each_text(texts, False, pool)
        return [freeze_pooled(double_head(network.head), pooled, classes, self.model.task)]

    def _backward(self, rows: Rows, to_embedding: bool, hold: bool) -> tuple[NDArray, NDArray]:
        network, device = self.model.network, self.model.device
        frame = rows.batch.frame(device)
        classes = torch.from_numpy(rows.classes).to(device)
        points, span = rows.points(network.embed(frame.ids).detach(), self.baseline)
        values = []

        def target(inputs: Tensor) -> Tensor:
            values.append(self.target(network.run(inputs, frame, hold), classes))
            return values[-1]

        # Over a panel of no width, Captum's integral is the gradient at that one node.
        with full_precision(device):
            gradient = IntegratedGradients(target, multiply_by_inputs=False).attribute(
                points, baselines=points, n_steps=1
            )
        result = gradient if to_embedding else (gradient * span).sum(2)
        return values[0].detach().float().cpu().numpy(), result.detach().float().cpu().numpy()
