"""What the engine needs of a model, whether it is ours or the user's own module."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Hashable
from typing import NamedTuple, TypeVar

import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from interp.data.example import Example
from interp.models.spec import PadSide, Spec

STAGES = ("head", "attention", "encoder")

Module = TypeVar("Module", bound=nn.Module)

BLANK = -1
"""The id of a zero vector, which stands in for padding where the vocabulary has none."""


class Frame(NamedTuple):
    """What a network is given beside the embeddings; see `Example`."""

    ids: Tensor  # [batch, time]
    present: Tensor  # [batch, time]; False on padding.
    groups: Tensor | None = None  # [batch, time]
    inputs: tuple[Tensor, ...] = ()  # Each [batch, ...].

    def rows(self, chosen: slice | Tensor) -> "Frame":
        groups = None if self.groups is None else self.groups[chosen]
        inputs = tuple(each[chosen] for each in self.inputs)
        return Frame(self.ids[chosen], self.present[chosen], groups, inputs)


class Output(NamedTuple):
    logits: Tensor  # [batch, classes]
    attention: Tensor  # [batch, channels, time]. Hops are averaged into a channel; labels are not.


class Levels(NamedTuple):
    """The two parts of a hierarchical model's attention, for each token of one text."""

    sentence: NDArray  # The number of its sentence.
    word_attention: NDArray
    sentence_attention: NDArray


class Network(nn.Module, ABC):
    """An embedding, an encoder, and a readout that pools the states and gives logits."""

    spec: Spec | None = None
    """Set where the whole network has the form that the fastest readout and checkpoints take."""

    pad_to: int = 0
    pad_side: PadSide = "right"
    one_logit: bool = False
    reads_padding: bool = False
    """Whether the padding token's embedding reaches the output, where a text is padded."""

    least_tokens: int = 1
    is_hierarchical: bool = False
    has_kinks: bool = False
    """Whether its gradient jumps, as at a ReLU or a maximum."""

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

    def attend_together(self, embedded: Tensor, frame: Frame) -> Output:
        """As `attend`, for training, where speed depends on running the rows in one call."""
        return self.attend(embedded, frame)

    def own_weights(self) -> dict[str, Tensor]:
        """Under the names that the code which made the network has for them."""
        return dict(self.state_dict())

    @abstractmethod
    def stages(self) -> dict[str, list[str]]:
        """The names of the parameters of the head, the attention and the encoder, in that order."""

    @property
    def units(self) -> int:
        """Of all its recurrent layers and directions; a guess, if it has a cell of its own."""
        rnns = [part for part in self.modules() if isinstance(part, nn.RNNBase)]
        return (
            sum(rnn.hidden_size * rnn.num_layers * (1 + rnn.bidirectional) for rnn in rnns) or 512
        )

    def batch_key(self, text: Example) -> Hashable:
        """Only texts with equal keys may share a batch."""
        return None

    def levels(self, frame: Frame) -> Levels:
        """Of a hierarchical network, at each position of a single row."""
        raise NotImplementedError

    def embed(self, ids: Tensor) -> Tensor:
        return nn.functional.embedding(ids.clamp(min=0), self.vectors) * (ids != BLANK)[..., None]

    def forward(self, frame: Frame) -> Output:
        return self.attend(self.embed(frame.ids), frame)


def detached_copy(module: Module, device: torch.device | None = None) -> Module:
    """A deep copy, also of a module that kept results of its last call, which torch refuses."""
    kept = [value for part in module.modules() for value in vars(part).values()]
    kept += [item for value in kept if isinstance(value, tuple | list) for item in value]
    loose = [
        each for each in kept if isinstance(each, Tensor) and not isinstance(each, nn.Parameter)
    ]
    memo = {id(each): each.detach().to(device, copy=True) for each in loose}
    # Moving it also gathers each RNN's weights into the one block that cuDNN wants.
    return copy.deepcopy(module, memo).to(device)


def two_logits(logit: Tensor) -> Tensor:
    """[..., 1] to [..., 2], whose softmax is the sigmoid of the one logit."""
    return torch.cat([torch.zeros_like(logit), logit], dim=-1)
