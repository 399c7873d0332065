"""Calls a user's module on a batch, as its wiring says."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from interp.adopt.tracing.lookup import Lookup, NoLookup
from interp.adopt.tracing.trace import Changes, Stopped, Trace
from interp.adopt.wrapping.wiring import Wiring
from interp.devices import is_out_of_memory
from interp.errors import InterpError, first_line
from interp.models.batch import Frame
from interp.models.network import BLANK


class ModuleFailed(InterpError):
    """The user's own code raised the exception that is this one's cause."""


class OwnModule(nn.Module):
    """A copy of the user's module and, if it has no embedding, the vectors that it is fed."""

    def __init__(self, module: nn.Module, vectors: Tensor | None) -> None:
        super().__init__()
        self.module = module
        self.vectors = None if vectors is None else nn.Parameter(vectors, requires_grad=False)

    def tensor_named(self, name: str) -> Tensor:
        owner, _, attribute = name.rpartition(".")
        return getattr(self.get_submodule(owner), attribute)

    @contextmanager
    def gradients_by_parameters(self, wanted: bool) -> Iterator[None]:
        floats = [each for each in self.parameters() if each.is_floating_point()]
        changed = [each.requires_grad_(wanted) for each in floats if each.requires_grad != wanted]
        try:
            yield
        finally:
            for each in changed:
                each.requires_grad_(not wanted)

    def call(
        self,
        wiring: Wiring,
        frame: Frame,
        embedded: Tensor | None = None,
        changes: Changes | None = None,
        first_row: int = 0,
    ) -> Trace:
        """The module gets the real ids. With `embedded`, those are the vectors that it finds."""
        ids = frame.values
        if embedded is not None and not wiring.signal:
            ids = _ids_for_fillers(frame, wiring)
        ids, letters = word_and_letter_ids(ids, wiring)
        lookup = self._lookup(wiring, frame._replace(values=ids), embedded)
        trace = Trace(lookup, changes or Changes(), first_row)
        module = _fresh(self.module, self._encoder(wiring), trace)
        if attribute := wiring.batches.size_attribute:
            shared = set(self.module.modules())  # An encoder's parts are not copied for the call.
            for part in module.modules():
                if part not in shared and type(getattr(part, attribute, None)) is int:
                    vars(part)[attribute] = max(len(frame.values), wiring.batches.least)
        given, inputs = lookup.watch(frame.inputs)
        if letters is not None:
            inputs += (lookup.watch_letters(letters),)
        if wiring.signal:  # A copy, since the module may scale it in place.
            given = (frame.values if embedded is None else embedded).clone()
        try:
            with torch.set_grad_enabled(torch.is_grad_enabled()), trace, suppress(Stopped):
                trace.output = self._forward(
                    module, wiring, frame._replace(values=given, inputs=inputs)
                )
        except Exception as error:
            if error is trace.own_fault or is_out_of_memory(error):
                raise
            what = wiring.nouns.fill(
                f"a {{example}} of {int(frame.present[0].sum())} {{positions}}"
            )
            cure = "" if wiring.signal else " If it has a longest length, pass `max_tokens=`."
            raise ModuleFailed(
                f"The module failed on {what} ({first_line(error)}).{cure}"
            ) from error
        return trace

    def _lookup(self, wiring: Wiring, frame: Frame, embedded: Tensor | None) -> Lookup:
        if wiring.signal:
            return NoLookup(frame.present.long(), wiring.vocabulary, embedded)
        tables = [
            (self.tensor_named(each.name) if each.name else None, each.width)
            for each in wiring.tables
        ]
        return Lookup(frame.values, wiring.vocabulary, embedded, tables)

    def _encoder(self, wiring: Wiring) -> nn.Module | None:
        return self.module.get_submodule(wiring.encoder) if wiring.encoder else None

    def _forward(self, module: nn.Module, wiring: Wiring, frame: Frame) -> Any:
        count, template = len(frame.values), wiring.template
        if count < wiring.batches.least:
            rows = torch.arange(wiring.batches.least, device=frame.values.device)
            frame = frame.rows(rows.clamp(max=count - 1))
        words, present = _as_grid(frame, wiring) if template.takes_sentences else frame[:2]
        if self.vectors is not None:
            words = nn.functional.embedding(words, self.vectors)
        args, kwargs = template.filled(lambda each: each.value(words, present, frame.inputs))
        return template.call(module, *args, **kwargs) if template.call else module(*args, **kwargs)


def word_and_letter_ids(codes: Tensor, wiring: Wiring) -> tuple[Tensor, Tensor | None]:
    if wiring.letters is None:
        return codes, None
    given = codes.cpu().numpy()
    both = wiring.letters.word_ids(given), wiring.letters.letter_ids(given)
    words, letters = (torch.from_numpy(each).to(codes.device) for each in both)
    return words, letters


def _ids_for_fillers(frame: Frame, wiring: Wiring) -> Tensor:
    """A text that deletions left empty is a vector without a word, which must not be masked."""
    vocabulary, ids = wiring.vocabulary, frame.values
    has_words = (
        frame.present & (ids != (BLANK if vocabulary.pad is None else vocabulary.pad))
    ).any(1)
    is_filler = (ids == BLANK) | (frame.present & ~has_words[:, None])
    any_word = int(vocabulary.pad == 0) if vocabulary.unknown is None else vocabulary.unknown
    return ids.masked_fill(is_filler, any_word)


def _as_grid(frame: Frame, wiring: Wiring) -> tuple[Tensor, Tensor]:
    """Ids and where they are present, as [batch, sentences, words]."""
    assert frame.groups is not None
    sentences, device = frame.groups.contiguous(), frame.values.device
    words = torch.arange(sentences.shape[1], device=device) - torch.searchsorted(
        sentences, sentences
    )
    needed = int(sentences.max()) + 1, int(words.max()) + 1
    shape = (len(sentences), *map(max, needed, wiring.padding.grid, strict=True))
    cells = torch.arange(len(sentences), device=device)[:, None], sentences, words
    ids, present = (
        frame.values.new_full(shape, wiring.vocabulary.pad or 0),
        frame.present.new_zeros(shape),
    )
    ids[cells], present[cells] = frame.values, frame.present
    return ids, present


def _fresh(module: nn.Module, encoder: nn.Module | None, trace: Trace) -> nn.Module:
    """A copy that shares every tensor. What a call stores on it reaches no other call or thread.

    Parts under torch.compile run as they are written, where a trace can see them.
    """
    module = module._modules.get("_orig_mod") or module
    clone = object.__new__(type(module))
    state = vars(module).items()
    vars(clone).update(
        {key: each.copy() if type(each) in (list, dict) else each for key, each in state}
    )
    if module is encoder:
        vars(clone)["forward"] = partial(trace.as_one_step, module.forward)
        return clone
    parts = module._modules.items()
    vars(clone)["_modules"] = {
        name: None if part is None else _fresh(part, encoder, trace) for name, part in parts
    }
    return clone
