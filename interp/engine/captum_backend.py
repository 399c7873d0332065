"""The back end that runs the torch model itself, on any device, with gradients from Captum."""

import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from captum.attr import IntegratedGradients
from numpy.typing import NDArray
from torch import Tensor

from interp.engine.backend import Backend, Rows
from interp.engine.target import target_values
from interp.models.batching import Batch, by_length

CPU_BYTES = 2**28
CUDA_BYTES = 2**33
_PRECISION_LOCK = threading.RLock()


@contextmanager
def full_precision(device: torch.device) -> Iterator[None]:
    """Keep TF32, with its 10-bit mantissa, out of cuDNN's RNNs and the matrix products."""
    if device.type != "cuda":
        yield
        return
    switches: tuple[Any, ...] = (torch.backends.cudnn.rnn, torch.backends.cuda.matmul)
    with _PRECISION_LOCK:  # The switches belong to the whole process.
        earlier = [switch.fp32_precision for switch in switches]
        try:
            for switch in switches:
                switch.fp32_precision = "ieee"
            yield
        finally:
            for switch, precision in zip(switches, earlier, strict=True):
                switch.fp32_precision = precision


class CaptumBackend(Backend):
    name = "captum"

    def _groups(self, lengths: Sequence[int], backward: bool) -> Iterable[NDArray[np.intp]]:
        network, device = self.model.network, self.model.device
        budget = CPU_BYTES
        if device.type == "cuda":
            cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
            budget = min(CUDA_BYTES, (torch.cuda.mem_get_info(device)[0] + cached) // 2)
        # An upper bound on the floats that autograd keeps for one position of one row.
        rnns = [part for part in network.modules() if isinstance(part, torch.nn.RNNBase)]
        units = sum(rnn.hidden_size * rnn.num_layers * (1 + rnn.bidirectional) for rnn in rnns)
        floats = 20 * (units or 512) + 8 * network.vectors.shape[1]
        return by_length(lengths, network, slots=budget // (4 * floats), most=4_096)

    @torch.no_grad()
    def _forward(self, batch: Batch) -> tuple[NDArray, NDArray]:
        with full_precision(self.model.device):
            logits, attention = self.model.network(*batch.tensors(self.model.device))
        return logits.cpu().numpy(), attention.float().cpu().numpy()

    @torch.no_grad()
    def _logits(self, batch: Batch) -> NDArray:
        network, (ids, present) = self.model.network, batch.tensors(self.model.device)
        with full_precision(self.model.device):
            return network.run(network.embed(ids), present).cpu().numpy()

    @torch.no_grad()
    def _pooled(self, batch: Batch) -> tuple[NDArray, NDArray, NDArray]:
        classifier, (ids, present) = self.model.classifier, batch.tensors(self.model.device)
        assert classifier
        with full_precision(self.model.device):
            states, query, visible = classifier.encode(classifier.embed(ids), present)
            _, weights = classifier.attention(states, query, visible)
        return states.cpu().numpy(), weights.cpu().numpy(), query.cpu().numpy()

    def _backward(self, rows: Rows, to_embedding: bool, hold: bool) -> tuple[NDArray, NDArray]:
        network, device = self.model.network, self.model.device
        ids, present = rows.batch.tensors(device)
        ranked, alphas, classes = (
            torch.from_numpy(part).to(device)
            for part in (rows.batch.ranked[..., None], rows.alphas[:, None, None], rows.classes)
        )
        embedded = network.embed(ids).detach()
        span = (embedded - self.baseline) * ranked
        points = torch.where(ranked, self.baseline + alphas * span, embedded)
        values = []

        def target(inputs: Tensor) -> Tensor:
            logits = network.run(inputs, present, hold)
            values.append(target_values(self.target, logits, classes))
            return values[-1]

        # Over a panel of no width, Captum's integral is the gradient at that one node.
        with full_precision(device):
            gradient = IntegratedGradients(target, multiply_by_inputs=False).attribute(
                points, baselines=points, n_steps=1
            )
        result = gradient if to_embedding else (gradient * span).sum(2)
        return values[0].detach().float().cpu().numpy(), result.detach().float().cpu().numpy()
