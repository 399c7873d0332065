"""Drives the rules of many texts at once, so that their nodes fill each batch."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from interp.data.vocabulary import Ids
from interp.engine import quadrature
from interp.engine.backend import Backend
from interp.engine.options import Options
from interp.engine.panels import weigh_panels
from interp.engine.quadrature import Integral, Rule
from interp.errors import InterpError

SAMPLES_AT_ONCE = 2**24  # Nodes times tokens.
CHECK_TEXTS, CHECK_TOKENS, CHECK_LIMIT = 3, 1_000, 0.02


def integrated_gradients(
    backend: Backend, texts: Sequence[Ids], classes: NDArray, logits: NDArray, options: Options
) -> list[Integral]:
    """`logits` are those of the texts themselves."""
    if options.steps is None:
        rules = [quadrature.adaptive(options.tolerance, options.max_nodes) for _ in texts]
    else:
        ends = backend.targets(logits, classes)
        rules = [quadrature.fixed(options.steps, end, options.tolerance) for end in ends]
    work = np.cumsum([len(text) * (options.steps or 128) for text in texts]) // SAMPLES_AT_ONCE
    results: dict[int, Integral] = {}
    for window in np.split(np.arange(len(texts)), np.flatnonzero(np.diff(work)) + 1):
        results |= _solve(backend, {int(index): rules[index] for index in window}, texts, classes)
    return [results[index] for index in range(len(texts))]


def _solve(
    backend: Backend, rules: dict[int, Rule], texts: Sequence[Ids], classes: NDArray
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


def check_against_captum(
    backend: Backend, texts: Sequence[Ids], options: Options
) -> dict[str, float] | None:
    """Recompute a few texts with Captum at the same nodes, and stop if the two disagree."""
    if backend.name == "captum" or not texts:
        return None
    texts = [text[:CHECK_TOKENS] for text in texts[:CHECK_TEXTS]]
    logits = backend.logits(texts)
    classes = logits.argmax(1)
    captum = replace(options, engine="captum", device="cpu").backend(backend.model)
    differences = []
    integrals = integrated_gradients(backend, texts, classes, logits, options)
    for text, explained, ours in zip(texts, classes, integrals, strict=True):
        count = len(ours.nodes)
        values, rows = captum.gradients([text] * count, [explained] * count, ours.nodes)
        integrand = np.array(rows)
        if not np.isfinite(integrand).all():
            continue
        # Inside a spike, rounding changes the integrand's size, and so the weight that suits it.
        weights = ours.weights if options.steps else weigh_panels(ours.nodes, values, integrand)[0]
        theirs = quadrature.weighted_sum(weights, integrand)
        # Saturated gates leave float32 noise, which is no share of scores that are all zero.
        difference = float(np.abs(ours.scores - theirs).sum() / (np.abs(theirs).sum() + 1e-3))
        if not difference <= CHECK_LIMIT + (0 if ours.converged else ours.error):
            raise InterpError(
                f"The fused engine and Captum differ by {difference:.1%} on this model, so the "
                "analysis stopped. Run it with --engine captum."
            )
        differences.append(difference)
    return {"texts": len(differences), "difference": max(differences, default=0.0)}
