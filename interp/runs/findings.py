"""The verdict's three questions, each with its answer and its evidence."""

from interp.errors import listing
from interp.measures import levels
from interp.measures.levels import Standing
from interp.records import Estimate, InfluenceTotals, KeyedEstimate, Level, Nouns, find
from interp.runs.summary import Finding, Summary
from interp.runs.wording import (
    amount,
    effect,
    effect_scale,
    has_values,
    method_name,
    nouns_of,
    share,
    with_interval,
)
from interp.stats.intervals import bounds

NAMED_UNITS = 4
# A missed unit that decides no prediction is named only from this many examples, and this share.
RECURRING_TEXTS, RECURRING_SHARE = 2, 0.02
MOST = 0.75  # Of the best signed method's gain over random units.
NOTABLE = 0.1  # A change in the confidence.

_ANSWERS: dict[tuple[Level, ...], str] = {
    ("faithful",): "Yes.",
    ("partly", "faithful"): "Many of them, but perhaps too few for a yes.",
    ("partly",): "Some of them.",
    ("unfaithful", "partly"): "Some of them at best.",
    ("unfaithful",): "No.",
}


def list_findings(summary: Summary, standing: Standing) -> list[Finding]:
    # In doubt, the answers do not depend on the side on which this sample happened to fall.
    is_faithful = standing == Standing("faithful")
    found = _finds(summary, standing), _supports(summary, is_faithful), _needs(summary, is_faithful)
    return [each for each in found if each]


def worrying_units(influence: InfluenceTotals) -> list[str]:
    """The missed ones that decide a prediction, or are missed again and again."""
    recurring = max(RECURRING_TEXTS, RECURRING_SHARE * influence["blind_spots"]["n"])
    missed = influence["missed"]
    return [each["word"] for each in missed if each["flips"] or each["texts"] >= recurring]


def _finds(summary: Summary, standing: Standing) -> Finding:
    influence, sampled, nouns = summary["influence"], summary["data"]["sampled"], nouns_of(summary)
    recall, unit, evidence = influence["recall"], nouns.unit, []
    answer = _ANSWERS.get(standing.between or (standing.level,), "That is not settled.")
    if influence["pattern"] == "position":
        answer = "Only if they stand in the places that it always weighs."
    if recall["n"] < 0.8 * sampled:
        evidence.append(
            f"Some {unit}s stand out in {recall['n']} of the {sampled} {nouns.example}s."
        )
    if recall["n"]:
        evidence.append(
            f"It scores {with_interval(recall)}, where random {unit}s score 0 and the best ones 1."
        )
    if recall["n"] and influence["pattern"] != "uniform":
        hidden = share(influence["blind_spots"], nouns.example)
        evidence.append(f"The heat map hides the most influential {unit} in {hidden}.")
        if named := worrying_units(influence)[:NAMED_UNITS]:
            evidence.append(f"It misses {nouns.missed}{listing(named)}.")
    evidence += _doubts(influence, standing.between, nouns)
    question = f"Does attention find the {unit}s that matter?"
    return Finding(question=question, answer=answer, evidence=" ".join(evidence))


def _doubts(influence: InfluenceTotals, between: tuple[Level, ...], nouns: Nouns) -> list[str]:
    """The thresholds that an interval crosses."""

    def crosses(estimate: Estimate, threshold: float) -> bool:
        low, _, high = bounds(estimate)
        return low < threshold <= high

    recall, blind_spots, doubts = influence["recall"], influence["blind_spots"], []
    hidden, decided = f"hidden {nouns.unit}", influence["decided_unseen"]
    if "faithful" in between:
        if crosses(recall, levels.GOOD_RECALL):
            doubts.append(f"A yes needs a score of {levels.GOOD_RECALL}.")
        if crosses(blind_spots, levels.FEW_BLIND_SPOTS):
            doubts.append(f"A yes needs a {hidden} in under {levels.FEW_BLIND_SPOTS:.0%}.")
        surely, _, possibly = levels.hides_a_decider(decided)
        if possibly and not surely:
            doubts.append(
                f"One {hidden} decides {share(decided, nouns.example)}, and a yes allows under "
                f"{levels.DECIDING_SHARE:.0%}."
            )
    if "unfaithful" in between:
        if crosses(recall, levels.POOR_RECALL):
            doubts.append(f"A score under {levels.POOR_RECALL} means no.")
        if crosses(blind_spots, levels.MANY_BLIND_SPOTS):
            doubts.append(f"A {hidden} in {levels.MANY_BLIND_SPOTS:.0%} or more means no.")
    return doubts


def best_signed(summary: Summary) -> KeyedEstimate | None:
    """The comprehensiveness of the signed method that has the most."""
    signed = [name for name, kind in summary["methods"].items() if kind["signed"]]
    drops = [
        each
        for each in summary.get("faithfulness", [])
        if each["measure"] == "comprehensiveness" and each["method"] in signed
    ]
    return max(drops, key=lambda each: each["mean"] or 0, default=None)


def _supports(summary: Summary, is_faithful: bool) -> Finding | None:
    drops, best, nouns = summary.get("faithfulness", []), best_signed(summary), nouns_of(summary)
    own, random = (
        find(drops, measure="comprehensiveness", method=name) for name in ("attention", "random")
    )
    if not (own and random):
        return None
    least_gain, gain, _ = bounds(own["minus_random"])
    if least_gain > 0 and (not best or gain >= MOST * bounds(best["minus_random"])[1]):
        answer = "Yes." if is_faithful else "They do, but they are not all that matters."
    elif is_faithful:
        answer = "In part. Some of them oppose it, and attention does not show which."
    else:
        answer = "Some of them do." if least_gain > 0 else f"No more than random {nouns.unit}s do."
    verb = "moves" if has_values(summary) else "lowers"
    evidence = (
        f"{nouns.removing.capitalize()} them {verb} its {summary['model']['confidence']} by "
        f"{effect(summary, own)}, against {amount(summary, random['mean'])} for random "
        f"{nouns.unit}s"
    )
    if best:
        name = method_name(best["method"])
        evidence += f" and {amount(summary, best['mean'])} for the top ones by {name}"
    question = f"Do the attended {nouns.unit}s support the prediction?"
    return Finding(question=question, answer=answer, evidence=f"{evidence}.")


def _needs(summary: Summary, is_faithful: bool) -> Finding | None:
    if not (tests := summary.get("attention_tests")):
        return None
    if bounds(tests["permutation_change"])[1] >= NOTABLE * effect_scale(summary):
        answer = "Yes." if is_faithful else "It uses them, but they are no sure guide."
    elif is_faithful:
        answer = "They are well placed, though it would mostly predict the same with others."
    else:
        answer = "It would mostly predict the same with others."
    by_equal = f"change {share(tests['uniform_flips'], 'prediction')}"
    if has_values(summary):
        by_equal = f"by {amount(summary, tests['uniform_change']['mean'])}"
    evidence = (
        f"Shuffling them moves the {summary['model']['confidence']} by "
        f"{effect(summary, tests['permutation_change'])}, and equal weights {by_equal}."
    )
    return Finding(question="Does the model need these weights?", answer=answer, evidence=evidence)
