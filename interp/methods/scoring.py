"""Classifies texts and runs methods on them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from interp.data.corpus import Corpus
from interp.data.labels import Truth
from interp.engine.backend import Backend
from interp.engine.options import Options
from interp.errors import InterpError, Unsupported
from interp.methods.contrast import choose_classes
from interp.methods.protocol import Cases, Method
from interp.models.domain import Encoded
from interp.records import Convergence, Reading

BLOCK_TEXTS, BLOCK_SIZE = 250, 500_000
ROUNDING = 1e-5  # In the sum of a text's attention.

Scores = dict[str, list[NDArray[np.float32]]]
"""For each method, an array a text."""


def blocks(rows: Sequence[int], corpus: Corpus, most: int = BLOCK_TEXTS) -> list[list[int]]:
    """Runs of `rows` small enough to keep memory bounded."""
    groups: list[list[int]] = []
    total = 0
    for row in rows:
        total += (size := corpus.size(row))
        if not groups or len(groups[-1]) == most or total > BLOCK_SIZE:
            groups.append([])
            total = size
        groups[-1].append(row)
    return groups


def classify(
    backend: Backend, options: Options, encoded: Sequence[Encoded], truths: Sequence[Truth] = ()
) -> Cases:
    examples = [text.example for text in encoded]
    logits, channels = backend.forward(examples)
    if not np.isfinite(logits).all():
        raise InterpError("The model's output on this input is NaN or infinite. Check its weights.")
    classes, against = choose_classes(backend.model, options, logits, truths)
    tokens, targets = [text.tokens for text in encoded], backend.targets(classes, against)
    return Cases(backend, options, tokens, examples, logits, _attention(channels, classes), targets)


def reclassify(cases: Cases, **changes: Any) -> Cases:
    """With the same explained classes, under another `backend` or on other `examples`."""
    changed = replace(cases, **changes)
    logits, channels = changed.backend.forward(changed.examples)
    return replace(changed, logits=logits, weights=_attention(channels, changed.classes))


def _attention(channels: Sequence[NDArray], classes: NDArray) -> list[NDArray]:
    """A model has one attention for all classes, or one for each."""
    return [
        each[:, explained if each.shape[1] > 1 else 0]
        for each, explained in zip(channels, classes, strict=True)
    ]


def run_method(method: Method, cases: Cases) -> list[NDArray[np.float32]]:
    try:
        scores = [np.asarray(each, np.float32) for each in method(cases)]
    except Unsupported as reason:
        raise Unsupported(f"{method.name} cannot run here. {reason} Leave it out.") from reason
    if [each.shape for each in scores] != [(example.units,) for example in cases.examples]:
        each = cases.backend.model.domain.nouns.fill("each {position} of each {example}")
        raise Unsupported(f"{method.name} must give one score for {each}.")
    return scores


def run_methods(methods: Sequence[Method], cases: Cases) -> Scores:
    scores = {method.name: run_method(method, cases) for method in methods}
    for name, values in scores.items():
        if not np.isfinite(np.concatenate(values)).all():
            raise InterpError(
                f"{name} is NaN or infinite on this input. Check the model on others like it."
            )
    return scores


def readings(cases: Cases, encoded: Sequence[Encoded], scores: Scores) -> list[Reading]:
    found = []
    for index, text in enumerate(encoded):
        convergence = None
        if "ig" in scores:
            ig = cases.integrals[index]
            convergence = Convergence(len(ig.nodes), ig.error, ig.residual, ig.converged)
        unknown = int(text.unknown.sum())
        elsewhere = 1 - float(cases.attention[index].sum(dtype=np.float64))
        padding = elsewhere if elsewhere > ROUNDING else 0.0
        found.append(Reading(len(text.tokens), text.truncated, unknown, padding, convergence))
    return found
