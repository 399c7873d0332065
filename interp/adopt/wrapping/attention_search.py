"""Finds the attention of one text among the tensors that a module makes of it."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from interp.adopt.tracing import fields, matching
from interp.adopt.tracing.gradient_routes import (
    ALL_THAT_CAN_COUNT,
    KEYS_ONLY,
    STEP_BY_STEP,
    WHOLE_FIELDS,
)
from interp.adopt.tracing.origins import COPIES, MOVES
from interp.adopt.tracing.trace import Changes, Override, Source, Trace, close, returned
from interp.adopt.wrapping import probes
from interp.adopt.wrapping.attention import Layout, OneLevel, Pooled, TwoLevels, Weights
from interp.adopt.wrapping.calling import OwnModule
from interp.adopt.wrapping.outputs import read_logits
from interp.adopt.wrapping.wiring import Attention, Wiring
from interp.errors import InterpError, listing
from interp.models.batch import Frame

_NOT_COMPUTED = {name.strip("_") for name in (*MOVES, *COPIES, "data", "detach", "dropout")}


def usual_positions(trace: Trace, usual: Attention, weights: Weights) -> Tensor | None:
    """The slots' positions, if nothing in this call can have changed their usual order."""
    is_usual = (
        usual.is_like(trace.counts) and usual.axis_of(weights.source, trace.counts) is not None
    )
    if not (is_usual and usual.is_in_order) or trace.shuffles:
        return None
    order = trace.lookup.order(slots := weights.read(trace).shape[1])
    return order if len(order) == slots else None


class Search:
    """The attention is the last distribution over the tokens on the way to the logits."""

    @torch.enable_grad()
    def __init__(self, own: OwnModule, wiring: Wiring, frame: Frame, embedded: Tensor) -> None:
        self._own, self._wiring, self._usual = own, wiring, wiring.attention
        self._frame, self._embedded = frame, embedded.detach().requires_grad_()
        self.trace = own.call(wiring, frame, self._embedded, Changes(ALL_THAT_CAN_COUNT))
        self.candidates = list(self._distributions())
        self.used = self._reaching(read_logits(self.trace, wiring.outputs, 1))
        self.gate_sizes: set[int] = set()

    @torch.enable_grad()
    def find(self) -> Layout:
        if self._usual.chosen:
            found: Layout | None = self._named([self._usual.chosen])
        else:
            shown = sorted(dict(returned(self.trace.output)).keys() - {self._wiring.outputs.source})
            known = [each.source for each in self.candidates if self._is_known(each.source)]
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

    def _is_known(self, source: Source) -> bool:
        return self._usual.axis_of(source, self.trace.counts) is not None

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
            each.read(self.trace).shape[1] for each in self.used if self._is_known(each.source)
        }
        known = set() if self._usual.has_two_levels else known
        for weights in reversed(self.used):
            slots = weights.read(self.trace).shape[1]
            is_other = slots in self._usual.gate_sizes or (known and slots not in known)
            if (is_other and not self._is_known(weights.source)) or any(
                self._feeds(weights, later) for later, _ in parts
            ):
                continue
            may_be_upper = self._usual.has_two_levels or slots < self._frame.present.sum()
            if may_be_upper and (two_levels := self._two_levels(weights)):
                return two_levels
            if (positions := self._place(weights)) is None:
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
                if (positions := self._place(weights)) is not None:
                    parts.append((weights, positions))
        return self._side_by_side(parts[:most])

    def _call(self, routes: dict[str, Override]) -> Trace:
        with self._own.gradients_by_parameters(False):
            return self._own.call(self._wiring, self._frame, self._embedded, Changes(routes))

    @cached_property
    def _stepwise(self) -> Trace:
        return self._call(STEP_BY_STEP)

    def _place(self, weights: Weights) -> Tensor | Pooled | None:
        """Where the slots stand in the example, if they are over it."""
        slots = weights.read(self.trace).shape[1]
        if self._usual.is_pooled:
            return self._pooled(weights)
        if slots >= len(self.trace.lookup.order(slots)) or self._usual.axes:
            return self._positions(weights)
        pools = self._stepwise.shortens or any("pool" in name for name in self.trace.counts)
        if pools and (pooled := self._pooled(weights)):
            return pooled
        try:
            positions = self._positions(weights)
        except InterpError:  # It may pool in a way of its own, as by a reshape.
            if self.trace.has_rnn and (pooled := self._pooled(weights)):
                return pooled
            raise
        return self._pooled(weights) if positions is None and self.trace.has_rnn else positions

    def _pooled(self, weights: Weights) -> Pooled | None:
        routes = WHOLE_FIELDS | (KEYS_ONLY if self._has_queries(weights) else {})
        slots, present = weights.read(self._call(routes)).sum(0), self._frame.present[0].cpu()
        is_known = self._is_known(weights.source)
        found = fields.slot_of_each_position(slots, self._embedded, is_known)
        if found is None and is_known and len(slots) <= len(present):
            found = fields.evenly(len(present), len(slots))  # Each field spans this short input.
        if found is None:
            return None
        slot_of = torch.from_numpy(found)
        # A slot that holds the last word and some padding stands for that word.
        is_beside_words = ~present & torch.isin(slot_of, slot_of[present])
        return Pooled((weights,), slot_of.masked_fill(is_beside_words, -1), len(slots))

    def _has_queries(self, weights: Weights) -> bool:
        shape = self.trace[weights.source].shape
        return weights.axis == len(shape) - 1 > 0 and shape[-2] == shape[-1]

    def _positions(self, weights: Weights) -> Tensor | None:
        """Of each slot. None if the slots are not the tokens', as those of a gate are not."""
        if (positions := usual_positions(self.trace, self._usual, weights)) is not None:
            return positions
        has_queries = self._has_queries(weights)
        stepwise = self._call(STEP_BY_STEP | KEYS_ONLY) if has_queries else self._stepwise
        hops = weights.read(stepwise)
        order = self.trace.lookup.order(slots := hops.shape[1])
        strength = matching.reach(hops.sum(0), stepwise.lookup, order)
        signal, fill = self._wiring.signal, self._wiring.nouns.fill
        has_own_length = signal.lengths != probes.LENGTHS if signal else self._wiring.padding.length
        is_made_up = not (self._usual.axes or has_own_length)
        # A made-up text's length matches no other size of the module by chance.
        is_certain = self._is_known(weights.source) or (is_made_up and slots == len(order))
        if not (is_certain or matching.is_over_tokens(strength)):
            return self._by_use(weights, order) if slots == len(order) else None
        if (columns := matching.match(strength, self.trace)) is None:
            raise InterpError(
                fill(
                    "The module reorders or cuts the {example}, and its gradient does not show "
                    "which {unit} each weight belongs to. Do that "
                )
                + ("to the data." if signal else "to the token ids, before they are looked up.")
            )
        if slots < len(order) and (stepwise.shortens or matching.is_pooled(strength, columns)):
            raise InterpError(
                f"The module's attention has {slots} weights for {len(order)} "
                + fill(
                    "{positions}, and the stretches that they stand for do not follow each other "
                    "evenly. So they cannot be given to {units}."
                )
            )
        if slots == len(order):  # Packing keeps the padding's vectors from its own slots.
            is_padding = ~self._frame.present[0].cpu()[order].numpy()
            # So does a signal's first difference, which is zero whatever the step holds.
            is_free = ~np.isin(np.arange(slots), columns) & bool(signal)
            columns = np.where((columns < 0) & (is_padding | is_free), np.arange(slots), columns)
        return torch.where(torch.from_numpy(columns >= 0), order[columns], -1)

    def _by_use(self, weights: Weights, order: Tensor) -> Tensor | None:
        """A dense layer over time makes each weight from all steps. Which step does it weigh?"""
        if "#" not in str(weights.source):
            return None
        changes = Changes(STEP_BY_STEP, {weights.source: lambda x: x.detach().requires_grad_()})
        trace = self._own.call(self._wiring, self._frame, self._embedded, changes)
        if not (logits := read_logits(trace, self._wiring.outputs, 1)).requires_grad:
            return None
        (slope,) = torch.autograd.grad(
            logits[0, -1], trace[weights.source], create_graph=True, materialize_grads=True
        )
        strength = matching.reach(weights.all_hops(slope).sum(0), trace.lookup, order)
        if (strength == matching.NOTHING).all() or not matching.is_over_tokens(strength):
            return None
        columns = matching.match(strength, self.trace)
        return None if columns is None or (columns < 0).any() else order[columns]

    def _two_levels(self, sentences: Weights) -> TwoLevels | None:
        """If each hop that feeds `sentences` has its own tokens, and its own slot there."""
        words: list[Weights] = []
        for each in reversed(self.used[: self.used.index(sentences)]):
            if self._feeds(each, sentences) and not any(self._feeds(each, w) for w in words):
                words.insert(0, each)
        upper, lower = sentences.read(self._stepwise), [each.read(self._stepwise) for each in words]
        fewest = 1 if self._usual.has_two_levels else 2
        if len(upper) != 1 or not fewest <= sum(map(len, lower)) <= upper.shape[1]:
            return None
        lookup, cells = self._stepwise.lookup, torch.cat([each.flatten() for each in lower])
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
        names = [each.source for each in self.candidates if self._place(each) is not None]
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
