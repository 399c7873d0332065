"""Where the attention of one text stands among a trace's tensors: how to read and to replace it.

Whatever their shapes inside the module, weights are [hops, time] here. A hop is one distribution
over the text, such as a head's, a label's, or that of one query in self-attention.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor

from interp.adopt.tracing.trace import Source, Trace

Replacements = dict[Source, Callable[[Tensor], Tensor]]


@dataclass(frozen=True, eq=False)
class Weights:
    """A tensor that sums to one along `axis`. Each entry along that axis is a slot."""

    source: Source
    axis: int
    hops: Tensor | None = None  # Those that reach the output; None for all.

    def all_hops(self, tensor: Tensor) -> Tensor:
        tensor = self._slots_last(tensor)
        return tensor.reshape(-1, tensor.shape[-1])

    def _slots_last(self, tensor: Tensor) -> Tensor:
        """On a text of one token, a squeeze() may have taken the axis."""
        return tensor.movedim(self.axis, -1) if self.axis < tensor.dim() else tensor[..., None]

    def read(self, trace: Trace) -> Tensor:
        """[hops, slots]"""
        values = self.all_hops(trace[self.source].to(trace.device))
        return values if self.hops is None else values[self.hops.to(trace.device)]

    def put(self, values: Tensor, original: Tensor) -> Tensor:
        """Undoes `read`, and keeps the layout in memory, on which a later view() may rely."""
        values = values.to(original.dtype)
        if self.hops is not None:
            values = self.all_hops(original).index_copy(0, self.hops.to(values.device), values)
        values = values.reshape(self._slots_last(original).shape)
        values = values.movedim(-1, min(self.axis, values.dim() - 1)).view_as(original)
        return values.contiguous() if original.is_contiguous() else values


@dataclass(frozen=True, eq=False)
class OneLevel:
    """Attentions side by side count as hops of one.

    Each has the position in the text of each of its slots, or -1 for a slot that is no token's.
    """

    parts: tuple[tuple[Weights, Tensor], ...]
    time: int

    @property
    def sources(self) -> list[Source]:
        return [weights.source for weights, _ in self.parts]

    def read(self, trace: Trace) -> Tensor:
        return torch.cat([self.by_position(weights.read(trace), at) for weights, at in self.parts])

    def by_position(self, slots: Tensor, positions: Tensor) -> Tensor:
        summed = slots.new_zeros(len(slots), self.time + 1)
        return summed.index_add(1, positions.to(slots.device) + 1, slots)[:, 1:].contiguous()

    def replacements(self, trace: Trace, wanted: Tensor) -> Replacements:
        """Slots that are no token's keep their weights."""
        originals = [weights.read(trace).detach() for weights, _ in self.parts]
        shares = wanted.split([len(each) for each in originals])
        found: Replacements = {}
        for (weights, at), original, share in zip(self.parts, originals, shares, strict=True):
            at, original = at.to(share.device), original.double() + 1e-300
            own = self.by_position(original, at)
            if not own.all():  # What is meant for tokens without a slot goes to the others.
                kept = (share * own.sign()).sum(1, keepdim=True).clamp(min=1e-300)
                share = share * (share.sum(1, keepdim=True) / kept).detach()
            # A token that is read twice divides its weight as it did.
            parts = original / own[:, at].clamp(min=1e-300)
            values = torch.where(at >= 0, share[:, at] * parts.clamp(max=1), original)
            found[weights.source] = partial(weights.put, values)
        return found


@dataclass(frozen=True, eq=False)
class TwoLevels:
    """Attention over each sentence's words, then over the sentences. A token gets their product."""

    words: tuple[Weights, ...]  # Each hop is a sentence.
    sentences: Weights
    positions: Tensor  # [tokens]: those that have a weight.
    word_slots: Tensor  # [tokens], among all slots of `words` in a row.
    sentence_slots: Tensor  # [tokens]
    time: int

    @property
    def sources(self) -> list[Source]:
        return [weights.source for weights in (*self.words, self.sentences)]

    def levels(self, trace: Trace) -> tuple[Tensor, Tensor, Tensor]:
        """At each position: the sentence's slot, the word's weight in it, and its own weight."""
        words, sentences = self._slots(trace)
        at, own = self.positions.to(trace.device), self.sentence_slots.to(trace.device)
        parts = own, words[self.word_slots.to(trace.device)], sentences[own]
        first, second, third = (each.new_zeros(self.time).index_copy(0, at, each) for each in parts)
        return first, second, third

    def _slots(self, trace: Trace) -> tuple[Tensor, Tensor]:
        words = torch.cat([weights.read(trace).flatten() for weights in self.words])
        return words, self.sentences.read(trace)[0]

    def read(self, trace: Trace) -> Tensor:
        _, words, sentences = self.levels(trace)
        return (words * sentences)[None]

    def replacements(self, trace: Trace, wanted: Tensor) -> Replacements:
        """Padding keeps its share of each sentence, and empty sentences keep their weights."""
        words, sentences = (each.detach().to(wanted.dtype) for each in self._slots(trace))
        word_slots, own = self.word_slots.to(trace.device), self.sentence_slots.to(trace.device)
        tokens = wanted[0, self.positions.to(trace.device)] + 1e-300

        def by_sentence(values: Tensor) -> Tensor:
            return torch.zeros_like(sentences).index_add(0, own, values)

        has_words = by_sentence(torch.ones_like(words[word_slots])) > 0
        needed = by_sentence(tokens) / by_sentence(words[word_slots]).clamp(min=1e-300)
        scaled = needed * sentences[has_words].sum() / needed.sum()
        new_sentences = torch.where(has_words, scaled, sentences)[None]
        found: Replacements = {self.sentences.source: partial(self.sentences.put, new_sentences)}
        new_words = words.index_copy(0, word_slots, tokens / needed[own])
        shapes = [weights.read(trace).shape for weights in self.words]
        pieces = new_words.split([shape.numel() for shape in shapes])
        for weights, piece, shape in zip(self.words, pieces, shapes, strict=True):
            found[weights.source] = partial(weights.put, piece.view(shape))
        return found


@dataclass(frozen=True, eq=False)
class Pooled:
    """Each slot stands for several positions, which share its weight evenly."""

    parts: tuple[Weights, ...]
    slot_of: Tensor  # [time]; -1 for a position that reaches no slot.
    slots: int

    @property
    def sources(self) -> list[Source]:
        return [weights.source for weights in self.parts]

    @property
    def by_slot(self) -> OneLevel:
        """At the attention's own resolution, at which it is replaced."""
        return OneLevel(tuple((each, torch.arange(self.slots)) for each in self.parts), self.slots)

    def read(self, trace: Trace) -> Tensor:
        return self.spread(torch.cat([weights.read(trace) for weights in self.parts]))

    def spread(self, weights: Tensor) -> Tensor:
        """[..., slots] to [..., time]."""
        slot_of = self.slot_of.to(weights.device)
        sizes = torch.bincount(slot_of + 1)[slot_of + 1]
        return weights[..., slot_of] * (slot_of >= 0) / sizes


Layout = OneLevel | TwoLevels | Pooled
