"""What a comparison of runs comes to, in plain words."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypedDict

import pandas as pd

from interp.measures.levels import LEAST_TEXTS
from interp.records import Estimate, Nouns
from interp.runs.summary import Summary, Verdict
from interp.runs.wording import (
    counted,
    is_repaired,
    joined,
    nouns_of,
    repair_note,
    share,
    with_interval,
)
from interp.stats.intervals import bounds

ALIKE_PREDICTIONS, ALIKE_ATTENTION = 0.9, 0.1  # A share of the texts, and a divergence in nats.
ALIKE_RANKS = 0.8  # Kendall's τ.
Estimator = Callable[[pd.DataFrame], dict[Any, Estimate]]


class Conclusion(TypedDict):
    headline: str
    sentences: list[str]


def conclude(
    summaries: Mapping[str, Summary],
    pairs: Sequence[Mapping[str, Any]],
    correct: pd.DataFrame,
    estimate: Estimator,
) -> Conclusion:
    """`correct` has a column a run and a row a labelled text."""
    names = defaultdict(list)
    for name, summary in summaries.items():
        names[_kind(summary["verdict"])].append(name)
    nouns = nouns_of(next(iter(summaries.values())))
    sentences = [*_recall(summaries), *_accuracy(correct, nouns, estimate)]
    sentences.append(_likeness(pairs, nouns))
    sentences += [repair_note(name) for name, each in summaries.items() if is_repaired(each)]
    if names["unsettled"]:
        unsettled = joined(names["unsettled"], "or")
        sentences.append(
            f"There is no settled verdict on {unsettled}. Each run's own report says why."
        )
    return Conclusion(headline=_headline(names, len(summaries)), sentences=sentences)


def _kind(verdict: Verdict) -> str:
    possible = {verdict["level"], *verdict["between"]}
    if verdict["earlier_rule"]:
        return "unsettled"
    if possible == {"faithful"}:
        return "sound"
    return "unsound" if possible <= {"partly", "unfaithful"} else "unsettled"


def _headline(names: Mapping[str, list[str]], count: int) -> str:
    sound, unsound = names["sound"], names["unsound"]
    if len(sound) == count:
        return "You can show the attention of any of these models."
    if len(unsound) == count:
        return "The attention of none of these models can be relied on."
    if sound:
        but = f", but not that of {joined(unsound, 'or')}" if unsound else ""
        return f"You can show the attention of {joined(sound)}{but}."
    if unsound:
        return f"Do not rely on the attention of {joined(unsound, 'or')}."
    return "These runs do not settle whose attention can be shown."


def _recall(summaries: Mapping[str, Summary]) -> list[str]:
    verdicts = {name: each["verdict"] for name, each in summaries.items()}
    recalls = {name: each["recall"] for name, each in verdicts.items() if not each["earlier_rule"]}
    ranked = sorted(
        (name for name in recalls if recalls[name]["n"] >= LEAST_TEXTS),
        key=lambda name: -bounds(recalls[name])[1],
    )
    if len(ranked) < 2:
        return []
    best, *others = ranked
    behind = [name for name in others if bounds(recalls[name])[2] < bounds(recalls[best])[0]]
    lead = f"clearly ahead of {joined(behind)}" if behind else "but is not clearly ahead"
    return [
        f"The attention of {best} has the highest recall, {with_interval(recalls[best])}, {lead}."
    ]


def _accuracy(correct: pd.DataFrame, nouns: Nouns, estimate: Estimator) -> list[str]:
    """By paired differences, since the models answered the same texts."""
    if len(correct) < LEAST_TEXTS:
        return []
    right, texts = (
        correct.astype(float),
        f"these {counted(len(correct), f'labelled {nouns.example}')}",
    )
    best = right.mean().idxmax()
    leads = estimate(right.drop(columns=best).rsub(right[best], axis=0))
    if behind := [name for name, lead in leads.items() if bounds(lead)[0] > 0]:
        return [f"{best} is more accurate than {joined(behind)} on {texts}."]
    return [f"Their accuracies on {texts} are too close to rank."]


def _likeness(pairs: Sequence[Mapping[str, Any]], nouns: Nouns) -> str:
    """A claim about the weights must hold for every pair, throughout its intervals."""
    same = [pair["same_prediction"] for pair in pairs]
    lowest, highest = (extreme(each["mean"] for each in same) for extreme in (min, max))
    sentence = f"They make the same prediction on {share(same[0], nouns.example)}"
    if len(pairs) > 1:
        examples = counted(same[0]["n"], nouns.example)
        span = f"{lowest:.0%}" if lowest == highest else f"{lowest:.0%} to {highest:.0%}"
        sentence = f"Any two of them make the same prediction on {span} of {examples}"
    if any(pair["attention_kendall"]["n"] < LEAST_TEXTS for pair in pairs):
        return f"{sentence}."
    divergences = [bounds(pair["attention_jsd"]) for pair in pairs]
    least_tau = min(bounds(pair["attention_kendall"])[0] for pair in pairs)
    if max(high for *_, high in divergences) <= ALIKE_ATTENTION and least_tau >= ALIKE_RANKS:
        return f"{sentence}, and give the {nouns.unit}s nearly the same weights."
    if min(low for low, *_ in divergences) > ALIKE_ATTENTION and lowest >= ALIKE_PREDICTIONS:
        return (
            f"{sentence}, yet weigh the {nouns.unit}s differently. So each model's attention is "
            "one of several that would do."
        )
    return f"{sentence}."


def named_cautions(summaries: Mapping[str, Summary]) -> list[str]:
    """Each run's own cautions, once each, after the names of the runs that they concern."""
    runs = defaultdict(list)
    for name, summary in summaries.items():
        for caution in summary["cautions"]:
            runs[caution].append(name)
    return [f"{joined(names)}: {caution}" for caution, names in runs.items()]
