"""Runs a module on one text with other weights in the place of its attention."""

from collections.abc import Callable
from functools import partial
from itertools import count
from typing import Any, Protocol

import torch
from torch import Tensor

from interp.adopt.tracing.mapped_rnn import mapped_rnn
from interp.adopt.tracing.placement import FOREIGN_RNN, RNN_CALLS
from interp.adopt.tracing.trace import Changes, Override, Trace
from interp.adopt.wrapping.attention import Layout, Pooled
from interp.adopt.wrapping.outputs import operations_to_keep, raw_logits, read_logits
from interp.adopt.wrapping.wiring import Wiring
from interp.devices import batch_bytes, full_precision, is_out_of_memory
from interp.errors import InterpError
from interp.models.batch import Frame

_READ_OUT = ("numpy", "__array__", "tolist")


class Traceable(Protocol):
    """What a swap needs of a `ModuleNetwork`."""

    wiring: Wiring

    def embed(self, values: Tensor) -> Tensor: ...

    def trace(self, embedded: Tensor, frame: Frame, changes: Changes) -> Trace: ...

    def layout(self, trace: Trace, frame: Frame) -> Layout: ...


class Swap:
    """`weights` [hops, time] are the module's own; after pooling, [hops, slots].

    RNN calls that do not depend on the attention are made once. Trials run side by side under
    vmap, so that only what follows the attention is computed for each.
    """

    def __init__(self, network: Traceable, frame: Frame, layout: Layout | None = None) -> None:
        """A frame of several rows comes with its `layout`."""
        self._network, self._frame, self._outputs = network, frame, network.wiring.outputs
        self._embedded = network.embed(frame.values).detach()
        self._results: dict[int, Any] = {}
        self._is_mappable, self.is_per_output = True, network.wiring.attention.is_per_class
        with full_precision(frame.values.device), torch.enable_grad():
            self._trace = network.trace(self._embedded, frame, Changes(_numbered(self._remember)))
            layout = layout or network.layout(self._trace, frame)
            self._layout = layout.by_slot if isinstance(layout, Pooled) else layout
            self._raw = raw_logits(self._trace, self._outputs)
            self.weights = self._layout.read(self._trace).detach().double()
            if sum(self._trace.counts[name] for name in (*RNN_CALLS, FOREIGN_RNN)) > 1:
                # Forget the RNN calls that read what the attention weighed.
                self._results.clear()
                self._one(self.weights.clone().requires_grad_(), self._remember)

    def _remember(self, number: int, trace: Trace, function: Callable, *args: Any) -> Any:
        result = trace.run(function, *args)
        if function.__name__ in _READ_OUT:
            self._results[number] = result
        elif not result[0].requires_grad:
            self._results[number] = tuple(each.clone() for each in result)
        return result

    def _recall(self, number: int, trace: Trace, function: Callable, *args: Any) -> Any:
        if function.__name__ in _READ_OUT:
            # Trials cannot be read out under vmap. The module gets what it read out before.
            return self._results.get(number) if self._is_mappable else None
        if number in self._results:  # Copies, since the module may change them in place.
            return tuple(each.clone() for each in self._results[number])
        if self._is_mappable and function.__name__ != FOREIGN_RNN:
            return mapped_rnn(partial(trace.run, function), args)
        return None

    def _one(self, weights: Tensor, override: Override) -> Tensor:
        source = self._raw or self._outputs.source
        changes = Changes(
            _numbered(override) | {"data": lambda trace, function, tensor: tensor},
            self._layout.replacements(self._trace, weights),
            source.removesuffix(".input") if isinstance(source, str) else None,
            operations_to_keep(self._outputs),
        )
        trace = self._network.trace(self._embedded, self._frame, changes)
        return read_logits(trace, self._outputs, len(self._embedded), self._raw).squeeze(0)

    def logits(self, trials: Tensor) -> Tensor:
        """Weights [trials, hops, time] to logits [trials, classes], or [trials, batch, classes]."""
        device, run = self._frame.values.device, partial(self._one, override=self._recall)
        with full_precision(device):
            if self._is_mappable:
                floats = max(each.numel() for each in self._trace.tensors.values())
                floats = max(floats, 8 * self._embedded.numel(), self.weights.numel())
                pieces = trials.split(1 + batch_bytes(device) // 64 // floats)
                try:
                    return torch.cat([torch.vmap(run)(piece) for piece in pieces])
                except (InterpError, RuntimeError) as error:
                    if is_out_of_memory(error):
                        raise
                    self._is_mappable = False  # It writes into a tensor of its own, for instance.
            return torch.stack([run(each) for each in trials])


def _numbered(override: Override) -> dict[str, Override]:
    """For one call. The override is told the number of each RNN call and read-out."""
    numbers = count()

    def run(trace: Trace, function: Callable, *args: Any, **kwargs: Any) -> Any:
        return None if kwargs else override(next(numbers), trace, function, *args)

    return dict.fromkeys([FOREIGN_RNN, *RNN_CALLS, *_READ_OUT], run)
