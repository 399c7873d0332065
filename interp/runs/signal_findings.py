"""What the verdict adds for signals: the other fill, the latest steps, and the channels."""

from interp.measures.levels import GOOD_RECALL, LEAST_TEXTS, Standing, standing_of
from interp.records import InfluenceTotals, Level
from interp.runs.summary import Finding, Summary
from interp.runs.wording import FILLS, TEXT_LEVELS, number, with_interval
from interp.stats.intervals import bounds

ORDER: tuple[Level, ...] = ("unfaithful", "partly", "faithful")
CLEARLY_MORE = 0.05  # In recall.
NAMED_CHANNELS = 4
POSITIONAL = "No: attention depends on position alone, or nearly so, whatever the signal does."


def levels_by_fill(summary: Summary) -> dict[str, Level]:
    """The run's own fill first. Empty unless the run tried two."""
    if "other_fill" not in summary:
        return {}
    fills = sorted(FILLS, key=lambda fill: fill != summary["settings"]["fill"])
    totals = summary["influence"], summary["other_fill"]
    levels = (standing_of(each, summary["data"]["sampled"]).level for each in totals)
    return dict(zip(fills, levels, strict=True))


def depends_on_fill(levels: dict[str, Level]) -> bool:
    """A fill that settles nothing contradicts nothing."""
    return len(set(levels.values()) & set(ORDER)) > 1


def across_fills(standing: Standing, levels: dict[str, Level]) -> Standing:
    if not depends_on_fill(levels):
        return standing
    possible = sorted({*standing.between, *levels.values()}, key=ORDER.index)
    return Standing(standing.level, (possible[0], possible[-1]))


def fills_headline(levels: dict[str, Level]) -> str:
    (own, own_level), (other, other_level) = levels.items()
    return (
        f"It depends on the test: “{TEXT_LEVELS[own_level]}” if steps are replaced by "
        f"{FILLS[own]}, and “{TEXT_LEVELS[other_level]}” if by {FILLS[other]}."
    )


def under_both_fills(found: Finding, summary: Summary, levels: dict[str, Level]) -> Finding:
    """The first finding, where the fills disagree."""
    (own, own_level), (other, other_level) = levels.items()
    second = summary["other_fill"]
    return Finding(
        question=found["question"],
        answer=f"{TEXT_LEVELS[own_level]}, with {FILLS[own]}. {TEXT_LEVELS[other_level]}, with "
        f"{FILLS[other]}.",
        evidence=f"{found['evidence']} Those figures are with {FILLS[own]}. With {FILLS[other]}, "
        f"recall is {number(second['recall']['mean'])} and blind spots are "
        f"{number(second['blind_spots']['mean'], '.0%')}.",
    )


def beats_latest(influence: InfluenceTotals) -> bool | None:
    if "latest" not in influence or influence["latest"]["n"] < LEAST_TEXTS:
        return None
    return bounds(influence["over_latest"])[0] > CLEARLY_MORE


def signal_findings(summary: Summary) -> list[Finding]:
    return [each for each in (_latest(summary["influence"]), _channels(summary)) if each]


def _latest(influence: InfluenceTotals) -> Finding | None:
    if (is_better := beats_latest(influence)) is None:
        return None
    if is_better:
        answer = "Yes."
    elif bounds(influence["latest"])[1] >= GOOD_RECALL:
        answer = "No. The latest steps do decide, and attention adds nothing to that."
    else:
        answer = "No, or not clearly."
    evidence = (
        f"The latest steps have a recall of {with_interval(influence['latest'])}. Attention has "
        f"{number(influence['recall']['mean'])}."
    )
    question = "Does attention say more than “look at the latest steps”?"
    return Finding(question=question, answer=answer, evidence=evidence)


def _channels(summary: Summary) -> Finding | None:
    shares = [each for each in summary.get("channels", []) if each["n"]]
    if len(shares) < 2:
        return None
    first, second = shares[:2]
    lead = "Mostly" if first["mean"] >= 0.5 else "Above all"
    is_ahead = (first["low"] or 0) > (second["high"] or 0)
    answer = f"{lead} {first['channel']!r}." if is_ahead else "No single one stands out."
    named = [f"{each['channel']!r} {each['mean']:.0%}" for each in shares[:NAMED_CHANNELS]]
    evidence = (
        f"Their shares of integrated gradients, over {first['n']:,} windows: {', '.join(named)}. "
        "Attention cannot show this."
    )
    return Finding(question="Which channels drive the model?", answer=answer, evidence=evidence)
