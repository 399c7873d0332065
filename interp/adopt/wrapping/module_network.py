"""A user's module behind the interface that the engine uses."""

import copy
from collections.abc import Hashable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from interp.adopt.wrapping.attention_maps import AttentionMap, TwoLevels
from interp.adopt.wrapping.logits import LogitReadout
from interp.adopt.wrapping.runner import Host, Runner, tensor_named
from interp.adopt.wrapping.tracing import UNCHANGED, Changes, RowOfTrace, Trace, kind_of
from interp.data.example import Example
from interp.devices import is_out_of_memory
from interp.errors import InterpError, first_line
from interp.models.network import Frame, Levels, Network, Output


class ModuleNetwork(Network):
    """Probing sets the attributes that say what the module can do."""

    mixes_lengths: bool = False
    """Whether padding changes nothing, so that texts of different lengths may share a batch."""

    attention_per_class: bool = False
    padding_is_unknown: bool = False  # It matters, and nothing says how long it was in training.
    _usual: Changes = UNCHANGED
    _is_coded: bool = False
    layers: dict[str, list[str]]
    probe: Example  # A made-up text that it can read.
    calls_plain_rnns: bool = False  # Whether it calls torch's LSTM or GRU.

    def __init__(
        self,
        host: Host,
        runner: Runner,
        logits: LogitReadout,
        attention: AttentionMap,
        table: Tensor,
    ) -> None:
        """`table` has the words' vectors. It is used unless one tensor of the module holds them."""
        super().__init__()
        self.host, self.runner = host, runner
        self.read_logits, self.attention = logits, attention
        self.one_logit, self.is_hierarchical = logits.outputs == 1, isinstance(attention, TwoLevels)
        self._table_name = runner.tables[0].name if len(runner.tables) == 1 else None
        self.register_buffer("table", None if self._table_name else table)
        sources = [logits.source, *attention.sources]
        self._kinds = {kind_of(source) for source in sources if isinstance(source, str)}
        self.layers = {}

    def extra_repr(self) -> str:
        sources = [self.read_logits.source, *self.attention.sources]
        names = [source if isinstance(source, str) else "function" for source in sources]
        return f"{names}, {self.pad_to}, {self.pad_side}, {self.runner.least_grid}"

    @property
    def vectors(self) -> Tensor:
        return (
            tensor_named(self.host, self._table_name)
            if self._table_name
            else self.get_buffer("table")
        )

    @property
    def architecture(self) -> str:
        return f"the user's own {type(self.host.module).__name__}"

    def stages(self) -> dict[str, list[str]]:
        return self.layers

    def batch_key(self, text: Example) -> Hashable:
        shapes = tuple(each.shape for each in text.inputs)
        if text.groups is not None:  # The grid is padded to its fullest sentence.
            words = np.bincount(text.groups, minlength=1)
            return len(text), np.count_nonzero(words), words.max(), shapes
        return None if self.mixes_lengths or self.pad_to else len(text), shapes

    def through(self, changes: Changes, is_coded: bool = False) -> "ModuleNetwork":
        """The same network with other code in the place of some of torch's; see `Substitution`."""
        other = copy.copy(self)
        other._usual, other._is_coded = changes, is_coded
        return other

    def trace(self, embedded: Tensor, frame: Frame, changes: Changes = UNCHANGED) -> Trace:
        if self._usual is not UNCHANGED:
            changes = replace(self._usual, replace=changes.replace)
        with _failures_named(frame):
            return self.runner.trace(
                self.host, embedded, frame, self._kinds, changes, self._is_coded
            )

    def run(self, embedded: Tensor, frame: Frame, hold: bool = False) -> Tensor:
        size = 1 if hold else self.runner.rows.most or len(embedded)
        logits = []
        for piece, own in self._pieces(embedded, frame, size):
            held = self.attention.names(self.trace(piece.detach(), own)) if hold else []
            trace = self.trace(piece, own, Changes(dict.fromkeys(held, Tensor.detach)))
            logits.append(self.read_logits(trace, len(piece)))
        return torch.cat(logits)

    def attend(self, embedded: Tensor, frame: Frame) -> Output:
        logits, attention = [], []
        # One row at a time: inside a module, the rows of a batch may be in any order.
        for piece, own in self._pieces(embedded, frame, 1):
            trace = self.trace(piece, own)
            attention.append(self._channels(trace, own, frame.ids.shape[1]))
            logits.append(self.read_logits(trace, 1).clone())
        return Output(torch.cat(logits), torch.stack(attention))

    def _channels(self, trace: Trace, row: Frame, time: int) -> Tensor:
        with _failures_named(row):
            hops = self.attention.read(trace, row).to(row.ids.device)
        if not self.is_hierarchical and ((hops.sum(1) - 1).abs() > 1e-3).any():
            raise InterpError("The module's attention does not sum to one on this text.")
        channels = hops if self.attention_per_class else hops.mean(0, keepdim=True)
        return torch.nn.functional.pad(channels, (0, time - hops.shape[1]))

    def attend_together(self, embedded: Tensor, frame: Frame) -> Output:
        """Cuts the batch's tensors into rows, if that agrees with two rows run alone."""
        count, time = frame.ids.shape
        if count < max(4, self.runner.rows.least) or self.runner.rows.most:
            return self.attend(embedded, frame)
        chosen = torch.tensor([0, count // 2], device=embedded.device)
        with torch.no_grad():
            alone = self.trace(embedded[:1], frame.rows(slice(1)))
            expected = self.attend(embedded[chosen], frame.rows(chosen)).attention
        whole = self.trace(embedded, frame)
        with suppress(InterpError, RuntimeError, LookupError):
            rows = [
                self._channels(RowOfTrace(whole, alone, row), frame.rows(slice(row, row + 1)), time)
                for row in range(count)
            ]
            if torch.allclose((attention := torch.stack(rows))[chosen], expected, atol=1e-5):
                return Output(self.read_logits(whole, count), attention)
        return self.attend(embedded, frame)

    def own_weights(self) -> dict[str, Tensor]:
        return dict(self.host.module.state_dict())

    def levels(self, frame: Frame) -> Levels:
        assert isinstance(self.attention, TwoLevels)
        words, sentences = self.attention.parts(self.trace(self.embed(frame.ids), frame))
        cells = self.attention.cells(frame, words.shape[1])
        return Levels(
            *(each.cpu().numpy() for each in (cells[0], words[cells], sentences[cells[0]]))
        )

    def _pieces(self, embedded: Tensor, frame: Frame, size: int) -> Iterator[tuple[Tensor, Frame]]:
        """Each without the padding that only longer rows of other pieces needed."""
        if size >= len(embedded):
            yield embedded, frame
            return
        for start in range(0, len(embedded), size):
            rows = slice(start, start + size)
            own = frame.rows(rows)
            time = self.pad_to or int(own.present.sum(1).max())
            yield (
                embedded[rows, :time],
                own._replace(ids=own.ids[:, :time], present=own.present[:, :time]),
            )


@contextmanager
def _failures_named(frame: Frame) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if isinstance(error, InterpError) or is_out_of_memory(error):
            raise
        raise InterpError(
            f"The module failed on a text of {int(frame.present[0].sum())} tokens "
            f"({first_line(error)}). If it has a longest length, pass `max_tokens=`."
        ) from error
