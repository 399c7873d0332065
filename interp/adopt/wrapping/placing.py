"""Measures where in an example the slots of a distribution stand."""

from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from interp.adopt.tracing import fields, matching
from interp.adopt.tracing.gradient_routes import (
    KEYS_ONLY,
    STEP_BY_STEP,
    WHOLE_FIELDS,
)
from interp.adopt.tracing.trace import Changes, Override, Source, Trace
from interp.adopt.wrapping import probes
from interp.adopt.wrapping.attention import Pooled, Weights
from interp.adopt.wrapping.calling import OwnModule
from interp.adopt.wrapping.outputs import read_logits
from interp.adopt.wrapping.wiring import Attention, Wiring
from interp.errors import InterpError
from interp.models.batch import Frame


def usual_positions(trace: Trace, usual: Attention, weights: Weights) -> Tensor | None:
    """The slots' positions, if nothing in this call can have changed their usual order."""
    is_usual = (
        usual.is_like(trace.counts) and usual.axis_of(weights.source, trace.counts) is not None
    )
    if not (is_usual and usual.is_in_order) or trace.shuffles:
        return None
    order = trace.lookup.order(slots := weights.read(trace).shape[1])
    return order if len(order) == slots else None


class Placer:
    """`trace` is a call on `embedded`, which takes gradients. Further calls reroute them."""

    def __init__(
        self, own: OwnModule, wiring: Wiring, frame: Frame, embedded: Tensor, trace: Trace
    ) -> None:
        self._own, self._wiring, self._usual = own, wiring, wiring.attention
        self._frame, self._embedded, self.trace = frame, embedded, trace

    def is_known(self, source: Source) -> bool:
        return self._usual.axis_of(source, self.trace.counts) is not None

    def _call(self, routes: dict[str, Override]) -> Trace:
        with self._own.gradients_by_parameters(False):
            return self._own.call(self._wiring, self._frame, self._embedded, Changes(routes))

    @cached_property
    def stepwise(self) -> Trace:
        return self._call(STEP_BY_STEP)

    def place(self, weights: Weights) -> Tensor | Pooled | None:
        """Where the slots stand in the example, if they are over it."""
        slots = weights.read(self.trace).shape[1]
        if self._usual.is_pooled:
            return self._pooled(weights)
        if slots >= len(self.trace.lookup.order(slots)) or self._usual.axes:
            return self._positions(weights)
        pools = self.stepwise.shortens or any("pool" in name for name in self.trace.counts)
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
        is_known = self.is_known(weights.source)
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
        stepwise = self._call(STEP_BY_STEP | KEYS_ONLY) if has_queries else self.stepwise
        hops = weights.read(stepwise)
        order = self.trace.lookup.order(slots := hops.shape[1])
        strength = matching.reach(hops.sum(0), stepwise.lookup, order)
        signal, fill = self._wiring.signal, self._wiring.nouns.fill
        has_own_length = signal.lengths != probes.LENGTHS if signal else self._wiring.padding.length
        is_made_up = not (self._usual.axes or has_own_length)
        # A made-up text's length matches no other size of the module by chance.
        is_certain = self.is_known(weights.source) or (is_made_up and slots == len(order))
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
