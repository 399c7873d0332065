"""Finds and reads a module's logits, also behind a final softmax or sigmoid."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid

from interp import limits
from interp.adopt.tracing.trace import ACTIVATIONS, Source, Trace, close, returned
from interp.adopt.wrapping.wiring import Outputs
from interp.errors import InterpError, listing
from interp.models.network import two_logits

Function = Callable[[Tensor], Tensor]
_TINY = torch.finfo(torch.float32).tiny
# Each activation, and a way back from its result.
_FUNCTIONS: dict[str, tuple[Function, Function]] = {
    "sigmoid": (torch.sigmoid, lambda p: p.clamp(min=_TINY).log() - (1 - p).clamp(min=1e-8).log()),
    "log_sigmoid": (logsigmoid, lambda log: log - (-log.expm1()).clamp(min=_TINY).log()),
    "softmax": (lambda logits: logits.softmax(1), lambda p: p.clamp(min=_TINY).log()),
    "log_softmax": (lambda logits: logits.log_softmax(1), lambda log: log),
}


def operations_to_keep(outputs: Outputs) -> set[str]:
    named = {outputs.source.partition("#")[0]} if isinstance(outputs.source, str) else set()
    return named | ({"linear", *ACTIVATIONS} if outputs.activation else set())


def read_logits(trace: Trace, outputs: Outputs, rows: int, raw: str | None = None) -> Tensor:
    """[rows, classes], without the rows that only filled the batch up. See `raw_logits`."""
    assert outputs.source
    raw = raw_logits(trace, outputs) if raw is None else raw
    values = trace[raw or outputs.source]
    if values.numel() % outputs.count or values.numel() < rows * outputs.count:
        raise InterpError(f"On this input the module's output has the shape {list(values.shape)}.")
    values = values.reshape(-1, outputs.count)[:rows].to(trace.device)
    if outputs.activation and not raw:
        values = _FUNCTIONS[outputs.activation][1](values)
    return two_logits(values) if outputs.one_logit else values


def raw_logits(trace: Trace, outputs: Outputs) -> str:
    """The name of the tensor whose activation is the output of this very call, or "".

    Logits that are recovered from probabilities lose their digits on a confident text.
    """
    if not (outputs.activation and outputs.source):
        return ""
    output, activation = trace[outputs.source], _FUNCTIONS[outputs.activation][0]
    for name in _latest(trace):
        values = trace[name].detach()
        fits = values.numel() == output.numel() and not values.numel() % outputs.count
        if fits and close(activation(values.reshape(-1, outputs.count)), output.detach()):
            return name
    return ""


def _latest(trace: Trace) -> list[str]:
    """The last few tensors that could be logits, the very last first."""
    names = [name for name in trace.tensors if name.endswith(".input") or name.startswith("linear")]
    return names[:-5:-1]


def find_outputs(traces: Sequence[Trace], rows: int, stated: Outputs) -> Outputs:
    """The returned tensor whose size is fixed. Each trace is of one text, in so many rows."""

    def count(source: Source) -> int:
        try:
            (size,) = {trace[source].numel() for trace in traces}
        except ValueError:  # The tensor is missing, or its size varies.
            return 0
        return size // rows if size % rows == 0 and size // rows <= limits.CLASSES else 0

    first, chosen = traces[0], stated.source
    names = [name for name, _ in returned(first.output) if count(name)]
    if chosen and not count(chosen):
        raise InterpError(f"`logits=` gives no value a class. The candidates are {listing(names)}.")
    sources: Sequence[Source] = [chosen] if chosen else names
    found = [
        _with_activation(
            traces, replace(stated, source=source, count=count(source), activation=None)
        )
        for source in sources
    ]
    if len(found) > 1 and (last := _latest(first)[:1]):  # Beside states, logits are what came last.
        named = [(each, raw_logits(first, each) or each.source or "") for each in found]
        latest = [each for each, name in named if close(first[name], first[last[0]])]
        found = sorted(latest, key=lambda each: not each.activation)[:1] or found
    if len(found) != 1:
        raise InterpError(
            f"Any of {listing(names)} could be the logits. Choose one with `logits=`."
            if found
            else "The module returns nothing with one value a class. Point to it with `logits=`."
        )
    return found[0]


def _with_activation(traces: Sequence[Trace], outputs: Outputs) -> Outputs:
    assert outputs.source
    if outputs.are_values:
        return outputs
    options = [replace(outputs, activation=name) for name in _FUNCTIONS]
    for option in options if outputs.count > 1 else options[:2]:
        if all(raw_logits(trace, option) for trace in traces):
            return option
    values = torch.cat([trace[outputs.source].reshape(-1, outputs.count) for trace in traces])
    if ((values >= 0) & (values <= 1)).all():  # Probabilities that were averaged, for instance.
        if outputs.count > 1 and ((values.sum(1) - 1).abs() < 1e-3).all():
            return replace(outputs, activation="softmax")
        for name in _latest(traces[0])[:1]:
            if name.startswith("sigmoid") and traces[0][name].numel() == values.numel() // len(
                traces
            ):
                return replace(outputs, activation="sigmoid")
    return outputs
