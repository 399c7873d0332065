"""Classifies texts and runs methods on them."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from interp.engine.backend import Backend
from interp.engine.options import Options
from interp.errors import InterpError, Unsupported
from interp.methods.protocol import Cases, Method
from interp.models.model import Encoded
from interp.study.explanation import Convergence, ScoredText

BLOCK_TEXTS, BLOCK_CHARACTERS = 250, 500_000


def blocks(rows: Sequence[int], texts: Sequence[str], most: int = BLOCK_TEXTS) -> list[list[int]]:
    """Runs of `rows` small enough to keep memory bounded."""
    groups: list[list[int]] = []
    characters = 0
    for row in rows:
        characters += len(texts[row])
        if not groups or len(groups[-1]) == most or characters > BLOCK_CHARACTERS:
            groups.append([])
            characters = len(texts[row])
        groups[-1].append(row)
    return groups


def classify(backend: Backend, options: Options, encoded: Sequence[Encoded]) -> Cases:
    ids = [text.ids for text in encoded]
    logits, attention = backend.forward(ids)
    if not np.isfinite(logits).all():
        raise InterpError("The model's output on this text is NaN or infinite. Check its weights.")
    chosen = options.class_index(backend.model)
    classes = logits.argmax(1) if chosen is None else np.full(len(ids), chosen)
    return Cases(
        backend, options, [text.tokens for text in encoded], ids, logits, attention, classes
    )


def run_method(method: Method, cases: Cases) -> list[NDArray[np.float32]]:
    try:
        scores = [np.asarray(each, np.float32) for each in method(cases)]
    except Unsupported as reason:
        raise Unsupported(f"{method.name} cannot run here: {reason}. Leave it out.") from reason
    if [each.shape for each in scores] != [ids.shape for ids in cases.ids]:
        raise Unsupported(f"{method.name} must give one score for each token of each text.")
    return scores


def score_texts(
    cases: Cases, texts: Sequence[str], encoded: Sequence[Encoded], methods: Sequence[Method]
) -> list[ScoredText]:
    model = cases.backend.model
    scores = {method.name: run_method(method, cases) for method in methods}
    for name, values in scores.items():
        if not np.isfinite(np.concatenate(values)).all():
            raise InterpError(f"{name} is NaN or infinite on this text. Check the model's weights.")
    probabilities = softmax(cases.logits.astype(np.float64), axis=1)
    framed = model.network.pad_to or model.vocabulary.markers
    signed = frozenset(method.name for method in methods if method.signed)

    def convergence(index: int) -> Convergence:
        integral = cases.integrals[index]
        return Convergence(
            len(integral.nodes), integral.error, integral.residual, integral.converged
        )

    return [
        ScoredText(
            text=text,
            tokens=each.tokens,
            unknown=np.asarray(each.ids == model.vocabulary.unknown),
            truncated=each.truncated,
            classes=model.classes,
            logits=cases.logits[index],
            probabilities=probabilities[index],
            prediction=int(cases.logits[index].argmax()),
            explained=int(cases.classes[index]),
            scores={name: values[index] for name, values in scores.items()},
            signed=signed,
            padding_attention=max(0.0, 1 - float(cases.attention[index].sum())) if framed else 0.0,
            convergence=convergence(index) if "ig" in scores else None,
        )
        for index, (text, each) in enumerate(zip(texts, encoded, strict=True))
    ]
