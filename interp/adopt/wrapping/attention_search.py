"""Finds the attention of one text among the tensors that a module makes of it."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from interp.adopt.tracing import matching
from interp.adopt.tracing.gradient_routes import (
    ALL_THAT_CAN_COUNT,
)
from interp.adopt.tracing.origins import COPIES, MOVES
from interp.adopt.tracing.trace import Changes, Source, close, returned
from interp.adopt.wrapping.attention import Layout, OneLevel, Pooled, TwoLevels, Weights
from interp.adopt.wrapping.calling import OwnModule
from interp.adopt.wrapping.outputs import read_logits
from interp.adopt.wrapping.placing import Placer
from interp.adopt.wrapping.wiring import Wiring
from interp.errors import InterpError, listing
from interp.models.batch import Frame

_NOT_COMPUTED = {name.strip("_") for name in (*MOVES, *COPIES, "data", "detach", "dropout")}


class Search:
    """The attention is the last distribution over the tokens on the way to the logits."""

    @torch.enable_grad()
    def __init__(self, own: OwnModule, wiring: Wiring, frame: Frame, embedded: Tensor) -> None:
        self._wiring, self._usual = wiring, wiring.attention
        self._frame, self._embedded = frame, embedded.detach().requires_grad_()
        self.trace = own.call(wiring, frame, self._embedded, Changes(ALL_THAT_CAN_COUNT))
        self._placer = Placer(own, wiring, frame, self._embedded, self.trace)
        self.candidates = list(self._distributions())
        self.used = self._reaching(read_logits(self.trace, wiring.outputs, 1))
        self.gate_sizes: set[int] = set()

    @torch.enable_grad()
    def find(self) -> Layout:
        if self._usual.chosen:
            found: Layout | None = self._named([self._usual.chosen])
        else:
            shown = sorted(dict(returned(self.trace.output)).keys() - {self._wiring.outputs.source})
            known = [each.source for each in self.candidates if self._placer.is_known(each.source)]
            found = self._last_used() or self._named(known) or self._named(shown, most=1)
        if not found:
            raise InterpError(self._why_none())
        return found

    def has_idle(self, slots: int) -> bool:
        """Another text may send the output through a distribution that this one leaves idle."""
        used = {each.source for each in self.used}
        return any(
            each.read(self.trace).shape[1] == slots
            and not any(self._feeds(early, each) for early in self.used)
            for each in self.candidates
            if each.source not in used
        )

    def _distributions(self) -> Iterator[Weights]:
        """Those that an operation computed, and did not only move about."""
        output = self.trace[self._wiring.outputs.source or ""]
        for name, tensor in self.trace.tensors.items():
            is_moved = name.partition("#")[0] in _NOT_COMPUTED or tensor._base is not None
            if (axis := self._usual.axis_of(name, self.trace.counts)) is not None:
                yield Weights(name, axis)
            elif not (is_moved or name.endswith(".input")):
                # A divisor may hold an epsilon. Other sums must not come near one by chance.
                axis = _normalised_axis(tensor, 1e-3 if name.startswith(("div", "mul")) else 2e-5)
                if axis is not None and not close(tensor, output):
                    yield Weights(name, axis)

    def _reaching(self, logits: Tensor) -> list[Weights]:
        """The candidates that can change the logits, each with the hops that can."""
        linked = [each for each in self.candidates if self.trace[each.source].requires_grad]
        if not (linked and logits.requires_grad):
            return []
        tensors = [self.trace[each.source] for each in linked]
        mixed = logits[0] @ torch.linspace(1, 2, logits.shape[1], device=logits.device).square()
        gradients = torch.autograd.grad(mixed, tensors, retain_graph=True, materialize_grads=True)
        hops = [each.all_hops(g).any(1).cpu() for each, g in zip(linked, gradients, strict=True)]
        return [
            each if reaches.all() else replace(each, hops=reaches.nonzero()[:, 0])
            for each, reaches in zip(linked, hops, strict=True)
            if reaches.any()
        ]

    def _feeds(self, early: Weights, late: Weights) -> bool:
        first, second = self.trace[early.source], self.trace[late.source]
        if not second.requires_grad:
            return False
        (gradient,) = torch.autograd.grad(second.sum(), first, retain_graph=True, allow_unused=True)
        return gradient is not None

    def _last_used(self) -> Layout | None:
        parts: list[tuple[Weights, Tensor | Pooled]] = []
        known = {
            each.read(self.trace).shape[1]
            for each in self.used
            if self._placer.is_known(each.source)
        }
        known = set() if self._usual.has_two_levels else known
        for weights in reversed(self.used):
            slots = weights.read(self.trace).shape[1]
            is_other = slots in self._usual.gate_sizes or (known and slots not in known)
            if (is_other and not self._placer.is_known(weights.source)) or any(
                self._feeds(weights, later) for later, _ in parts
            ):
                continue
            may_be_upper = self._usual.has_two_levels or slots < self._frame.present.sum()
            if may_be_upper and (two_levels := self._two_levels(weights)):
                return two_levels
            if (positions := self._placer.place(weights)) is None:
                self.gate_sizes.add(slots)
            else:
                parts.insert(0, (weights, positions))
        return self._side_by_side(parts)

    def _side_by_side(self, parts: list[tuple[Weights, Any]]) -> Layout | None:
        pooled = [place for _, place in parts if isinstance(place, Pooled)]
        if not pooled:
            return OneLevel(tuple(parts), self._frame.values.shape[1]) if parts else None
        if len(pooled) < len(parts) or not all(x.slot_of.equal(pooled[0].slot_of) for x in pooled):
            raise InterpError(
                f"The module's attentions, {listing(each.source for each, _ in parts)}, have "
                "different resolutions. Choose one with `attention=`."
            )
        return replace(pooled[0], parts=tuple(weights for weights, _ in parts))

    def _named(self, sources: Iterable[Source], most: int | None = None) -> Layout | None:
        """Where the module computed these tensors, whether or not it uses them."""
        parts = []
        for source in sources:
            tensor = self.trace[source]
            values, axis = tensor.flatten().sort().values, _normalised_axis(tensor)
            alike = [
                each
                for each in (*reversed(self.used), *self.candidates)
                if close(self.trace[each.source].flatten().sort().values, values)
            ]
            alike += [] if axis is None else [Weights(source, axis)]
            named = [each for each in alike if each.source == source and "#" in str(source)]
            for weights in (named or alike)[:1]:
                if (positions := self._placer.place(weights)) is not None:
                    parts.append((weights, positions))
        return self._side_by_side(parts[:most])

    def _two_levels(self, sentences: Weights) -> TwoLevels | None:
        """If each hop that feeds `sentences` has its own tokens, and its own slot there."""
        words: list[Weights] = []
        for each in reversed(self.used[: self.used.index(sentences)]):
            if self._feeds(each, sentences) and not any(self._feeds(each, w) for w in words):
                words.insert(0, each)
        upper, lower = (
            sentences.read(self._placer.stepwise),
            [each.read(self._placer.stepwise) for each in words],
        )
        fewest = 1 if self._usual.has_two_levels else 2
        if len(upper) != 1 or not fewest <= sum(map(len, lower)) <= upper.shape[1]:
            return None
        lookup, cells = self._placer.stepwise.lookup, torch.cat([each.flatten() for each in lower])
        order = lookup.order()
        columns = matching.match(matching.reach(cells, lookup, order), self.trace)
        if columns is None or sorted(columns[columns >= 0]) != list(range(len(order))):
            return None
        word_slots = np.flatnonzero(columns >= 0)
        widths = [each.shape[1] for each in lower for _ in each]
        hops = np.repeat(np.arange(len(widths)), widths)[word_slots]
        by_hop = np.full((len(widths), upper.shape[1]), matching.NOTHING)
        np.maximum.at(by_hop, hops, matching.reach(upper[0], lookup, order).T[columns[word_slots]])
        slot_of_hop = matching.match(by_hop, self.trace)
        if slot_of_hop is None or ((sentence_slots := slot_of_hop[hops]) < 0).any():
            return None
        slots = torch.from_numpy(word_slots), torch.from_numpy(sentence_slots)
        time = self._frame.values.shape[1]
        return TwoLevels(tuple(words), sentences, order[columns[word_slots]], *slots, time)

    def _why_none(self) -> str:
        names = [each.source for each in self.candidates if self._placer.place(each) is not None]
        tokens = self._wiring.nouns.fill("{positions}")
        if self._usual.chosen:
            these = listing(names) or "none"
            return f"The chosen attention does not sum to one over the {tokens}; these do: {these}."
        if names:
            return f"The module's attention, {names[-1]}, cannot reach its output."
        time = self._frame.values.shape[1]
        for name, tensor in reversed(self.trace.tensors.items()):
            if name.startswith("softmax") and "." not in name and tensor.numel() >= time:
                axis = "an axis of size one" if (tensor == 1).all() else "hidden units, or the like"
                return (
                    f"The module has no attention to explain. On {time} {tokens}, {name} has the "
                    f"shape {list(tensor.shape)}, and it runs over {axis}, not over the {tokens}."
                )
        return (
            f"Nothing in the module sums to one over the {tokens}, so it has no attention to "
            "explain. If it has, return it from forward, or point to it with `attention=`."
        )


def _normalised_axis(tensor: Tensor, tolerance: float = 1e-3) -> int | None:
    """The last along which it sums to one. A hop of padding alone may have no weight at all."""
    if tensor.numel() < 2 or (tensor < 0).any():
        return None
    for axis in reversed(range(tensor.dim())):
        sums = tensor.nansum(axis)
        is_one = (sums - 1).abs() < tolerance
        if tensor.shape[axis] > 1 and is_one.any() and (is_one | (sums < 1e-3)).all():
            return axis
    return None
