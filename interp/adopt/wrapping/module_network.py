"""A user's module behind the interface that the engine uses."""

import copy
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from interp.adopt.tracing.trace import Changes, Override, Trace, close
from interp.adopt.wrapping import probes
from interp.adopt.wrapping.attention import Layout, OneLevel, TwoLevels, Weights
from interp.adopt.wrapping.attention_search import Search, usual_positions
from interp.adopt.wrapping.calling import OwnModule
from interp.adopt.wrapping.outputs import operations_to_keep, read_logits
from interp.adopt.wrapping.swapping import Swap
from interp.adopt.wrapping.wiring import Wiring
from interp.data.example import Example
from interp.devices import full_precision
from interp.errors import InterpError
from interp.models.batch import Frame
from interp.models.network import Levels, Network, Output

TOLERANCE = 1e-4  # See `Output.distance`.
REMEMBERED_LAYOUTS = 1_024
_ONLY_RETURNED = "The module returns or computes its attention where it cannot be replaced."


class _Layouts(dict[bytes, Layout]):
    """By text. A copy of the network may get other weights, and so starts without them."""

    def __deepcopy__(self, memo: dict) -> "_Layouts":
        return _Layouts()


class ModuleNetwork(Network):
    layers: dict[str, list[str]]
    """The names of each stage's parameters."""

    frozen: frozenset[str] = frozenset()
    """Parameters that the user does not train."""

    key_prefix: str = ""
    """Of the keys in the user's state_dict, where the module came inside a wrapper."""

    _overrides: Mapping[str, Override] = {}

    def __init__(self, own: OwnModule, wiring: Wiring, table: Tensor | None = None) -> None:
        """`table` has the words' vectors, unless one tensor of the module holds them."""
        super().__init__()
        self.own, self.layers = own, {}
        self.register_buffer("table", table)
        self._wire(wiring)

    def _wire(self, wiring: Wiring) -> None:
        self.wiring, self._layouts = wiring, _Layouts()
        self.pad_to, self.pad_side = wiring.padding.length, wiring.padding.side
        self.reads_padding, self.least_tokens = wiring.padding.is_read, wiring.least_tokens
        self.one_logit = wiring.outputs.one_logit
        self.is_hierarchical = wiring.attention.has_two_levels
        self.attention_obstacle = None if wiring.attention.can_be_replaced else _ONLY_RETURNED

    def rewired(self, **changes: object) -> "ModuleNetwork":
        other = copy.copy(self)
        other._wire(replace(self.wiring, **changes))  # type: ignore[arg-type]
        return other

    def through(self, overrides: Mapping[str, Override]) -> "ModuleNetwork":
        """The same network with other code in the place of some of torch's functions."""
        other = copy.copy(self)
        other._overrides = overrides
        return other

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
        return f"the user's own {type(self.own.module).__name__}"

    def stages(self) -> dict[str, list[str]]:
        return self.layers

    def trainable(self) -> list[nn.Parameter]:
        used = {name for names in self.layers.values() for name in names} - self.frozen
        return [parameter for name, parameter in self.named_parameters() if name in used]

    def own_weights(self) -> dict[str, Tensor]:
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
        if batches.most or rows < batches.least or not (usual.is_in_order and usual.is_all_used):
            return None
        trace = self.trace(embedded, frame)
        logits = read_logits(trace, self.wiring.outputs, rows)
        parts = [Weights(source, axis).read(trace) for source, axis in usual.axes.items()]
        if not logits.isfinite().all() or any(p.shape[1] != time or len(p) % rows for p in parts):
            return None
        return Output(
            logits, self._channels(torch.cat([p.reshape(rows, -1, time) for p in parts], 1))
        )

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
        return Swap(self, frame)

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
        return Swap(self, frame, OneLevel(((Weights(source, axis), torch.arange(time)),), time))

    def trial_examples(self) -> list[Example]:
        return [probes.text(self.wiring, probes.lengths(self.wiring)[2])]

    def for_tuning(self) -> "ModuleNetwork":
        """The padding that it is tuned with is no longer in doubt."""
        return self.rewired(padding=replace(self.wiring.padding, is_assumed=False))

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
