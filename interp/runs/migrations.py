"""Brings what earlier releases stored up to the present format, in memory only."""

from typing import Any, cast

import pandas as pd

from interp.records import TEXT_NOUNS, UNMEASURED
from interp.runs.cautions import find_cautions
from interp.runs.summary import Summary

VERSION_1_TABLES = ("examples", "tokens", "agreement", "faithfulness", "randomisation", "words")
_VERSION_1_MEASURES = {
    "agreement": ("Agreement", "Do attention and the other methods pick the same words?"),
    "faithfulness": ("Faithfulness", "Does deleting a method's top words weaken the prediction?"),
    "attention_tests": ("Attention tests", "Does the model need these particular weights?"),
    "randomisation": ("Randomisation", "Do the scores change as layers are reinitialised?"),
    "words": ("Words", "Where attention and attribution go. A weight of 1 is an even share."),
    "trust": ("Trust", "How far can the numbers be relied on?"),
}
_CLASSIFIES_TEXTS = {
    "nouns": TEXT_NOUNS._asdict(),
    "confidence": "probability",
    "channels": [],
    "unit": "",
    "deviations": [],
}
_VERSION_1_COSTLY = ("faithfulness", "attention_tests", "randomisation")
_VERSION_1_RULE = (
    "This run was made by release 0.1, and its verdict by an earlier rule, which could say yes to "
    "attention that misses a deciding word. Recall and blind spots were not measured."
)
_VERSION_2_RULE = (
    "This run was made by release 0.2, and its verdict by an earlier rule. That rule missed "
    "evidence that is repeated, and gave credit for weights too faint to see. Analyse the model "
    "again for a verdict by the present rule."
)
_VERSION_2_INFLUENCE = (
    "we deleted each token in turn, and measured how much of the resulting change lay in the most "
    "attended 5, 10 and 20% of tokens (recall), and how often the most influential token was in "
    "the less attended half (blind spots)"
)


def migrated(summary: dict[str, Any]) -> dict[str, Any]:
    """It keeps its `format_version`, and all else that was stored."""
    if summary["format_version"] == 1:
        return _from_version_2(_from_version_1(summary))
    if summary["format_version"] == 2:
        return _from_version_2(summary | {"cautions": [_VERSION_2_RULE, *summary["cautions"]]})
    return summary


def migrated_examples(examples: pd.DataFrame) -> pd.DataFrame:
    """Version 1 did not store whether a prediction was right."""
    if "correct" in examples:
        return examples
    return examples.assign(correct=examples["label"] == examples["prediction"])


def _from_version_2(summary: dict[str, Any]) -> dict[str, Any]:
    """That version had a sample of a fixed size, and no verdict on single texts."""
    changes = {
        "verdict": summary["verdict"] | {"borderline": False, "between": [], "earlier_rule": True},
        "settings": summary["settings"] | {"growing_sample": False, "span": None, "fill": None},
        "model": summary["model"] | _CLASSIFIES_TEXTS,
        "data": summary["data"] | {"clusters": None},
        "intervals": "95% percentile bootstraps over texts",
    }
    if "influence" in summary:
        described = summary["measures"]["influence"] | {"method": _VERSION_2_INFLUENCE}
        changes |= {
            "intervals": f"{changes['intervals']}, or Wilson's for blind spots",
            "influence": summary["influence"] | {"decided_unseen": UNMEASURED, "text_levels": {}},
            "measures": summary["measures"] | {"influence": described},
        }
    return summary | changes


def _from_version_1(summary: dict[str, Any]) -> dict[str, Any]:
    """That version had a fixed set of measures, and an empty entry for any that did not run."""
    reason = next(iter(summary["not_run"].values()), "No text of the sample could be read.")
    not_run = {name: reason for name in _VERSION_1_COSTLY if not summary[name]}
    unmeasured = {
        "findings": [],
        "recall": UNMEASURED,
        "blind_spots": UNMEASURED,
        "missed_words": [],
    }
    advice = "Analyse the model again for a verdict by the present rule."
    changes = {
        "verdict": summary["verdict"] | unmeasured | {"advice": advice},
        "model": summary["model"] | _CLASSIFIES_TEXTS | {"family": None, "task": "single-label"},
        "data": summary["data"]
        | {"different": summary["data"]["analysed"], "copies": 0, "clusters": None, "read": ""},
        "settings": summary["settings"] | {"against": None, "by": None},
        "chance": None,
        "measures": {
            name: {"title": title, "about": about, "costly": name in _VERSION_1_COSTLY}
            for name, (title, about) in _VERSION_1_MEASURES.items()
        },
        "not_run": not_run,
        "tables": [name for name in VERSION_1_TABLES if name not in not_run],
        "trust": {"ig": None, "known_in_lower_case": 0, "training_texts": 0} | summary["trust"],
    }
    summary = summary | changes
    return summary | {"cautions": [_VERSION_1_RULE, *find_cautions(cast(Summary, summary))]}
