"""Ranks methods by how well they find a planted shortcut."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import rankdata

from interp.data.shortcuts import CUES, Shortcut
from interp.engine.choosing import make_backend
from interp.engine.options import Options
from interp.methods.protocol import Method
from interp.methods.scoring import classify, run_method
from interp.models.model import Model
from interp.stats.intervals import estimates

RELIANCE = 0.95


def rank_methods(
    model: Model,
    shortcut: Shortcut,
    texts: Sequence[str],
    methods: Sequence[Method],
    options: Options,
) -> dict[str, Any]:
    """On held-out texts. Only a model that follows the shortcut makes it a ground truth."""
    random = np.random.default_rng([options.seed, 1])
    planted, labels = zip(*(shortcut.planted(text, random) for text in texts), strict=True)
    backend, encoded = make_backend(model, options), [model.encode(text) for text in planted]
    cues = [np.isin(text.tokens, CUES) for text in encoded]
    followed = backend.logits([text.example for text in encoded]).argmax(1) == labels
    stripped = [text.example.without(cue) for text, cue in zip(encoded, cues, strict=True)]
    result: dict[str, Any] = {
        "shortcut": shortcut.kind,
        "texts": len(texts),
        "accuracy_with_shortcut": float(followed.mean()),
        "accuracy_without": float((backend.logits(stripped).argmax(1) == labels).mean()),
        "relied_on": bool(followed.mean() >= RELIANCE),
        "methods": [],
    }
    if not result["relied_on"]:
        return result
    kept = np.flatnonzero(followed)
    cases = classify(backend, options, [encoded[index] for index in kept])
    for method in methods:
        rows = []
        for index, scores in enumerate(run_method(method, cases)):
            cue = cues[kept[index]]
            found = cases.places(index, scores)[cue] < cue.sum()
            rows.append({"precision": found.mean(), "rank": rankdata(-scores)[cue].mean()})
        result["methods"].append(
            {"method": method.name} | estimates(pd.DataFrame(rows), options.seed)
        )
    result["methods"].sort(key=lambda row: (-row["precision"]["mean"], row["rank"]["mean"]))
    return result
