"""A network whose RNNs train on the kernels. It shares its parameters with the original."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from interp.adopt.tracing.trace import Trace
from interp.adopt.wrapping.module_network import ModuleNetwork
from interp.engine.fused.memory import Workspace
from interp.engine.fused.torch_rnn import RnnCall
from interp.engine.fused.training_pass import Sequences, run_layer
from interp.models.classifier import Classifier
from interp.models.encoder import Encoder
from interp.models.network import Network


def with_kernels(network: Network) -> Network:
    if isinstance(network, Classifier):
        return network.with_encoder(FusedEncoder(network.encoder))
    assert isinstance(network, ModuleNetwork)
    spare: list[Workspace] = []

    def run_rnn(trace: Trace, function: Callable, *args: Any) -> tuple[Tensor, ...] | None:
        call = RnnCall.of(function.__name__, args)
        return None if call is None else run_call(call, spare)

    return network.through({"lstm": run_rnn, "gru": run_rnn})


class FusedEncoder(nn.Module):
    """Stands in for an `Encoder`."""

    def __init__(self, encoder: Encoder) -> None:
        super().__init__()
        self.spec, self.rnns = encoder.spec, encoder.rnns
        self._weights = list(encoder.parameters())
        self._spare: list[Workspace] = []

    def forward(self, embedded: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        spec, (batch, time, _) = self.spec, embedded.shape
        sequences = Sequences(np.arange(time), np.arange(batch) * time, lengths.numpy())
        first = torch.zeros(
            1 + (spec.cell == "lstm"), spec.direction_count, batch, spec.hidden_size
        )
        states = embedded
        for weights in _by_layer(self._weights, spec.layers):
            states, finals = run_layer(states, sequences, first, weights, self._spare)
        query = finals[int(spec.query == "cell")]
        if spec.directions == "summed":
            return torch.add(*states.chunk(2, 2)), query.sum(0)
        return states, query.transpose(0, 1).flatten(1)


def _by_layer(weights: Sequence[Tensor], layers: int) -> list[Sequence[Tensor]]:
    each = len(weights) // layers
    return [weights[at : at + each] for at in range(0, len(weights), each)]


def run_call(call: RnnCall, spare: list[Workspace]) -> tuple[Tensor, ...]:
    """What torch's call would give."""
    rows = np.arange(call.first[0].shape[1])
    is_turned = call.batch_sizes is None and call.batch_first
    # As in torch, the states lie in memory with time first.
    states = call.inputs.transpose(0, 1) if is_turned else call.inputs
    sizes = (
        np.full(len(states), len(rows)) if call.batch_sizes is None else call.batch_sizes.numpy()
    )
    sequences = Sequences(sizes.cumsum() - sizes, rows, (sizes[:, None] > rows).sum(0))
    firsts, finals = torch.stack(list(call.first)).chunk(call.layers, 1), []
    for first, weights in zip(firsts, _by_layer(call.parameters, call.layers), strict=True):
        states, final = run_layer(states, sequences, first, weights, spare)
        finals.append(final)
    together = torch.cat(finals, 1)
    states = states.transpose(0, 1) if is_turned else states
    return states, *(together[at] for at in range(len(together)))
