"""The answer in plain words. docs/methods.md states these rules."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from interp.measures.tables import Tables
from interp.records import find
from interp.runs.summary import Summary, Verdict
from interp.stats.intervals import estimates, rounded

LEAST_TEXTS = 20
LITTLE, MOST = 0.25, 0.75  # Shares of the reference method's gain over random tokens.
NOTABLE = 0.05  # A difference in probability that is worth a sentence.

HEADLINES = {
    "faithful": "Yes: attention points at the words that drive this model.",
    "partly": "In part: attention finds some of the words that drive this model.",
    "unfaithful": "No: attention does not show what drives this model.",
    "inconclusive": "Inconclusive: these texts do not settle whether attention can be trusted.",
    "too-few-texts": "No verdict: too few texts.",
    "not-measured": "No verdict: faithfulness was not measured.",
}
NAMES = {"ig": "integrated gradients", "loo": "leave-one-out"}


def judge(tables: Tables, summary: Summary, seed: int) -> Verdict:
    faithfulness = tables["faithfulness"] if "faithfulness" in summary else pd.DataFrame()
    reference, yardstick = summary["reference"], summary["yardstick"]
    name = NAMES.get(reference, reference)
    differences: dict[str, Any] = {}
    share = None
    if faithfulness.empty:
        level, reasons = "not-measured", ["Agreement alone cannot say which method to trust."]
    elif (count := faithfulness["example"].nunique()) < LEAST_TEXTS:
        level = "too-few-texts"
        reasons = [
            f"A verdict needs {LEAST_TEXTS} texts, and faithfulness was measured on {count}."
        ]
    else:
        drops = faithfulness.pivot(index="example", columns="method", values="comprehensiveness")
        own, gain = drops["attention"] - drops["random"], drops[yardstick] - drops["random"]
        paired = {
            "attention_minus_random": own,
            "reference_minus_random": gain,
            "attention_minus_little": own - LITTLE * gain,
            "attention_minus_most": own - MOST * gain,
        }
        paired["signed_minus_attention"] = drops[reference] - drops["attention"]
        differences.update(estimates(pd.DataFrame(paired), seed))
        level = _level(differences)
        reasons = [
            f"Deleting the most attended words lowers the prediction's probability by "
            f"{drops['attention'].mean():.2f}, against {drops[yardstick].mean():.2f} for the words "
            f"with the largest {name} scores and {drops['random'].mean():.2f} for random words."
        ]
        if level == "partly" and differences["attention_minus_most"]["high"] > 0:
            reasons.append("A larger sample might show attention to be about as good.")
        if reference != yardstick and differences["signed_minus_attention"]["low"] > NOTABLE:
            reasons.append(
                "Attention does not say which way a word pushes: deleting only the words that "
                f"support the prediction lowers it by {drops[reference].mean():.2f}."
            )
        if differences["reference_minus_random"]["low"] > 0:
            share = rounded(own.mean() / gain.mean())
    return {
        "level": level,
        "headline": HEADLINES[level],
        "sentences": reasons + _context(summary, name, with_tests=bool(differences)),
        "share_of_reference": share,
        "differences": differences,
    }


def _level(differences: Mapping[str, Mapping[str, float]]) -> str:
    beats_random = differences["attention_minus_random"]["low"] > 0
    if beats_random and differences["attention_minus_most"]["low"] > 0:
        return "faithful"
    if differences["reference_minus_random"]["low"] <= 0:
        return "inconclusive"
    if differences["attention_minus_little"]["high"] < 0:
        return "unfaithful"
    return "partly" if beats_random else "inconclusive"


def _context(summary: Mapping[str, Any], name: str, with_tests: bool) -> list[str]:
    sentences = []
    tau = find(
        summary["agreement"], measure="kendall", first="attention", second=summary["reference"]
    )
    if tau and tau["mean"] is not None:
        strength = (
            "strongly" if tau["mean"] >= 0.6 else "moderately" if tau["mean"] >= 0.3 else "weakly"
        )
        relation = f"agree {strength}" if tau["mean"] > 0.05 else "do not agree"
        sentences.append(
            f"The rankings of attention and {name} {relation} (Kendall τ {tau['mean']:.2f})."
        )
    if with_tests and (tests := summary.get("attention_tests")):
        shuffled, distance = (
            tests[key]["mean"] for key in ("permutation_change", "adversarial_jsd")
        )
        sentences.append(
            f"Shuffling the weights moves the probability by {shuffled:.2f}, and other attention, "
            f"{distance:.2f} nats away out of a possible 0.69, keeps it within 0.01."
        )
    if unconverged := (summary["trust"]["ig"] or {}).get("unconverged_texts"):
        sentences.append(f"Integrated gradients did not converge on {unconverged:,} of the texts.")
    return sentences
