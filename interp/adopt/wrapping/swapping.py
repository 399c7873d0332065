"""Runs a module on one text with other weights in the place of its attention."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from interp.adopt.wrapping.module_network import ModuleNetwork
from interp.adopt.wrapping.tracing import Changes
from interp.devices import batch_bytes, full_precision, is_out_of_memory
from interp.errors import InterpError
from interp.models.network import Frame


class Swap:
    """`weights` [hops, time] are the module's own.

    RNN calls that do not depend on the attention are made once. Trials run side by side under
    vmap, so that only what follows the attention is computed for each.
    """

    def __init__(self, network: ModuleNetwork, frame: Frame) -> None:
        self._network, self._frame = network, frame
        self._embedded = network.embed(frame.ids).detach()
        self._results: dict[int, tuple[Tensor, ...]] = {}
        self._is_mappable = True
        with full_precision(frame.ids.device), torch.enable_grad():
            self._trace = network.trace(self._embedded, frame, Changes(run_rnn=self._first_run))
            self.weights = network.attention.read(self._trace, frame).detach().double()
            self._sizes = [each.numel() for results in self._results.values() for each in results]
            if network.is_hierarchical:  # Find the RNN calls that read what attention pooled.
                self._results.clear()
                self._one(self.weights.clone().requires_grad_(), Changes(run_rnn=self._first_run))

    def _first_run(self, number: int, function: Callable, args: tuple) -> Any:
        results = function(*args)
        if not results[0].requires_grad:
            self._results[number] = tuple(each.clone() for each in results)
        return results

    def _later_run(self, number: int, function: Callable, args: tuple) -> Any:
        if number in self._results:  # Copies, since the module may change them in place.
            return tuple(each.clone() for each in self._results[number])
        return (
            _TrialsAsRows.apply(args[0], function, _Opaque(args))
            if self._is_mappable
            else function(*args)
        )

    def _one(self, weights: Tensor, changes: Changes) -> Tensor:
        network, source = self._network, self._network.read_logits.source
        is_traced = isinstance(source, str) and "#" in source and not network.is_hierarchical
        changes = replace(
            changes,
            replace=network.attention.replacements(self._trace, self._frame, weights),
            stop_after=self._trace.from_the_start(str(source)) if is_traced else None,
        )
        return network.read_logits(network.trace(self._embedded, self._frame, changes), 1)[0]

    def logits(self, trials: Tensor) -> Tensor:
        """Weights [trials, hops, time] to logits [trials, classes]."""
        device = self._frame.ids.device
        with full_precision(device):
            if self._is_mappable:
                changes = Changes(run_rnn=self._later_run, is_mapped=True)
                floats = max([*self._sizes, 8 * self._embedded.numel(), self.weights.numel()])
                at_once = 1 + batch_bytes(device) // 64 // floats
                try:
                    mapped = torch.vmap(lambda each: self._one(each, changes))
                    return torch.cat([mapped(piece) for piece in trials.split(at_once)])
                except (InterpError, RuntimeError) as error:
                    if is_out_of_memory(error):
                        raise
                    self._is_mappable = False  # It writes into a tensor of its own, for instance.
            return torch.stack(
                [self._one(each, Changes(run_rnn=self._later_run)) for each in trials]
            )


class _Opaque:
    """Keeps vmap from looking for tensors in the arguments."""

    def __init__(self, args: tuple) -> None:
        self.args = args


class _TrialsAsRows(torch.autograd.Function):
    """vmap has no rule for an RNN. Each row of its input becomes a row for every trial."""

    @staticmethod
    def forward(inputs: Tensor, function: Callable, call: _Opaque) -> Any:
        return function(inputs, *call.args[1:])

    @staticmethod
    def setup_context(context: Any, inputs: Any, output: Any) -> None:
        """Under vmap, autograd sees only the plain call that `vmap` makes."""

    @staticmethod
    def vmap(info: Any, axes: tuple, inputs: Tensor, function: Callable, call: _Opaque) -> Any:
        trials, (_, *rest) = info.batch_size, call.args
        is_packed = isinstance(rest[0], Tensor) and rest[0].dim() == 1
        axis = 0 if is_packed or rest[-1] else 1  # The last argument is batch_first.
        if is_packed:
            rest[0] = rest[0] * trials
        first = rest[is_packed]
        rest[is_packed] = (
            first.repeat_interleave(trials, 1)
            if isinstance(first, Tensor)
            else [each.repeat_interleave(trials, 1) for each in first]
        )
        states, *finals = function(inputs.movedim(axes[0], axis + 1).flatten(axis, axis + 1), *rest)
        results = [
            states.unflatten(axis, (-1, trials)),
            *(each.unflatten(1, (-1, trials)) for each in finals),
        ]
        return tuple(results), (axis + 1, *[2] * len(finals))
