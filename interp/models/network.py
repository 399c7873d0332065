"""What the engine needs of a model, whether it is ours or the user's own module."""

import copy
from abc import ABC, abstractmethod
from typing import NamedTuple, TypeVar

import torch
from torch import Tensor, nn

from interp.models.spec import PadSide

Module = TypeVar("Module", bound=nn.Module)

BLANK = -1
"""The id of a zero vector, which stands in for padding where the vocabulary has none."""


class Output(NamedTuple):
    logits: Tensor  # [batch, classes]
    attention: Tensor  # [batch, time], averaged over hops


class Network(nn.Module, ABC):
    pad_to: int = 0
    pad_side: PadSide = "right"
    one_logit: bool = False
    can_hold: bool = True
    mixes_lengths: bool = True
    """Whether texts of different lengths may share a batch."""

    @property
    @abstractmethod
    def vectors(self) -> Tensor:
        """The embedding table, [vocabulary, embedding]."""

    @abstractmethod
    def run(self, embedded: Tensor, present: Tensor, hold: bool = False) -> Tensor:
        """Logits for `embedded` [batch, time, embedding]; `present` is False on padding.

        With `hold`, gradients treat the attention as constant.
        """

    @abstractmethod
    def attend(self, embedded: Tensor, present: Tensor) -> Output:
        """The logits together with the attention."""

    def embed(self, ids: Tensor) -> Tensor:
        return nn.functional.embedding(ids.clamp(min=0), self.vectors) * (ids != BLANK)[..., None]

    def forward(self, ids: Tensor, present: Tensor) -> Output:
        return self.attend(self.embed(ids), present)


def detached_copy(module: Module) -> Module:
    """A deep copy, also of a module that kept results of its last call, which torch refuses."""
    kept = [value for part in module.modules() for value in vars(part).values()]
    kept += [item for value in kept if isinstance(value, tuple | list) for item in value]
    results = [value for value in kept if isinstance(value, Tensor) and not value.is_leaf]
    return copy.deepcopy(module, {id(value): value.detach().clone() for value in results})


def two_logits(logit: Tensor) -> Tensor:
    """[..., 1] to [..., 2], whose softmax is the sigmoid of the one logit."""
    return torch.cat([torch.zeros_like(logit), logit], dim=-1)
