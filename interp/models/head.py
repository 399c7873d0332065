"""A spec's last layers, and the quick way through them under other attention."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from interp.models.attention import activate
from interp.models.frozen import Frozen, own_shares
from interp.models.network import two_logits
from interp.models.spec import Spec
from interp.models.task import Task


class Head(nn.Module):
    def __init__(self, spec: Spec) -> None:
        super().__init__()
        self.spec = spec
        if spec.dense_size:
            self.dense = nn.Linear(spec.head_width, spec.dense_size)
        self.out = nn.Linear(spec.dense_size or spec.head_width, spec.outputs)

    def forward(self, contexts: Tensor, query: Tensor) -> Tensor:
        """Contexts [..., hops, width] and query [..., width] to logits [..., classes]."""
        spec = self.spec
        features = contexts.flatten(-2) if spec.hop_merge == "flatten" else contexts.mean(-2)
        if spec.head_query != "none":
            pair = [features, query.expand(*features.shape[:-1], -1)]
            features = torch.cat(pair if spec.head_query == "after" else pair[::-1], dim=-1)
        features = activate(features, spec.context_activation)
        if spec.dense_size:
            features = activate(self.dense(features), spec.dense_activation)
        logits = self.out(features)
        return two_logits(logits) if spec.one_logit else logits


class Pooled(NamedTuple):
    """What a spec's attention pooled for one text, over every position including padding."""

    states: NDArray  # [time, width]
    weights: NDArray  # [hops, time]
    query: NDArray  # [width]
    scored: NDArray  # [time]


@dataclass(frozen=True)
class _SpecReadout:
    """Without a `head`, the features are already each hop's share of the logits."""

    values: Tensor  # [texts, hops, tokens, features]
    rest: Tensor  # [texts, hops, features]
    query: Tensor  # [texts, width]
    head: Head | None

    def __call__(self, attention: Tensor) -> Tensor:
        contexts = (attention.transpose(1, 2) @ self.values).transpose(1, 2) + self.rest[:, None]
        return self.head(contexts, self.query[:, None]) if self.head else contexts.sum(2)

    def take(self, examples: Tensor, positions: int) -> _SpecReadout:
        values = self.values[examples, :, :positions]
        return replace(self, values=values, rest=self.rest[examples], query=self.query[examples])


def double_head(head: Head) -> Head:
    """In float64, the way BLAS happens to split a batch cannot show in a float32 result."""
    return copy.deepcopy(head).to("cpu", torch.float64).requires_grad_(False)


def freeze_pooled(head: Head, texts: Sequence[Pooled], explained: NDArray, task: Task) -> Frozen:
    """`head` is in float64. A linear one is applied to each state once: a few numbers a token."""
    spec = head.spec
    linear = spec.context_activation == spec.dense_activation == "none"
    nothing = torch.zeros(spec.hops, spec.width, dtype=torch.float64)
    if linear:
        units = torch.eye(nothing.numel(), dtype=torch.float64).unflatten(1, nothing.shape)
        matrix = (head(units, nothing[0]) - head(nothing, nothing[0])).unflatten(0, nothing.shape)
    attention, values, rest, queries = [], [], [], []
    for text in texts:
        states, weights, query = (torch.from_numpy(part).double() for part in text[:3])
        features = states @ matrix if linear else states.expand(spec.hops, -1, -1)
        shares, mass = own_shares(weights[:, text.scored])
        attention.append(shares.T)
        values.append((features[:, text.scored] * mass[..., None]).transpose(0, 1))
        rest.append((weights[:, ~text.scored, None] * features[:, ~text.scored]).sum(1))
        queries.append(query)
        if linear:
            rest[-1][0] += head(nothing, query)
    readout = _SpecReadout(
        pad_sequence(values, batch_first=True).transpose(1, 2).contiguous(),
        torch.stack(rest),
        torch.stack(queries),
        None if linear else head,
    )
    padded = pad_sequence(attention, batch_first=True).transpose(1, 2)
    return Frozen.of(padded, [len(each) for each in attention], explained, task, readout)
