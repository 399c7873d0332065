"""Where a module keeps its attention: how to read it from a trace of one text, and to replace it.

Whatever their shapes inside the module, weights are [hops, time] here, over the frame's positions.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor, nn

from interp.adopt.wrapping.runner import word_numbers
from interp.adopt.wrapping.tracing import Source, Trace, kind_of
from interp.errors import InterpError
from interp.models.network import Frame

Replacements = dict[str, Callable[[Tensor], Tensor]]


class AttentionMap(Protocol):
    @property
    def sources(self) -> Iterable[Source]:
        """Names that say which kinds of call to keep."""

    def names(self, trace: Trace) -> list[str]:
        """Of the calls that make it, counted from the start."""

    def read(self, trace: Trace, frame: Frame) -> Tensor: ...

    def replacements(self, trace: Trace, frame: Frame, weights: Tensor) -> Replacements:
        """What puts `weights` in the place of those that `trace` has."""


def lines_of(tensor: Tensor, axis: int) -> Tensor:
    """[lines, size of the axis]"""
    return tensor.movedim(axis, -1).reshape(-1, tensor.shape[axis])


def _putting(lines: Tensor, axis: int) -> Callable[[Tensor], Tensor]:
    """Undoes `lines_of`, and keeps the layout in memory, on which a later view() may rely."""

    def put(original: Tensor) -> Tensor:
        values = (
            lines.to(original.dtype).reshape(original.movedim(axis, -1).shape).movedim(-1, axis)
        )
        return values.contiguous() if original.is_contiguous() else values

    return put


@dataclass(frozen=True)
class OverTokens:
    """One tensor with an axis over the tokens. Its lines along that axis may repeat each other.

    `hops` gives each line's hop. Where each token attends, `query_axis` is that of the attending
    tokens, and it stands for as many hops again.
    """

    source: Source
    axis: int
    hops: tuple[int, ...]
    query_axis: int | None = None

    @property
    def sources(self) -> Iterable[Source]:
        return [self.source]

    def names(self, trace: Trace) -> list[str]:
        return [trace.from_the_start(str(self.source))]

    def grid(self, tensor: Tensor) -> Tensor:
        """[lines, queries, time]"""
        if self.query_axis is None:
            return lines_of(tensor, self.axis)[:, None]
        tensor = tensor.movedim((self.query_axis, self.axis), (-2, -1))
        return tensor.reshape(-1, *tensor.shape[-2:])

    def read(self, trace: Trace, frame: Frame) -> Tensor:
        tensor, time, tokens = trace[self.source], frame.present.shape[1], int(frame.present.sum())
        firsts = [self.hops.index(hop) for hop in range(max(self.hops) + 1)]
        if tensor.numel() == len(
            self.hops
        ):  # A single token, whose axis a squeeze() may have taken.
            return frame.present.to(tensor.dtype).expand(len(firsts), -1)
        grid = self.grid(tensor)[firsts]
        if grid.shape[2] not in (time, tokens):  # Unpacking leaves the trailing padding out.
            raise InterpError(
                f"The module's attention covers {grid.shape[2]} of a text's {tokens} tokens. "
                "If it cuts texts short, pass `max_tokens=`."
            )
        if self.query_axis is not None:
            grid = grid[:, frame.present[0, : grid.shape[1]].to(grid.device)]
        return nn.functional.pad(grid.flatten(0, 1), (0, time - grid.shape[2]))

    def replacements(self, trace: Trace, frame: Frame, weights: Tensor) -> Replacements:
        tensor, (name,) = trace[self.source], self.names(trace)
        if tensor.numel() == len(self.hops):
            return {name: lambda original: original + 0 * weights.sum().to(original.dtype)}
        grid = self.grid(tensor).detach()
        new = weights[:, : grid.shape[2]].unflatten(0, (max(self.hops) + 1, -1))[[*self.hops]]
        if self.query_axis is None:
            return {name: _putting(new, self.axis)}
        asks = frame.present[0, : grid.shape[1]]
        new = torch.where(asks[:, None], new[:, (asks.cumsum(0) - 1).clamp(min=0)], grid)
        axes = (self.query_axis, self.axis)
        whole = new.to(tensor.dtype).reshape(tensor.movedim(axes, (-2, -1)).shape)
        return {name: lambda _: whole.movedim((-2, -1), axes).contiguous()}


@dataclass(frozen=True)
class Several:
    """Attentions side by side, which count as hops of one."""

    parts: tuple[OverTokens, ...]

    @property
    def sources(self) -> Iterable[Source]:
        return [part.source for part in self.parts]

    def names(self, trace: Trace) -> list[str]:
        return [name for part in self.parts for name in part.names(trace)]

    def read(self, trace: Trace, frame: Frame) -> Tensor:
        return torch.cat([part.read(trace, frame) for part in self.parts])

    def replacements(self, trace: Trace, frame: Frame, weights: Tensor) -> Replacements:
        shares = weights.split([len(part.read(trace, frame)) for part in self.parts])
        found: Replacements = {}
        for part, share in zip(self.parts, shares, strict=True):
            found |= part.replacements(trace, frame, share)
        return found


@dataclass(frozen=True)
class TwoLevels:
    """Word attention in each sentence, then sentence attention. A token gets their product.

    The words' weights are in the call `words`, or with a `stride`, in a call a sentence from it on.
    """

    words: str
    stride: int
    word_axis: int
    rows_first: bool  # Whether the lines go through one row's sentences before the next row's.
    sentences: str
    sentence_axis: int

    @property
    def sources(self) -> Iterable[Source]:
        return [self.words, self.sentences]

    def _sentence_weights(self, trace: Trace) -> Tensor:
        tensor = trace[self.sentences]
        has_axis = tensor.dim() > self.sentence_axis and not (tensor == 1).all()
        return lines_of(tensor, self.sentence_axis)[0] if has_axis else tensor.flatten()[:1]

    def _word_names(self, trace: Trace) -> list[str]:
        if not self.stride:
            return [trace.from_the_start(self.words)]
        first, count = int(self.words.partition("#")[2]), len(self._sentence_weights(trace))
        return [f"{kind_of(self.words)}#{first + self.stride * at}" for at in range(count)]

    def names(self, trace: Trace) -> list[str]:
        return [*self._word_names(trace), trace.from_the_start(self.sentences)]

    def _word_lines(self, tensor: Tensor) -> Tensor:
        has_axis = tensor.dim() > self.word_axis and not (tensor == 1).all()
        return lines_of(tensor, self.word_axis) if has_axis else tensor.reshape(-1, 1)

    def parts(self, trace: Trace) -> tuple[Tensor, Tensor]:
        """The weights of the words [sentences, words] and of the sentences [sentences]."""
        sentences = self._sentence_weights(trace)
        lines = [self._word_lines(trace[name]) for name in self._word_names(trace)]
        if self.stride:
            return nn.utils.rnn.pad_sequence([each[0] for each in lines], True), sentences
        step = 1 if self.rows_first else len(lines[0]) // len(sentences)
        return lines[0][::step][: len(sentences)], sentences

    def cells(self, frame: Frame, width: int) -> tuple[Tensor, Tensor]:
        """Each position's sentence and word. A module that takes plain ids cuts them evenly."""
        if frame.groups is not None:
            return frame.groups[0], word_numbers(frame.groups)[0]
        positions = torch.arange(frame.ids.shape[1], device=frame.ids.device)
        return positions // width, positions % width

    def read(self, trace: Trace, frame: Frame) -> Tensor:
        words, sentences = self.parts(trace)
        return (words * sentences[:, None])[self.cells(frame, words.shape[1])][None]

    def replacements(self, trace: Trace, frame: Frame, weights: Tensor) -> Replacements:
        """Padding keeps its share of each sentence, and empty sentences keep their weights."""
        words, sentences = (part.detach().to(weights.dtype) for part in self.parts(trace))
        time = torch.arange(weights.shape[1], device=words.device)
        source = torch.full_like(words, -1, dtype=torch.long)
        source[self.cells(frame, words.shape[1])] = time
        is_own = source >= 0
        wanted = (weights[0, source] + 1e-300) * is_own
        in_sentence = wanted.sum(1)
        own_share, has_words = (words * is_own).sum(1).clamp(min=1e-300), is_own.any(1)
        new_words = torch.where(
            is_own, wanted * (own_share / (in_sentence + 1e-300))[:, None], words
        )
        scaled = in_sentence / own_share
        new_sentences = torch.where(
            has_words, scaled * sentences[has_words].sum() / scaled.sum(), sentences
        )
        *word_names, sentence_name = self.names(trace)
        found = {
            sentence_name: self._for_each_row(
                trace[sentence_name], new_sentences[None], self.sentence_axis
            )
        }
        pieces = new_words[:, None] if self.stride else new_words[None]
        for name, piece in zip(word_names, pieces, strict=True):
            width = self._word_lines(trace[name]).shape[1]
            found[name] = self._for_each_row(trace[name], piece[:, :width], self.word_axis)
        return found

    def _for_each_row(
        self, original: Tensor, lines: Tensor, axis: int
    ) -> Callable[[Tensor], Tensor]:
        rows = original.numel() // lines.numel()
        copies = lines.repeat(rows, 1) if self.rows_first else lines.repeat_interleave(rows, 0)
        if lines.shape[1] == 1:  # A squeeze() may have taken the axis.
            return lambda tensor: copies.to(tensor.dtype).reshape(tensor.shape)
        return _putting(copies, axis)
