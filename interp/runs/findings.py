"""The verdict's three questions, each with its answer and its evidence."""

from interp.errors import listing
from interp.measures import levels
from interp.measures.levels import Standing
from interp.records import InfluenceTotals, KeyedEstimate, Level, Nouns, find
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
    ("partly", "faithful"): "In part, and perhaps well enough for a yes.",
    ("partly",): "In part.",
    ("unfaithful", "partly"): "In part, at best.",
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
    answer = _ANSWERS.get(standing.between or (standing.level,), "Not settled.")
    if influence["pattern"] == "position":
        answer = "No. It always weighs the same places, whatever stands there."
    if recall["n"]:
        evidence.append(
            f"Its recall is {with_interval(recall)}, where random {unit}s score 0 and the best "
            "ones 1."
        )
    if recall["n"] and influence["pattern"] != "uniform":
        hidden = share(influence["blind_spots"], nouns.example)
        evidence.append(f"It overlooks the {unit} that matters most in {hidden}.")
        if named := worrying_units(influence)[:NAMED_UNITS]:
            evidence.append(f"Among those are {nouns.missed}{listing(named)}.")
    if recall["n"] >= levels.LEAST_TEXTS and not influence["pattern"]:
        evidence += _thresholds(influence, levels.standing_of(influence, sampled), nouns)
    if left_out := sampled - recall["n"]:
        evidence.append(
            f"Left out: {left_out} of the {sampled} {nouns.example}s, where no {unit} stands out."
        )
    question = f"Does attention find the {unit}s that matter?"
    return Finding(question=question, answer=answer, evidence=" ".join(evidence))


def _thresholds(influence: InfluenceTotals, standing: Standing, nouns: Nouns) -> list[str]:
    """Why the level is no higher, and under a borderline verdict what could move it."""
    possible = standing.between or (standing.level,)
    low_recall, recall, _ = bounds(influence["recall"])
    _, blind_spots, many_blind_spots = bounds(influence["blind_spots"])
    _, is_decided, may_be_decided = levels.hides_a_decider(influence["decided_unseen"])
    if standing.between:
        recall, blind_spots, is_decided = low_recall, many_blind_spots, may_be_decided
    reasons = []
    if possible[0] == "partly" or possible == ("unfaithful", "faithful"):
        if recall < levels.GOOD_RECALL:
            reasons.append(f"A yes needs a recall of {levels.GOOD_RECALL}.")
        if blind_spots >= levels.FEW_BLIND_SPOTS:
            reasons.append(f"A yes needs blind spots in under {levels.FEW_BLIND_SPOTS:.0%}.")
        if is_decided:
            decided = share(influence["decided_unseen"], nouns.example)
            cause = f"One overlooked {nouns.unit} decides"
            cause = f"Overlooked {nouns.missed}one kind decide" if nouns.missed else cause
            reasons.append(
                f"{cause} {decided}, and a yes allows under {levels.DECIDING_SHARE:.0%}."
            )
    if possible[0] == "unfaithful":
        if recall < levels.POOR_RECALL:
            reasons.append(f"A recall under {levels.POOR_RECALL} means no.")
        if blind_spots >= levels.MANY_BLIND_SPOTS:
            reasons.append(f"Blind spots in {levels.MANY_BLIND_SPOTS:.0%} or more mean no.")
    return reasons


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
        answer = "Yes." if is_faithful else "In part. They do, but they are not all that matters."
    elif is_faithful:
        answer = "In part. Attention rightly shows the evidence against it too."
    else:
        answer = "In part." if least_gain > 0 else f"No, or no more than random {nouns.unit}s do."
    verb = "moves" if has_values(summary) else "lowers"
    evidence = (
        f"{nouns.removing.capitalize()} the most attended {nouns.unit}s {verb} the "
        f"{summary['model']['confidence']} by {effect(summary, own)}. For random {nouns.unit}s "
        f"that is {amount(summary, random['mean'])}"
    )
    if best:
        name = method_name(best["method"])
        evidence += f", and for the top {nouns.unit}s of {name} {amount(summary, best['mean'])}"
    question = f"Do the attended {nouns.unit}s support the prediction?"
    return Finding(question=question, answer=answer, evidence=f"{evidence}.")


def _needs(summary: Summary, is_faithful: bool) -> Finding | None:
    if not (tests := summary.get("attention_tests")):
        return None
    if bounds(tests["permutation_change"])[1] >= NOTABLE * effect_scale(summary):
        answer = (
            "Yes."
            if is_faithful
            else "In part. It uses them, but they do not tell the whole story."
        )
    elif is_faithful:
        answer = "No, as is usual: an RNN also carries the evidence to other states."
    else:
        answer = "No. Other weights would mostly do."
    by_equal = f"change {share(tests['uniform_flips'], 'prediction')}"
    if has_values(summary):
        by_equal = f"move it by {amount(summary, tests['uniform_change']['mean'])}"
    evidence = (
        f"Shuffling them moves the {summary['model']['confidence']} by "
        f"{effect(summary, tests['permutation_change'])}. Equal weights {by_equal}."
    )
    return Finding(
        question="Does the model need these attention weights?", answer=answer, evidence=evidence
    )
