"""Drives the rules of many texts at once, so that their nodes fill each batch."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from interp.data.example import Example
from interp.engine import quadrature
from interp.engine.backend import Backend
from interp.engine.options import Options
from interp.engine.quadrature import Integral, Rule

SAMPLES_AT_ONCE = 2**24  # Nodes times tokens.


def integrated_gradients(
    backend: Backend, texts: Sequence[Example], classes: NDArray, logits: NDArray, options: Options
) -> list[Integral]:
    """`logits` are those of the texts themselves."""
    if options.steps is None:
        rules = [quadrature.adaptive(options.tolerance, options.max_nodes) for _ in texts]
    else:
        ends = backend.target.values(logits, classes)
        rules = [quadrature.fixed(options.steps, end, options.tolerance) for end in ends]
    work = np.cumsum([len(text) * (options.steps or 128) for text in texts]) // SAMPLES_AT_ONCE
    results: dict[int, Integral] = {}
    for window in np.split(np.arange(len(texts)), np.flatnonzero(np.diff(work)) + 1):
        results |= _solve(backend, {int(index): rules[index] for index in window}, texts, classes)
    return [results[index] for index in range(len(texts))]


def _solve(
    backend: Backend, rules: dict[int, Rule], texts: Sequence[Example], classes: NDArray
) -> dict[int, Integral]:
    wanted = {index: next(rule) for index, rule in rules.items()}
    results = {}
    while wanted:
        owners = np.repeat(list(wanted), [len(nodes) for nodes in wanted.values()])
        values, integrand = backend.gradients(
            [texts[owner] for owner in owners],
            classes[owners],
            np.concatenate(list(wanted.values())),
        )
        stop = 0
        for index, nodes in list(wanted.items()):
            start, stop = stop, stop + len(nodes)
            try:
                with np.errstate(invalid="ignore"):
                    wanted[index] = rules[index].send(
                        (values[start:stop], np.array(integrand[start:stop]))
                    )
            except StopIteration as finished:
                results[index] = finished.value
                del wanted[index]
    return results
