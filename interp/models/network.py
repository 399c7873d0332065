"""What the engine needs of a model, whether it is ours or the user's own module."""

import copy
import types
from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable
from contextlib import suppress
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from interp.data.example import Example
from interp.errors import Unsupported
from interp.models.batch import Batch, Frame
from interp.models.frozen import FixedStates, Frozen, freeze_one
from interp.models.spec import PadSide, Spec
from interp.models.task import Task

STAGES = ("head", "attention", "encoder")


BLANK = -1
"""The id of a zero vector, which stands in for padding where the vocabulary has none."""


class Output(NamedTuple):
    logits: Tensor  # [batch, classes]
    attention: Tensor  # [batch, channels, time]. Hops are averaged into a channel; labels are not.

    def distance(self, other: Output) -> float:
        """The larger of the logits' relative difference and the attention that has moved."""
        logits = (self.logits - other.logits).abs().max() / (1 + other.logits.abs().max())
        moved = (self.attention - other.attention).abs().sum(-1).max()
        return torch.maximum(logits, moved).nan_to_num(torch.inf).item()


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
    is_pooled: bool = False
    """Whether a weight of its attention stands for several positions. It then has `slots`."""

    has_encoder: bool = False
    """Whether a large encoder comes before the RNN, which fine-tuning leaves as it is."""

    has_kinks: bool = False
    """Whether its gradient jumps, as at a ReLU or a maximum."""

    has_plain_rnn: bool = False
    """Whether it calls torch's own LSTM or GRU, which the kernels can stand in for."""

    attention_obstacle: str | None = None
    """Why the attention can be neither held constant nor replaced, if that is so."""

    @property
    def vectors(self) -> Tensor:
        """The embedding table, [vocabulary, embedding]. It is empty if the inputs are vectors."""
        return torch.empty(0, 0)

    @property
    def device(self) -> torch.device:
        return next(chain(self.parameters(), self.buffers())).device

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

    def fix_states(self, frame: Frame) -> FixedStates:
        """Of a single row. A network that cannot do this has an `attention_obstacle`."""
        raise NotImplementedError

    def fix_states_together(self, frame: Frame) -> FixedStates | None:
        """Of several rows in one call, if it is sure which weights are which row's."""
        return None

    def freeze(self, batches: Iterable[Batch], explained: NDArray, task: Task) -> Iterable[Frozen]:
        """The examples, one to a batch, in their order and in runs that can be tried together."""
        if self.attention_obstacle:
            raise Unsupported(self.attention_obstacle)
        for batch, output in zip(batches, explained[:, None], strict=True):
            states = self.fix_states(batch.frame(self.device))
            yield freeze_one(states, self.scored_slots(batch, states)[0], output, task)

    def slots(self, batch: Batch) -> NDArray[np.int64]:
        """Of a pooled network: the slot of each position, [rows, time], or -1."""
        raise NotImplementedError

    def scored_slots(self, batch: Batch, states: FixedStates) -> NDArray[np.bool_]:
        """[rows, slots]: those that stand for a part of the example itself."""
        if not self.is_pooled:
            return batch.scored
        numbers, rows = (
            np.arange(states.weights.shape[1]),
            zip(self.slots(batch), batch.scored, strict=True),
        )
        return np.stack([np.isin(numbers, slots[scored]) for slots, scored in rows])

    def trial_examples(self) -> list[Example]:
        """Made-up ones that it can read, to try a device on."""
        return []

    def for_tuning(self) -> Network:
        return self

    def remembering(self) -> Network:
        """With the same weights. It runs its encoder once for each batch, however often asked."""
        return self

    def own_weights(self) -> dict[str, Tensor]:
        """Under the names that the code which made the network has for them."""
        return dict(self.state_dict())

    def trainable(self) -> list[nn.Parameter]:
        """What fine-tuning may change. The embeddings stay, so that words keep their meaning."""
        return [each for each in self.parameters() if each is not self.vectors]

    @abstractmethod
    def stages(self) -> dict[str, list[str]]:
        """The names of the parameters of the head, the attention and the encoder, in that order."""

    @property
    def hidden_units(self) -> int:
        """Of all its recurrent layers and directions; a guess, if it has a cell of its own."""
        rnns = [part for part in self.modules() if isinstance(part, nn.RNNBase)]
        return (
            sum(rnn.hidden_size * rnn.num_layers * (1 + rnn.bidirectional) for rnn in rnns) or 512
        )

    @property
    def size(self) -> int:
        """The number of weights beside the embedding, which is about the work for one position."""
        return sum(each.numel() for each in self.parameters() if each is not self.vectors)

    def batch_key(self, text: Example) -> Hashable:
        """Only texts with equal keys may share a batch."""
        return None

    def levels(self, frame: Frame) -> Levels:
        """Of a hierarchical network, at each position of a single row."""
        raise NotImplementedError

    def embed(self, values: Tensor) -> Tensor:
        if values.is_floating_point():
            return values
        vectors = nn.functional.embedding(values.clamp(min=0), self.vectors)
        is_word = values != BLANK
        return vectors if is_word.all() else vectors * is_word[..., None]

    def forward(self, frame: Frame) -> Output:
        return self.attend(self.embed(frame.values), frame)


@torch.no_grad()
def detached_copy[Module: nn.Module](module: Module, device: torch.device | None = None) -> Module:
    """A deep copy, also of a module that kept results of its last call, which torch refuses."""
    kept = [value for part in module.modules() for value in vars(part).values()]
    kept += [item for value in kept if isinstance(value, tuple | list) for item in value]
    loose = [
        each for each in kept if isinstance(each, Tensor) and not isinstance(each, nn.Parameter)
    ]
    memo: dict[int, Any] = {id(each): each.detach().to(device, copy=True) for each in loose}
    result = copy.deepcopy(module, memo)
    owned = {id(each) for each in (*module.modules(), *module.parameters(), *module.buffers())}
    copies = {key: memo[key] for key in owned & memo.keys()}
    for part in result.modules():
        holders: list[dict] = [vars(part), part._forward_pre_hooks, part._forward_hooks]
        for holder in holders:
            functions = [key for key, value in holder.items() if type(value) is types.FunctionType]
            holder.update({key: _rebound(holder[key], copies) for key in functions})
    # Moving it also gathers each RNN's weights into the one block that cuDNN wants.
    return result.to(device)


def _rebound(value: Any, copies: dict[int, Any], depth: int = 0) -> Any:
    """deepcopy leaves a closure, such as weight drop's forward, with the original's layers."""
    if isinstance(value, types.MethodType) and id(value.__self__) in copies:
        return types.MethodType(value.__func__, copies[id(value.__self__)])
    if not (isinstance(value, types.FunctionType) and value.__closure__ and depth < 4):
        return copies.get(id(value), value)
    cells = list(value.__closure__)
    for at, cell in enumerate(cells):
        with suppress(ValueError):  # The cell is empty.
            if (
                content := _rebound(cell.cell_contents, copies, depth + 1)
            ) is not cell.cell_contents:
                cells[at] = types.CellType(content)
    function = types.FunctionType(
        value.__code__, value.__globals__, value.__name__, value.__defaults__, tuple(cells)
    )
    function.__kwdefaults__ = value.__kwdefaults__
    vars(function).update(vars(value))
    return function


def two_logits(logit: Tensor) -> Tensor:
    """[..., 1] to [..., 2], whose softmax is the sigmoid of the one logit."""
    return torch.cat([torch.zeros_like(logit), logit], dim=-1)
