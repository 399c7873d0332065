"""A user's module behind the interface that the engine uses."""

import copy
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import replace

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from interp.adopt.tracing.trace import Changes, Override, Trace, close
from interp.adopt.wrapping import probes
from interp.adopt.wrapping.attention import Layout, OneLevel, Pooled, TwoLevels, Weights
from interp.adopt.wrapping.attention_search import Search
from interp.adopt.wrapping.calling import OwnModule, word_and_letter_ids
from interp.adopt.wrapping.encoders import EncoderMemory
from interp.adopt.wrapping.foreign import ForeignModule
from interp.adopt.wrapping.outputs import operations_to_keep, read_logits
from interp.adopt.wrapping.placing import usual_positions
from interp.adopt.wrapping.swapping import Swap
from interp.adopt.wrapping.wiring import Wiring
from interp.data.example import Example
from interp.devices import full_precision
from interp.errors import InterpError
from interp.models.batch import Batch, Frame
from interp.models.network import BLANK, Levels, Network, Output

TOLERANCE = 1e-4  # See `Output.distance`.
REMEMBERED_LAYOUTS = 1_024
# The check calls the module on this many texts at most. A back end reads the attention from larger
# batches only, so that a module that mixes up its rows cannot be wrong in both in the same way.
SHARING = 16
_ONLY_RETURNED = "The module returns or computes its attention where it cannot be replaced."


class _Layouts(dict[bytes, Layout]):
    """By text. A copy of the network may get other weights, and so starts without them."""

    def __deepcopy__(self, memo: dict) -> _Layouts:
        return _Layouts()


class ModuleNetwork(Network):
    layers: dict[str, list[str]]
    """The names of each stage's parameters."""

    frozen: frozenset[str] = frozenset()
    """Parameters that the user does not train."""

    key_prefix: str = ""
    """Of the keys in the user's state_dict, where the module came inside a wrapper."""

    _overrides: Mapping[str, Override] = {}
    _memory: EncoderMemory | None = None

    def __init__(self, own: OwnModule, wiring: Wiring, table: Tensor | None = None) -> None:
        """`table` has the words' vectors, unless one tensor of the module holds them."""
        super().__init__()
        self.own, self.layers = own, {}
        self.register_buffer("table", table)
        self._wire(wiring)

    def _wire(self, wiring: Wiring) -> None:
        self.wiring, self._layouts = wiring, _Layouts()
        self._pooled: dict[bytes, Pooled] = {}  # By where the padding is; the words play no part.
        self.is_pooled, self.has_encoder = wiring.attention.is_pooled, bool(wiring.encoder)
        self.pad_to, self.pad_side = wiring.padding.length, wiring.padding.side
        self.reads_padding, self.least_tokens = wiring.padding.is_read, wiring.least_tokens
        self.one_logit = wiring.outputs.one_logit
        self.is_hierarchical = wiring.attention.has_two_levels
        self.attention_obstacle = None if wiring.attention.can_be_replaced else _ONLY_RETURNED

    def rewired(self, **changes: object) -> ModuleNetwork:
        other = copy.copy(self)
        other._wire(replace(self.wiring, **changes))  # type: ignore[arg-type]
        return other

    def through(self, overrides: Mapping[str, Override]) -> ModuleNetwork:
        """The same network with other code in the place of some of torch's functions."""
        other = copy.copy(self)
        other._overrides = overrides
        return other

    def remembering(self) -> ModuleNetwork:
        other = copy.copy(self)
        other._memory = EncoderMemory() if self.has_encoder else None
        return other

    def embed(self, values: Tensor) -> Tensor:
        """A word's vector is followed by those of its letters, if the module reads any."""
        ids, letters = word_and_letter_ids(values, self.wiring)
        if letters is None:
            return super().embed(values)
        table = self.own.tensor_named(self.wiring.letter_table or "")
        spelled = nn.functional.embedding(letters, table).flatten(-2)
        return torch.cat([super().embed(ids), spelled * (values != BLANK)[..., None]], -1)

    def extra_repr(self) -> str:
        return repr(self.wiring)

    @property
    def vectors(self) -> Tensor:
        table = self._buffers["table"]
        return self.own.tensor_named(self.wiring.tables[0].name or "") if table is None else table

    @property
    def device(self) -> torch.device:
        return self.vectors.device

    @property
    def architecture(self) -> str:
        if isinstance(self.own.module, ForeignModule):
            return self.own.module.architecture
        return f"the user's own {type(self.own.module).__name__}"

    @property
    def hidden_units(self) -> int:
        """An encoder counts as an RNN that keeps as many numbers for its backward pass."""
        name = self.wiring.encoder
        parts = self.own.module.get_submodule(name).modules() if name else ()
        outputs = sum(each.out_features for each in parts if isinstance(each, nn.Linear))
        return super().hidden_units + outputs // 4

    def stages(self) -> dict[str, list[str]]:
        return self.layers

    def trainable(self) -> list[nn.Parameter]:
        used = {name for names in self.layers.values() for name in names} - self.frozen
        return [parameter for name, parameter in self.named_parameters() if name in used]

    def own_weights(self) -> dict[str, Tensor]:
        if isinstance(self.own.module, ForeignModule):
            return self.own.module.own_weights()
        return dict(self.own.module.state_dict(prefix=self.key_prefix))

    def batch_key(self, text: Example) -> Hashable:
        shapes = tuple(each.shape for each in text.inputs)
        if text.groups is not None:  # The grid is padded to its fullest sentence.
            words = np.bincount(text.groups, minlength=1)
            return len(text), np.count_nonzero(words), words.max(), shapes
        return None if self.wiring.batches.mix_lengths or self.pad_to else len(text), shapes

    def trace(
        self,
        embedded: Tensor | None,
        frame: Frame,
        changes: Changes | None = None,
        first_row: int = 0,
    ) -> Trace:
        """One call. Without `embedded`, the module is only watched."""
        changes = changes or Changes()
        changes = replace(changes, overrides={**self._overrides, **changes.overrides})
        if self._memory is not None and embedded is not None and not embedded.requires_grad:
            changes = replace(changes, around_encoder=self._memory.around(embedded, frame))
        return self.own.call(self.wiring, frame, embedded, changes, first_row)

    def run(self, embedded: Tensor, frame: Frame, hold: bool = False) -> Tensor:
        outputs, logits = self.wiring.outputs, []
        size = 1 if hold else self.wiring.batches.most or len(embedded)
        for first, piece, own in self._pieces(embedded, frame, size):
            held = self.layout(self.trace(piece.detach(), own), own).sources if hold else []
            changes = Changes(
                replacements=dict.fromkeys(held, Tensor.detach), keep=operations_to_keep(outputs)
            )
            logits.append(read_logits(self.trace(piece, own, changes, first), outputs, len(piece)))
        return torch.cat(logits)

    @torch.no_grad()
    def logits(self, frame: Frame) -> Tensor:
        return self.run(self.embed(frame.values), frame)

    def attend(self, embedded: Tensor, frame: Frame) -> Output:
        # One row at a time: inside a module, the rows of a batch may be in any order.
        rows = [
            self._read(self.trace(piece, own, None, first), own, frame.values.shape[1])
            for first, piece, own in self._pieces(embedded, frame, 1)
        ]
        return Output(*map(torch.cat, zip(*rows, strict=True)))

    @torch.no_grad()
    def call_plainly(self, frame: Frame) -> Output:
        """The module's own result for one text, with nothing of ours in its place."""
        return self._read(self.own.call(self.wiring, frame), frame, frame.values.shape[1])

    @torch.no_grad()
    def call_plainly_together(self, frame: Frame) -> Output | None:
        """The same for several texts. It may be wrong, where their rows or tokens change places."""
        try:
            return self._read_together(None, frame)
        except InterpError:
            return None

    def _read_together(self, embedded: Tensor | None, frame: Frame) -> Output | None:
        usual, batches, (rows, time) = (
            self.wiring.attention,
            self.wiring.batches,
            frame.present.shape,
        )
        is_regular = usual.is_all_used and (usual.is_in_order or usual.is_pooled)
        if batches.most or rows < batches.least or not is_regular:
            return None
        pooled = [
            self._pooling(frame.rows(slice(at, at + 1))) for at in range(rows) if self.is_pooled
        ]
        slots = max((each.slots for each in pooled), default=time)
        trace = self.trace(embedded, frame)
        logits = read_logits(trace, self.wiring.outputs, rows).clone()
        parts = [Weights(source, axis).read(trace) for source, axis in usual.axes.items()]
        if not logits.isfinite().all() or any(p.shape[1] != slots or len(p) % rows for p in parts):
            return None
        hops = torch.cat([part.reshape(rows, -1, slots) for part in parts], 1)
        if pooled:
            hops = torch.stack([each.spread(own) for each, own in zip(pooled, hops, strict=True)])
        return Output(logits, self._channels(hops))

    @torch.no_grad()
    def rounding(self, frame: Frame) -> float:
        """How far rounding can move a text's result. An RNN amplifies it near a tipping point."""
        embedded = self.embed(frame.values)
        factors = 1, 1, 1 + 2**-21, 1 - 2**-20
        own, again, *nudged = (self.attend(embedded * by, frame) for by in factors)
        is_random = again.distance(own) > TOLERANCE
        return 0 if is_random else 10 * max(each.distance(own) for each in nudged)

    def _read(self, trace: Trace, frame: Frame, time: int) -> Output:
        logits = read_logits(trace, self.wiring.outputs, 1).clone()  # It may be a kernel's buffer.
        if not logits.isfinite().all():
            raise InterpError(
                "The model's output on this input is NaN or infinite. Check its weights."
            )
        hops = self.layout(trace, frame).read(trace)
        return Output(
            logits, self._channels(nn.functional.pad(hops, (0, time - hops.shape[1]))[None])
        )

    def _channels(self, hops: Tensor) -> Tensor:
        return hops if self.wiring.attention.is_per_class else hops.mean(1, keepdim=True)

    def layout(self, trace: Trace, frame: Frame) -> Layout:
        """Of the text in `frame`, of which `trace` is a call. It is searched for unless obvious."""
        usual = self.wiring.attention
        if usual.is_pooled:
            return self._pooling(frame)
        if usual.is_all_used:
            weights = [Weights(source, axis) for source, axis in usual.axes.items()]
            positions = [usual_positions(trace, usual, each) for each in weights]
            parts = [
                (each, at) for each, at in zip(weights, positions, strict=True) if at is not None
            ]
            if len(parts) == len(weights):
                return OneLevel(tuple(parts), frame.values.shape[1])
        given = [
            frame.values,
            frame.present,
            *frame.inputs,
            *([] if frame.groups is None else [frame.groups]),
        ]
        key = b"|".join(each.cpu().numpy().tobytes() for each in given)
        if (found := self._layouts.get(key)) is None:
            found = Search(self.own, self.wiring, frame, self.embed(frame.values)).find()
            if len(self._layouts) < REMEMBERED_LAYOUTS:
                self._layouts[key] = found
        return found

    def _pooling(self, frame: Frame) -> Pooled:
        """Of a single row."""
        key = frame.present.cpu().numpy().tobytes()
        if key not in self._pooled:
            found = Search(self.own, self.wiring, frame, self.embed(frame.values)).find()
            if not isinstance(found, Pooled):
                raise InterpError("On this input the module's attention has another form.")
            self._pooled[key] = found
        return self._pooled[key]

    def slots(self, batch: Batch) -> NDArray[np.int64]:
        frame = batch.frame(self.device)
        rows = (frame.rows(slice(at, at + 1)) for at in range(len(batch.values)))
        return np.stack([self._pooling(row).slot_of.numpy() for row in rows])

    def attend_together(self, embedded: Tensor, frame: Frame) -> Output:
        """Cuts the batch's attention into rows, if that agrees with two rows that run alone."""
        if len(embedded) > 3 and (together := self._read_together(embedded, frame)):
            chosen = torch.tensor([0, len(embedded) - 1], device=embedded.device)
            with torch.no_grad():
                expected = self.attend(embedded[chosen], frame.rows(chosen)).attention
            if close(together.attention[chosen], expected):
                return together
        return self.attend(embedded, frame)

    def fix_states(self, frame: Frame) -> Swap:
        return Swap(self.remembering(), frame)

    def fix_states_together(self, frame: Frame) -> Swap | None:
        usual, time = self.wiring.attention, frame.present.shape[1]
        if len(usual.axes) != 1 or usual.is_per_class or self.wiring.batches.least > 1:
            return None
        with torch.no_grad(), full_precision(self.device):
            together, alone = self._read_together(None, frame), self(frame)
        # Rows that look alike would not show that the module has changed their places.
        if not together or together.distance(alone) > TOLERANCE or _has_twins(alone.attention):
            return None
        ((source, axis),) = usual.axes.items()
        time = self._pooling(frame.rows(slice(1))).slots if usual.is_pooled else time
        layout = OneLevel(((Weights(source, axis), torch.arange(time)),), time)
        return Swap(self.remembering(), frame, layout)

    def trial_examples(self) -> list[Example]:
        return [probes.text(self.wiring, probes.lengths(self.wiring)[2])]

    def for_tuning(self) -> ModuleNetwork:
        """The padding that it is tuned with is no longer in doubt."""
        padding = replace(self.wiring.padding, is_assumed=False, is_side_assumed=False)
        return self.rewired(padding=padding)

    def levels(self, frame: Frame) -> Levels:
        trace = self.trace(self.embed(frame.values), frame)
        layout = self.layout(trace, frame)
        if isinstance(layout, TwoLevels):
            sentence, word_weights, sentence_weights = layout.levels(trace)
        else:  # One sentence, or sentences of one word: the other level has nothing to weigh.
            sentence, word_weights = torch.zeros_like(frame.values[0]), layout.read(trace)[0]
            sentence_weights = torch.ones_like(word_weights)
            if frame.groups is not None and frame.groups.any():
                word_weights, sentence_weights = sentence_weights, word_weights
        sentence = sentence if frame.groups is None else frame.groups[0]
        return Levels(
            *(each.detach().cpu().numpy() for each in (sentence, word_weights, sentence_weights))
        )

    def _pieces(
        self, embedded: Tensor, frame: Frame, size: int
    ) -> Iterator[tuple[int, Tensor, Frame]]:
        """Each with its first row's number, and without padding that only other pieces needed."""
        if size >= len(embedded) and (self.pad_to or frame.present[:, -1].any()):
            yield 0, embedded, frame
            return
        for first in range(0, len(embedded), size):
            own = frame.rows(slice(first, first + size))
            time = self.pad_to or int(own.present.sum(1).max())
            own = own._replace(values=own.values[:, :time], present=own.present[:, :time])
            yield first, embedded[first : first + size, :time], own


def _has_twins(attention: Tensor) -> bool:
    rows = attention.flatten(1).cpu()
    return bool(nn.functional.pdist(rows, p=1).min() <= 2 * TOLERANCE)
