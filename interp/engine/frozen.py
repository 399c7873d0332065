"""A text with its RNN states fixed, on which other attention can be tried."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from interp.errors import Unsupported
from interp.models.classifier import Head
from interp.models.model import Model


class Pooled(NamedTuple):
    """What attention pooled for one text, over every position including padding."""

    states: NDArray  # [time, width]
    weights: NDArray  # [hops, time]
    query: NDArray  # [width]
    ranked: NDArray  # [time]


@dataclass(frozen=True)
class Frozen:
    """Texts of any lengths, in float64. Attention on padding and markers stays where it is."""

    attention: Tensor  # [texts, hops, tokens]; each hop sums to one over the text's own tokens.
    real: Tensor  # [texts, tokens]
    values: Tensor  # [texts, hops, tokens, features]
    rest: Tensor  # [texts, hops, features]
    query: Tensor  # [texts, width]
    head: Callable[[Tensor, Tensor], Tensor]

    def logits(self, attention: Tensor) -> Tensor:
        """Attention [texts, trials, hops, tokens] to logits [texts, trials, classes]."""
        contexts = (attention.transpose(1, 2) @ self.values).transpose(1, 2) + self.rest[:, None]
        return self.head(contexts, self.query[:, None])


def double_head(model: Model) -> Head:
    """In float64, the way BLAS happens to split a batch cannot show in a float32 result."""
    if model.classifier is None:
        raise Unsupported("no spec reproduces the module, so its states cannot be held fixed")
    return copy.deepcopy(model.classifier.head).to("cpu", torch.float64).requires_grad_(False)


def freeze(head: Head, texts: Sequence[Pooled]) -> Frozen:
    spec = head.spec
    finish: Callable[[Tensor, Tensor], Tensor] = head
    fold = None
    if spec.context_activation == spec.dense_activation == "none":
        # A linear head can be applied to each state once, which leaves a few numbers a token.
        units = torch.eye(spec.hops * spec.width, dtype=torch.float64).unflatten(1, (spec.hops, -1))
        nothing = torch.zeros_like(units[0])
        fold = (head(units, nothing[0]) - head(nothing, nothing[0])).unflatten(0, (spec.hops, -1))

        def finish(contexts: Tensor, query: Tensor) -> Tensor:
            return contexts.sum(-2) + head(nothing.expand(len(query), 1, -1, -1), query)

    attention, values, rest = [], [], []
    for text in texts:
        states, weights = (
            torch.from_numpy(text.states).double(),
            torch.from_numpy(text.weights).double(),
        )
        features = states.expand(spec.hops, -1, -1) if fold is None else states @ fold
        own = weights[:, text.ranked] + 1e-300  # Keeps weights that underflowed renormalisable.
        mass = own.sum(1, keepdim=True)
        attention.append((own / mass).T)
        values.append((features[:, text.ranked] * mass[..., None]).transpose(0, 1))
        rest.append((weights[:, ~text.ranked, None] * features[:, ~text.ranked]).sum(1))
    padded = pad_sequence(attention, batch_first=True).transpose(1, 2)
    return Frozen(
        padded,
        padded[:, 0] > 0,
        pad_sequence(values, batch_first=True).transpose(1, 2).contiguous(),
        torch.stack(rest),
        torch.stack([torch.from_numpy(text.query).double() for text in texts]),
        finish,
    )
