"""Texts with their RNN states fixed, on which other attention can be tried."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol

import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from interp.models.classifier import Head
from interp.models.task import Task


class Readout(Protocol):
    """The way from the attention to the logits, for some texts."""

    def __call__(self, attention: Tensor) -> Tensor:
        """Attention [texts, trials, hops, tokens] to logits [texts, trials, classes]."""

    def take(self, texts: Tensor, tokens: int) -> "Readout":
        """The same for some of the texts, none of which has more than so many tokens."""


@dataclass(frozen=True)
class Frozen:
    """Texts of any lengths, in float64. Attention on padding and markers stays where it is."""

    attention: Tensor  # [texts, hops, tokens]; each hop sums to one over the text's own tokens.
    lengths: Tensor  # [texts]
    explained: Tensor  # [texts]
    task: Task
    readout: Readout

    def __len__(self) -> int:
        return len(self.lengths)

    def outcomes(self, attention: Tensor) -> Tensor:
        """Attention [texts, trials, hops, tokens] to probabilities [texts, trials, outcomes]."""
        return self.task.outcomes(self.readout(attention), self.explained).softmax(2)

    def take(self, texts: Tensor) -> "Frozen":
        tokens = int(self.lengths[texts].max())
        return Frozen(
            self.attention[texts, :, :tokens],
            self.lengths[texts],
            self.explained[texts],
            self.task,
            self.readout.take(texts, tokens),
        )

    def each(self) -> list["Frozen"]:
        return [self.take(text) for text in torch.arange(len(self))[:, None]]


def own_shares(weights: Tensor) -> tuple[Tensor, Tensor]:
    """The weights [hops, tokens] on a text's own tokens, scaled to sum to one, and their sum."""
    weights = weights.double() + 1e-300  # Keeps weights that underflowed renormalisable.
    mass = weights.sum(1, keepdim=True)
    return weights / mass, mass


class Pooled(NamedTuple):
    """What a spec's attention pooled for one text, over every position including padding."""

    states: NDArray  # [time, width]
    weights: NDArray  # [hops, time]
    query: NDArray  # [width]
    ranked: NDArray  # [time]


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

    def take(self, texts: Tensor, tokens: int) -> "_SpecReadout":
        values = self.values[texts, :, :tokens]
        return replace(self, values=values, rest=self.rest[texts], query=self.query[texts])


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
        shares, mass = own_shares(weights[:, text.ranked])
        attention.append(shares.T)
        values.append((features[:, text.ranked] * mass[..., None]).transpose(0, 1))
        rest.append((weights[:, ~text.ranked, None] * features[:, ~text.ranked]).sum(1))
        queries.append(query)
        if linear:
            rest[-1][0] += head(nothing, query)
    readout = _SpecReadout(
        pad_sequence(values, batch_first=True).transpose(1, 2).contiguous(),
        torch.stack(rest),
        torch.stack(queries),
        None if linear else head,
    )
    return Frozen(
        pad_sequence(attention, batch_first=True).transpose(1, 2),
        torch.tensor([len(each) for each in attention]),
        torch.from_numpy(explained),
        task,
        readout,
    )
