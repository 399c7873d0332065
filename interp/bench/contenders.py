"""The usual other ways to compute a classifier's attention and RNN, with its own weights."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from interp.models.attention import Attention, activate
from interp.models.encoder import Encoder


def with_einsum(attention: Attention, states: Tensor, query: Tensor, visible: Tensor) -> Tensor:
    spec, features = attention.spec, states
    if spec.learned_score:
        if spec.additive:
            features = torch.einsum("btw,aw->bta", states, attention.project.weight)
            features = features + attention.project.bias
        features = activate(features, spec.score_activation)
        scores = torch.einsum("bta,ha->bht", features, attention.vector.weight)
        if spec.score == "tanh-linear":
            scores = (scores + attention.vector.bias[:, None]).tanh()
    else:
        scale = spec.score_scale if spec.score == "dot" else 0
        scores = torch.einsum("btw,bw->bt", states, query if scale == 1 else scale * query)[:, None]
    weights = scores.masked_fill(~visible[:, None], -torch.inf).softmax(2)
    return torch.einsum("bht,btw->bhw", weights, states)


def with_sdpa(attention: Attention, states: Tensor, query: Tensor, visible: Tensor) -> Tensor:
    keys, scale = states[:, None], attention.spec.score_scale
    return nn.functional.scaled_dot_product_attention(
        query[:, None, None], keys, keys, visible[:, None, None], scale=scale
    )[:, 0]


class OneRnn(nn.Module):
    """An encoder as one torch module, whose backward direction reads the padding unless packed."""

    def __init__(self, encoder: Encoder, packed: bool) -> None:
        super().__init__()
        spec, sources = encoder.spec, list(encoder.parameters())
        self.spec, self.packed = spec, packed
        self.rnn = (nn.LSTM if spec.cell == "lstm" else nn.GRU)(
            spec.embedding_size,
            spec.hidden_size,
            spec.layers,
            batch_first=True,
            bidirectional=spec.direction_count == 2,
            device=sources[0].device,
        )
        for own, source in zip(self.rnn.parameters(), sources, strict=True):
            own.data.copy_(source)

    def forward(self, embedded: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        if self.packed:
            rows = pack_padded_sequence(embedded, lengths.cpu(), True, enforce_sorted=False)
            rows, finals = self.rnn(rows)
            states = pad_packed_sequence(rows, batch_first=True)[0]
        else:
            states, finals = self.rnn(embedded)
        if self.spec.cell == "lstm":
            finals = finals[self.spec.query == "cell"]
        last = finals[-self.spec.direction_count :]
        if self.spec.directions == "summed":
            return torch.add(*states.chunk(2, 2)), last.sum(0)
        return states, torch.cat(list(last), 1)


def in_bfloat16(forward: Callable[[], Tensor], device: torch.device) -> Callable[[], Tensor]:
    lowered: Any = torch.autocast(device.type, torch.bfloat16)(forward)
    return lowered


def compiled(forward: Callable[[], Tensor]) -> Callable[[], Tensor]:
    torch.compiler.reset()  # After a few shapes, torch would silently stop compiling.
    return torch.compile(forward)
