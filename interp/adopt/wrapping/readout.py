"""Finds the logits and the attention among the tensors of traced probes, one text each."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from interp import limits
from interp.adopt.wrapping.tracing import Trace
from interp.errors import InterpError, listing
from interp.models.network import two_logits

Source = str | Callable[[Any], Any]
"""The name of a traced tensor, or a function of what `forward` returned."""


def fetch(trace: Trace, source: Source) -> Tensor:
    return trace.seen[source] if isinstance(source, str) else torch.as_tensor(source(trace.output))


def close(first: Tensor, second: Tensor) -> bool:
    return first.numel() == second.numel() and torch.allclose(
        first.flatten(), second.flatten(), rtol=1e-4, atol=1e-5
    )


@dataclass(frozen=True)
class LogitReadout:
    source: Source
    outputs: int
    take_log: bool = False

    def __call__(self, trace: Trace, rows: int) -> Tensor:
        values = fetch(trace, self.source).reshape(rows, self.outputs)
        if self.take_log:
            return values.log()
        return two_logits(values) if self.outputs == 1 else values


@dataclass(frozen=True)
class AttentionReadout:
    source: Source
    hops: int
    hops_last: bool

    def __call__(self, trace: Trace, time: int, unpadded: int) -> Tensor:
        """[time]. Unpacking a packed sequence leaves the trailing padding out."""
        values = fetch(trace, self.source)
        hops = values.reshape(-1, self.hops).T if self.hops_last else values.reshape(self.hops, -1)
        if hops.shape[1] not in (time, unpadded):
            raise InterpError(
                f"The module's attention covers {hops.shape[1]} of a text's {unpadded} tokens. "
                "If it cuts texts short, pass max_tokens."
            )
        return torch.nn.functional.pad(hops.mean(0), (0, time - hops.shape[1]))


def _common(traces: Sequence[Trace]) -> list[str]:
    return [name for name in traces[0].seen if all(name in trace.seen for trace in traces)]


def find_logits(traces: Sequence[Trace], chosen: Source | None) -> LogitReadout:
    """The returned tensor of fixed size, traced back through a final softmax or sigmoid."""
    names = _common(traces)
    sized = [
        name
        for name in names
        if len({trace.seen[name].numel() for trace in traces}) == 1
        and 0 < traces[0].seen[name].numel() <= limits.CLASSES
    ]
    candidates: list[Source] = [name for name in sized if name.startswith("output")]
    if isinstance(chosen, str) and chosen not in sized:
        raise InterpError(f"logits={chosen!r} is none of the candidates, {listing(candidates)}.")
    raw = [name for name in sized if name.startswith("linear#") or name.endswith(".input")]
    readouts = [_undo_squashing(traces, each, raw) for each in ([chosen] if chosen else candidates)]
    if len(readouts) > 1 and raw:  # Beside states or contexts, logits are what came last.
        last = fetch(traces[0], raw[-1])
        latest = [each for each in readouts if close(fetch(traces[0], each.source), last)]
        readouts = latest[:1] or readouts
    if len(readouts) != 1:
        raise InterpError(
            f"Any of {listing(candidates)} could be the logits. Choose one with logits=NAME."
            if readouts
            else "The module returns nothing with one value a class. Point to it with logits=."
        )
    return readouts[0]


def _undo_squashing(traces: Sequence[Trace], source: Source, raw: list[str]) -> LogitReadout:
    """Logits recovered from probabilities would be infinite on a confident text."""
    values = [fetch(trace, source).flatten() for trace in traces]
    outputs = len(values[0])

    def comes_from(name: str, squash: Callable[[Tensor], Tensor]) -> bool:
        pairs = zip(values, traces, strict=True)
        return all(close(value, squash(trace.seen[name].flatten())) for value, trace in pairs)

    for name in reversed(raw):
        if comes_from(name, torch.sigmoid) or comes_from(name, torch.nn.functional.logsigmoid):
            if outputs > 1:
                raise InterpError(
                    "The module gives each output its own sigmoid, so they are not one choice "
                    "among classes. Return a single output's logit from forward."
                )
            return LogitReadout(name, 1)
        if outputs > 1 and (
            comes_from(name, lambda z: z.softmax(0)) or comes_from(name, lambda z: z.log_softmax(0))
        ):
            return LogitReadout(name, outputs)
    return LogitReadout(source, outputs, outputs > 1 and all(map(_is_distribution, values)))


def _is_distribution(values: Tensor) -> bool:
    """Along the last axis."""
    return bool((values >= 0).all() and ((values.sum(-1) - 1).abs() < 1e-3).all())


def _as_attention(
    traces: Sequence[Trace], source: Source, spans: Sequence[tuple[int, int]]
) -> AttentionReadout | None:
    for times in zip(*spans, strict=True):
        tensors = [fetch(trace, source) for trace in traces]
        hops = {tensor.numel() / time for tensor, time in zip(tensors, times, strict=True)}
        if len(hops) == 1 and (count := hops.pop()).is_integer() and 1 <= count <= limits.HOPS:
            for last in (False, True):
                shape = (-1, int(count)) if last else (int(count), -1)
                grids = (tensor.detach().reshape(shape) for tensor in tensors)
                if all(_is_distribution(grid.T if last else grid) for grid in grids):
                    return AttentionReadout(source, int(count), last)
    return None


def find_attention(
    traces: Sequence[Trace],
    spans: Sequence[tuple[int, int]],
    logits: LogitReadout,
    chosen: Source | None,
) -> AttentionReadout:
    """The last distribution over tokens on the way to the logits, or else one that is returned.

    `spans` holds each probe's length with and without padding.
    """
    found = {
        name: readout for name in _common(traces) if (readout := _as_attention(traces, name, spans))
    }
    if chosen:
        readout = (
            found.get(chosen) if isinstance(chosen, str) else _as_attention(traces, chosen, spans)
        )
        if readout is None:
            raise InterpError(
                f"The chosen attention does not sum to one over the tokens; these do: "
                f"{listing(found) or 'none'}."
            )
        return readout
    trace = traces[0]
    used = [name for name in found if _feeds(trace.seen[name], logits(trace, 1))]
    final = [
        name
        for name in used
        if not any(
            _feeds(trace.seen[name], trace.seen[later]) for later in used[used.index(name) + 1 :]
        )
    ] or [name for name in found if name.startswith("output")]

    def alike(first: str, second: str) -> bool:
        pairs = zip(traces, spans, strict=True)
        return all(close(found[first](t, *span), found[second](t, *span)) for t, span in pairs)

    if not final:
        raise InterpError(
            "Nothing in the module sums to one over the tokens, so it has no attention to explain. "
            "If it has, return it from forward, or point to it with attention=."
        )
    # The softmax itself, rather than a view of it, is where the attention can be held constant.
    roots = list(
        dict.fromkeys(next(n for n in (*used, *final) if alike(n, name)) for name in final)
    )
    if len(roots) > 1:
        raise InterpError(
            f"The module has several attentions, {listing(roots)}. Choose one with attention=NAME."
        )
    return found[roots[0]]


def _feeds(early: Tensor, late: Tensor) -> bool:
    if not (early.requires_grad and late.requires_grad):
        return False
    (gradient,) = torch.autograd.grad(late.sum(), early, retain_graph=True, allow_unused=True)
    return gradient is not None
