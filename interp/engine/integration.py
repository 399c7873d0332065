"""Drives the rules of many texts at once, so that their nodes fill each batch."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from interp.data.example import Example
from interp.engine.backend import Backend
from interp.engine.options import Options
from interp.engine.precision import Plan, plan
from interp.engine.quadrature import Integral
from interp.engine.target import Targets

SAMPLES_AT_ONCE = 2**24  # Nodes times tokens.


def integrated_gradients(
    backend: Backend, texts: Sequence[Example], targets: Targets, logits: NDArray, options: Options
) -> list[Integral]:
    """`logits` are those of the texts themselves."""
    ends, has_kinks = targets.values(logits), backend.model.network.has_kinks
    plans = [plan(options, end, backend.can_round, has_kinks) for end in ends]
    work = (
        np.cumsum([text.values.size * (options.steps or 128) for text in texts]) // SAMPLES_AT_ONCE
    )
    results: dict[int, Integral] = {}
    for window in np.split(np.arange(len(texts)), np.flatnonzero(np.diff(work)) + 1):
        results |= _solve(backend, {int(index): plans[index] for index in window}, texts, targets)
    return [results[index] for index in range(len(texts))]


def _solve(
    backend: Backend, plans: dict[int, Plan], texts: Sequence[Example], targets: Targets
) -> dict[int, Integral]:
    requests = {index: next(each) for index, each in plans.items()}
    results = {}
    while requests:
        # Float32 nodes wait for the others to end, and then fill their batches together.
        rounded = any(request.rounded for request in requests.values())
        wanted = {index: each.nodes for index, each in requests.items() if each.rounded == rounded}
        owners = np.repeat(list(wanted), [len(nodes) for nodes in wanted.values()])
        values, integrand = backend.gradients(
            [texts[owner] for owner in owners],
            targets[owners],
            np.concatenate(list(wanted.values())),
            rounded=rounded,
        )
        stop = 0
        for index, nodes in wanted.items():
            start, stop = stop, stop + len(nodes)
            try:
                with np.errstate(invalid="ignore"):
                    answer = values[start:stop], np.array(integrand[start:stop])
                    requests[index] = plans[index].send(answer)
            except StopIteration as finished:
                results[index] = finished.value
                del requests[index]
    return results
