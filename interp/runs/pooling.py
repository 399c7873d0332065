"""One verdict for several seeds of a model."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from statistics import mean, stdev
from typing import TypedDict

from interp.measures.levels import level_of
from interp.records import Level, Nouns
from interp.runs.summary import Summary, Verdict
from interp.runs.wording import headline_of, is_repaired, level_name, nouns_of


class Spread(TypedDict):
    """Over seeds."""

    mean: float
    deviation: float
    lowest: float
    highest: float


class PooledVerdict(TypedDict):
    runs: list[str]
    level: Level
    borderline: bool
    headline: str
    sentences: list[str]
    recall: Spread
    blind_spots: Spread


def pool_seeds(summaries: Mapping[str, Summary]) -> list[PooledVerdict]:
    """For each set of runs that differ only in the model's weights. A model counts once."""
    families: dict[tuple, dict[str, str]] = defaultdict(dict)
    for name, summary in summaries.items():
        model, settings, verdict = summary["model"], summary["settings"], summary["verdict"]
        if verdict["findings"] and verdict["recall"]["n"] and not verdict["earlier_rule"]:
            key = (
                model["family"],
                is_repaired(summary),
                model["max_tokens"],
                *(settings[key] for key in ("target", "target_class", "against")),
            )
            families[key].setdefault(model["fingerprint"], name)
    nouns = nouns_of(next(iter(summaries.values())))
    return [
        _pooled({name: summaries[name]["verdict"] for name in seeds.values()}, nouns)
        for seeds in families.values()
        if len(seeds) > 1
    ]


def _spread(values: Sequence[float]) -> Spread:
    return Spread(
        mean=mean(values), deviation=stdev(values), lowest=min(values), highest=max(values)
    )


def _shared_doubt(verdicts: Sequence[Verdict]) -> tuple[Level, ...]:
    """The two levels between which most seeds lie, if they do."""
    ((between, count),) = Counter(tuple(each["between"]) for each in verdicts).most_common(1)
    return between if 2 * count > len(verdicts) else ()


def _pooled(verdicts: Mapping[str, Verdict], nouns: Nouns) -> PooledVerdict:
    recall = _spread([each["recall"]["mean"] or 0 for each in verdicts.values()])
    blind = _spread([each["blind_spots"]["mean"] or 0 for each in verdicts.values()])
    levels = Counter(each["level"] for each in verdicts.values())
    level = level_of(recall["mean"], blind["mean"])
    if len(levels) == 1:
        (level,) = levels
    elif level == "faithful" and (
        "unfaithful" in levels or 2 * levels["faithful"] <= len(verdicts)
    ):
        level = "partly"
    between = _shared_doubt(list(verdicts.values()))
    names = Counter(level_name(each["level"], each["between"]) for each in verdicts.values())
    tally = ", ".join(f"{count} {name}" for name, count in names.most_common())
    counts = sorted({each["blind_spots"]["n"] for each in verdicts.values()})
    sizes = f"{counts[0]} to {counts[-1]}" if len(counts) > 1 else counts[0]
    sentences = [
        f"Over {len(verdicts)} seeds, its recall is {recall['mean']:.2f} ± "
        f"{recall['deviation']:.2f} (from {recall['lowest']:.2f} to {recall['highest']:.2f}).",
        f"It misses the most influential {nouns.unit} in {blind['mean']:.0%} ± "
        f"{blind['deviation']:.0%} of each seed's {sizes} {nouns.example}s "
        f"(from {blind['lowest']:.0%} to {blind['highest']:.0%}).",
        f"The answer depends on the seed: {tally}." if len(names) > 1 else "Every seed agrees.",
    ]
    headlines = {each["headline"] for each in verdicts.values()}  # One may name a pattern.
    return PooledVerdict(
        runs=list(verdicts),
        level=level,
        borderline=bool(between),
        headline=headlines.pop() if len(headlines) == 1 else headline_of(level, between, nouns),
        sentences=sentences,
        recall=recall,
        blind_spots=blind,
    )
