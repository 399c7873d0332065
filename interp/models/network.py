"""What the engine needs of a model, whether it is ours or the user's own module."""

import copy
from abc import ABC, abstractmethod
from typing import NamedTuple, TypeVar

import torch
from torch import Tensor, nn

from interp.models.spec import PadSide, Spec

STAGES = ("head", "attention", "encoder")

Module = TypeVar("Module", bound=nn.Module)

BLANK = -1
"""The id of a zero vector, which stands in for padding where the vocabulary has none."""


class Frame(NamedTuple):
    """What a network is given beside the embeddings; see `Example`."""

    present: Tensor  # [batch, time]; False on padding.
    groups: Tensor | None = None  # [batch, time]
    inputs: tuple[Tensor, ...] = ()  # Each [batch, ...].

    def rows(self, chosen: slice | Tensor) -> "Frame":
        groups = None if self.groups is None else self.groups[chosen]
        return Frame(self.present[chosen], groups, tuple(each[chosen] for each in self.inputs))


class Output(NamedTuple):
    logits: Tensor  # [batch, classes]
    attention: Tensor  # [batch, channels, time]. Hops are averaged into a channel; labels are not.


class Network(nn.Module, ABC):
    """An embedding, an encoder, and a readout that pools the states and gives logits."""

    spec: Spec | None = None
    """Set where the whole network has the form that the fastest readout and checkpoints take."""

    pad_to: int = 0
    pad_side: PadSide = "right"
    one_logit: bool = False
    reads_padding: bool = False
    """Whether the padding token's embedding reaches the output, where a text is padded."""

    mixes_lengths: bool = True
    """Whether texts of different lengths may share a batch."""

    attention_obstacle: str | None = None
    """Why the attention can be neither held constant nor replaced, if that is so."""

    @property
    @abstractmethod
    def vectors(self) -> Tensor:
        """The embedding table, [vocabulary, embedding]."""

    @property
    @abstractmethod
    def architecture(self) -> str:
        """In a few words."""

    @abstractmethod
    def run(self, embedded: Tensor, frame: Frame, hold: bool = False) -> Tensor:
        """Logits for `embedded` [batch, time, embedding].

        With `hold`, gradients treat the attention as constant.
        """

    @abstractmethod
    def attend(self, embedded: Tensor, frame: Frame) -> Output:
        """The logits together with the attention."""

    @abstractmethod
    def stages(self) -> dict[str, list[str]]:
        """The names of the parameters of the head, the attention and the encoder, in that order."""

    def embed(self, ids: Tensor) -> Tensor:
        return nn.functional.embedding(ids.clamp(min=0), self.vectors) * (ids != BLANK)[..., None]

    def forward(self, ids: Tensor, frame: Frame) -> Output:
        return self.attend(self.embed(ids), frame)


def detached_copy(module: Module) -> Module:
    """A deep copy, also of a module that kept results of its last call, which torch refuses."""
    kept = [value for part in module.modules() for value in vars(part).values()]
    kept += [item for value in kept if isinstance(value, tuple | list) for item in value]
    results = [value for value in kept if isinstance(value, Tensor) and not value.is_leaf]
    return copy.deepcopy(module, {id(value): value.detach().clone() for value in results})


def two_logits(logit: Tensor) -> Tensor:
    """[..., 1] to [..., 2], whose softmax is the sigmoid of the one logit."""
    return torch.cat([torch.zeros_like(logit), logit], dim=-1)
