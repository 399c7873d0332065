"""Brings what earlier releases stored up to the present format, in memory only."""

from typing import Any, cast

from interp.records import UNMEASURED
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
_VERSION_1_COSTLY = ("faithfulness", "attention_tests", "randomisation")
_EARLIER_RULE = (
    "This run was made by release 0.1, and its verdict by an earlier rule, which could say yes to "
    "attention that misses a deciding word. Recall and blind spots were not measured."
)


def from_version_1(summary: dict[str, Any]) -> Summary:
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
        "model": summary["model"] | {"family": None, "task": "single-label"},
        "data": summary["data"]
        | {"different": summary["data"]["analysed"], "copies": 0, "read": ""},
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
    migrated = cast(Summary, summary | changes)
    migrated["cautions"] = [_EARLIER_RULE, *find_cautions(migrated)]
    return migrated
