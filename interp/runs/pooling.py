"""One verdict for several seeds of a model."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from statistics import mean, stdev
from typing import TypedDict

from interp.runs.levels import HEADLINES, level_of_means
from interp.runs.summary import Level, Summary, Verdict


class Spread(TypedDict):
    """Over seeds."""

    mean: float
    deviation: float
    lowest: float
    highest: float


class PooledVerdict(TypedDict):
    runs: list[str]
    level: Level
    headline: str
    sentences: list[str]
    recall: Spread
    blind_spots: Spread


def pool_seeds(summaries: Mapping[str, Summary]) -> list[PooledVerdict]:
    """For each set of runs that differ only in the model's weights. A model counts once."""
    families: dict[tuple, dict[str, str]] = defaultdict(dict)
    for name, summary in summaries.items():
        model, settings = summary["model"], summary["settings"]
        if summary["verdict"]["findings"] and summary["verdict"]["recall"]["n"]:
            key = (
                model["family"],
                model["max_tokens"],
                *(settings[key] for key in ("target", "target_class", "against")),
            )
            families[key].setdefault(model["fingerprint"], name)
    return [
        _pooled({name: summaries[name]["verdict"] for name in seeds.values()})
        for seeds in families.values()
        if len(seeds) > 1
    ]


def _spread(values: Sequence[float]) -> Spread:
    return Spread(
        mean=mean(values), deviation=stdev(values), lowest=min(values), highest=max(values)
    )


def _pooled(verdicts: Mapping[str, Verdict]) -> PooledVerdict:
    recall = _spread([each["recall"]["mean"] or 0 for each in verdicts.values()])
    blind = _spread([each["blind_spots"]["mean"] or 0 for each in verdicts.values()])
    levels = Counter(each["level"] for each in verdicts.values())
    level = level_of_means(recall["mean"], blind["mean"])
    if len(levels) == 1:
        (level,) = levels
    elif level == "faithful" and (
        "unfaithful" in levels or 2 * levels["faithful"] <= len(verdicts)
    ):
        level = "partly"
    tally = ", ".join(f"{count} {name}" for name, count in levels.most_common())
    sentences = [
        f"Over {len(verdicts)} seeds, attention scores {recall['mean']:.2f} ± "
        f"{recall['deviation']:.2f} (from {recall['lowest']:.2f} to {recall['highest']:.2f}) at "
        "finding the words that matter.",
        f"It misses the most influential word in {blind['mean']:.0%} ± {blind['deviation']:.0%} "
        f"of the texts (from {blind['lowest']:.0%} to {blind['highest']:.0%}).",
        f"The answer depends on the seed: {tally}." if len(levels) > 1 else "Every seed agrees.",
    ]
    return PooledVerdict(
        runs=list(verdicts),
        level=level,
        headline=HEADLINES[level],
        sentences=sentences,
        recall=recall,
        blind_spots=blind,
    )
