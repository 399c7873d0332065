"""Finds the logits among the tensors of traced probes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from interp import limits
from interp.adopt.wrapping.tracing import Source, Trace, close, returned
from interp.errors import InterpError, listing
from interp.models.network import two_logits
from interp.models.task import MULTI_LABEL, SINGLE_LABEL, Task

_SQUASHES: dict[Task, tuple[Callable[[Tensor], Tensor], ...]] = {
    MULTI_LABEL: (torch.sigmoid, torch.nn.functional.logsigmoid),
    SINGLE_LABEL: (lambda logits: logits.softmax(1), lambda logits: logits.log_softmax(1)),
}


@dataclass(frozen=True)
class LogitReadout:
    """`task` is set where a final softmax or sigmoid shows it."""

    source: Source
    outputs: int
    task: Task | None = None
    take_log: bool = False

    def __call__(self, trace: Trace, rows: int) -> Tensor:
        """Rows that only filled the batch up are left out."""
        values = trace[self.source].reshape(-1, self.outputs)[:rows]
        if self.take_log:
            return values.log()
        return two_logits(values) if self.outputs == 1 else values


def find_logits(traces: Sequence[Trace], rows: int, chosen: Source | None) -> LogitReadout:
    """The returned tensor of fixed size, traced back through a final softmax or sigmoid.

    Each trace is of one text, in so many rows.
    """

    def has_fixed_size(name: str) -> bool:
        try:
            (size,) = {trace[name].numel() for trace in traces}
        except (ValueError, LookupError):
            return False
        return size % rows == 0 and 0 < size // rows <= limits.CLASSES

    candidates: list[Source] = [
        name for name, _ in returned(traces[0].output) if has_fixed_size(name)
    ]
    if isinstance(chosen, str) and not has_fixed_size(chosen):
        raise InterpError(f"`logits={chosen}` is none of the candidates, {listing(candidates)}.")
    # Counted from the end, since a cell written by hand makes calls for every token.
    kinds = [kind for kind in traces[0].calls if kind.endswith(".input")]
    raw = [kind.replace(".", f"#{at}.") for at in (-1, -2) for kind in kinds]
    first, raw = traces[0], list(filter(has_fixed_size, [*raw, "linear#-1"]))
    raw.sort(key=lambda name: -first.order.index(first.from_the_start(name)))
    readouts = [
        _undo_squashing(traces, rows, each, raw) for each in ([chosen] if chosen else candidates)
    ]
    if len(readouts) > 1:  # Beside states or contexts, logits are what came last.
        latest = [each for each in readouts if raw and close(first[each.source], first[raw[0]])]
        squashed = [each for each in latest if each.task]
        readouts = (squashed or latest)[:1] or readouts
    if len(readouts) != 1:
        raise InterpError(
            f"Any of {listing(candidates)} could be the logits. Choose one with `logits=`."
            if readouts
            else "The module returns nothing with one value a class. Point to it with `logits=`."
        )
    return readouts[0]


def _undo_squashing(
    traces: Sequence[Trace], rows: int, source: Source, raw: list[str]
) -> LogitReadout:
    """Logits recovered from probabilities would be infinite on a confident text."""
    values = [trace[source].reshape(rows, -1) for trace in traces]
    outputs = values[0].shape[1]
    for name in raw:
        inputs = [trace[name].reshape(rows, -1) for trace in traces]
        for task, squashes in _SQUASHES.items():
            if any(all(map(close, values, map(squash, inputs))) for squash in squashes):
                return LogitReadout(name, outputs, task if outputs > 1 else None)
    if outputs > 1 and all(map(is_distribution, values)):
        return LogitReadout(source, outputs, SINGLE_LABEL, take_log=True)
    return LogitReadout(source, outputs)


def is_distribution(values: Tensor) -> bool:
    """Along the last axis."""
    return bool((values >= 0).all() and ((values.sum(-1) - 1).abs() < 1e-3).all())
