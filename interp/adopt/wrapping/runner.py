"""Calls a user's module on a batch, whatever shape and size of batch it wants."""

from collections.abc import Container
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from interp.adopt.wrapping.arguments import Convention, Given
from interp.adopt.wrapping.lookup import Lookup, Substitution, stand_ins
from interp.adopt.wrapping.placement import fresh
from interp.adopt.wrapping.tracing import UNCHANGED, Changes, Finished, Trace
from interp.models.network import Frame


class Host(nn.Module):
    """The user's module and, if it has no embedding, the vectors that it is fed."""

    def __init__(self, module: nn.Module, vectors: Tensor | None) -> None:
        super().__init__()
        self.module = module
        self.fed_vectors = None if vectors is None else nn.Parameter(vectors, requires_grad=False)


class Rows(NamedTuple):
    """The sizes of batch that a module takes. A smaller one is filled up with copies of a row."""

    least: int = 1
    most: int | None = None
    stored_in: str | None = None  # An attribute that must hold the size, such as "batch_size".


ANY_ROWS = Rows()


class Table(NamedTuple):
    name: str | None  # Of the host's parameter or buffer; None if the module computes it.
    width: int


@dataclass(frozen=True)
class Runner:
    convention: Convention
    pad: int | None
    rows: Rows = ANY_ROWS
    tables: tuple[Table, ...] = ()
    least_grid: tuple[int, int] = (1, 1)  # The sentences and words that a document is padded to.
    through_detach: bool = False  # Whether gradients must pass where the module cuts them.

    def watch(self, host: Host, frame: Frame) -> Trace:
        """The module as it is, on real ids."""
        frame = frame.rows(self._filled(frame))
        lookup = Lookup(frame.ids.device)
        return self._run(host, frame.ids, frame, Trace(lookup, None, UNCHANGED, False))

    def trace(
        self,
        host: Host,
        embedded: Tensor,
        frame: Frame,
        keep: Container[str] | None = None,
        changes: Changes = UNCHANGED,
        is_coded: bool = False,
    ) -> Trace:
        """The module on vectors of our choosing."""
        tables = [
            (tensor_named(host, name) if name else None, width) for name, width in self.tables
        ]
        lookup = Substitution(tables, embedded, frame, self.pad, is_coded)
        rows = self._filled(frame)
        trace = Trace(lookup, keep, changes, self.through_detach)
        return self._run(host, stand_ins(frame)[rows], frame.rows(rows), trace)

    def _filled(self, frame: Frame) -> Tensor | slice:
        count = len(frame.ids)
        if count >= self.rows.least:
            return slice(None)
        return torch.arange(self.rows.least, device=frame.ids.device).clamp(max=count - 1)

    def _run(self, host: Host, ids: Tensor, frame: Frame, trace: Trace) -> Trace:
        present, module = frame.present, fresh(host.module)
        if self.convention.takes_sentences:
            ids, present = self._as_grid(ids, frame)
        if self.rows.stored_in:
            for part in module.modules():
                if type(getattr(part, self.rows.stored_in, None)) is int:
                    setattr(part, self.rows.stored_in, len(ids))
        with trace, suppress(Finished):
            table = host.fed_vectors
            words = ids if table is None else nn.functional.embedding(ids, table)
            trace.output = self.convention(module, Given(words, present, frame.inputs))
        return trace

    def _as_grid(self, ids: Tensor, frame: Frame) -> tuple[Tensor, Tensor]:
        assert frame.groups is not None
        words = word_numbers(frame.groups)
        largest = (int(frame.groups.max()) + 1, int(words.max()) + 1)
        shape = (len(ids), *map(max, largest, self.least_grid))
        cells = torch.arange(len(ids), device=ids.device)[:, None], frame.groups, words
        grid, present = ids.new_full(shape, self.pad or 0), frame.present.new_zeros(shape)
        grid[cells], present[cells] = ids, frame.present
        return grid, present


def word_numbers(groups: Tensor) -> Tensor:
    """Each token's place in its sentence, from the sentence numbers [rows, time]."""
    groups = groups.contiguous()
    return torch.arange(groups.shape[1], device=groups.device) - torch.searchsorted(groups, groups)


def tensor_named(host: Host, name: str) -> Any:
    owner, _, attribute = name.rpartition(".")
    return getattr(host.get_submodule(owner), attribute)
