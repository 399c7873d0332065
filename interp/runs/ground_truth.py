"""Ranks methods by how well they find a planted shortcut."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import scipy

from interp.data.shortcuts import Shortcut
from interp.engine.choosing import make_backend
from interp.engine.options import Options
from interp.methods.protocol import Method
from interp.methods.scoring import classify, run_method
from interp.models.model import Model
from interp.records import TEXT_NOUNS, Nouns
from interp.runs.wording import counted, joined, method_name
from interp.stats.intervals import bounds, estimates, proportion

RELIANCE = 0.95
FINDS = 0.75  # The precision from which a method is worth recommending.


def rank_methods(
    model: Model,
    shortcut: Shortcut,
    texts: Sequence[Any],
    methods: Sequence[Method],
    options: Options,
) -> dict[str, Any]:
    """On held-out texts. Only a model that follows the shortcut makes it a ground truth."""
    random = np.random.default_rng([options.seed, 1])
    planted, labels = zip(*(shortcut.planted(text, random) for text in texts), strict=True)
    backend, corpus = (
        make_backend(model, options),
        shortcut.corpus("planted", planted, [None] * len(texts)),
    )
    encoded = [model.encode(corpus, row) for row in range(len(corpus))]
    cues = [shortcut.places(text.tokens, text.example) for text in encoded]
    followed = backend.logits([text.example for text in encoded]).argmax(1) == labels
    stripped = [model.without(text.example, cue) for text, cue in zip(encoded, cues, strict=True)]
    result: dict[str, Any] = {
        "shortcut": shortcut.kind,
        "nouns": model.domain.nouns._asdict(),
        "texts": len(texts),
        "accuracy_with_shortcut": float(followed.mean()),
        "accuracy_without": float((backend.logits(stripped).argmax(1) == labels).mean()),
        "relied_on": bool(followed.mean() >= RELIANCE),
        "methods": [],
        "recommended": None,
    }
    if not result["relied_on"]:
        return result
    kept = np.flatnonzero(followed)
    cases = classify(backend, options, [encoded[index] for index in kept])
    scored = {method.name: run_method(method, cases) for method in methods}
    for method in methods:
        rows = []
        for index, scores in enumerate(scored[method.name]):
            cue = cues[kept[index]]
            found = cases.places(index, scores)[cue] < cue.sum()
            rows.append(
                {"precision": found.mean(), "rank": scipy.stats.rankdata(-scores)[cue].mean()}
            )
        table = pd.DataFrame(rows)
        means = estimates(table, options.seed) | {"precision": proportion(table["precision"])}
        result["methods"].append({"method": method.name, **means})
    result["methods"].sort(
        key=lambda row: (-row["precision"]["mean"], row["rank"]["mean"], row["method"])
    )
    result["example"] = {
        "text": corpus.texts[kept[0]],
        "tokens": list(cases.tokens[0]),
        "planted": np.array(cases.tokens[0])[cues[kept[0]]].tolist(),
        "unknown": encoded[kept[0]].unknown.tolist(),
        "classes": list(model.classes),
        "label": labels[kept[0]],
        "scores": {name: scores[0].tolist() for name, scores in scored.items()},
        "signed": [method.name for method in methods if method.signed],
    }
    if channels := model.domain.channel_names:
        result["example"] |= {"channels": channels, "values": cases.examples[0].values.tolist()}
    return result | _recommendation(result["methods"], model.domain.nouns)


def _recommendation(
    ranked: Sequence[Mapping[str, Any]], nouns: Nouns = TEXT_NOUNS
) -> dict[str, Any]:
    best, *others = ranked
    name, (least, precision, _) = method_name(best["method"]), bounds(best["precision"])
    examples = counted(best["precision"]["n"], nouns.example)
    found = f"{precision:.0%} of the planted {nouns.forms['positions']} in {examples}"
    if precision < FINDS:
        return {
            "headline": "None of these methods finds the shortcut reliably.",
            "advice": f"The best, {name}, finds {found}. Try others.",
        }
    tied = [row["method"] for row in ranked if row["precision"]["mean"] == precision]
    close = [
        row["method"]
        for row in others
        if row["method"] not in tied and bounds(row["precision"])[2] >= least
    ]
    headline = f"Use {name}."
    advice = f'It finds {found} (`methods="{best["method"]}"`).'
    if len(tied) > 1:
        headline = f"Use {joined([*map(method_name, tied)], 'or')}: they are tied."
        advice = f'Each finds {found} (`methods="{",".join(tied)}"`).'
    if close:
        names = joined([*map(method_name, close)])
        advice += f" These {nouns.example}s are too few to rank {names} lower."
    for row in others:
        if row["method"] == "attention" and "attention" not in (*tied, *close):
            advice += f" Attention finds {row['precision']['mean']:.0%}."
    return {"recommended": best["method"], "headline": headline, "advice": advice}
