"""The answer in plain words: a level, three findings that agree with it, and what to do."""

import math

from interp.errors import listing
from interp.measures import levels
from interp.measures.levels import LEAST_TEXTS, Standing, standing_of
from interp.records import UNMEASURED, Estimate, InfluenceTotals, KeyedEstimate, Level, find
from interp.runs.cautions import setup_faults
from interp.runs.summary import Finding, Summary, Verdict
from interp.runs.wording import counted, headline_of, method_name, number, share, with_interval
from interp.stats.intervals import bounds

NAMED_WORDS = 4
# A missed word that decides no prediction is named only from this many texts, and this share.
RECURRING_TEXTS, RECURRING_SHARE = 2, 0.02
MOST = 0.75  # Of the best signed method's gain over random words.
NOTABLE = 0.1  # A change in probability.

_PATTERNS = {
    "uniform": "No: attention is uniform, so it points at no word at all.",
    "position": "No: attention depends on position alone, whichever words stand there.",
}
_ANSWERS: dict[tuple[Level, ...], str] = {
    ("faithful",): "Yes.",
    ("partly", "faithful"): "Many of them, but perhaps too few for a yes.",
    ("partly",): "Some of them.",
    ("unfaithful", "partly"): "Some of them at best.",
    ("unfaithful",): "No.",
}


def judge(summary: Summary) -> Verdict:
    influence, sampled = summary.get("influence"), summary["data"]["sampled"]
    standing = standing_of(influence, sampled) if influence else Standing("not-measured")
    headline, findings = headline_of(*standing), []
    if influence is None:
        sentences = ["Agreement alone cannot say which method to trust."]
    elif standing.level == "too-few-texts":
        sentences = [
            f"A verdict needs {LEAST_TEXTS} different texts, and the sample has {sampled}."
        ]
        sentences += ["On those, attention is uniform."] * (influence["pattern"] == "uniform")
    else:
        headline = _PATTERNS[influence["pattern"]] if influence["pattern"] else headline
        # In doubt, the words do not depend on the side on which this sample happened to fall.
        assured = standing.between[0] if standing.between else standing.level
        found = (
            _finds(influence, standing, sampled),
            _supports(summary, assured),
            _needs(summary, assured),
        )
        findings = [each for each in found if each]
        sentences = [f"{each['question']} {each['answer']} {each['evidence']}" for each in findings]
    return Verdict(
        level=standing.level,
        borderline=bool(standing.between),
        between=list(standing.between),
        earlier_rule=False,
        headline=headline,
        findings=findings,
        sentences=sentences,
        advice=_advice(summary, standing),
        recall=influence["recall"] if influence else UNMEASURED,
        blind_spots=influence["blind_spots"] if influence else UNMEASURED,
        missed_words=_worrying_words(influence) if influence else [],
    )


def _worrying_words(influence: InfluenceTotals) -> list[str]:
    """The missed words that decide a prediction, or are missed again and again."""
    recurring = max(RECURRING_TEXTS, RECURRING_SHARE * influence["blind_spots"]["n"])
    missed = influence["missed"]
    return [each["word"] for each in missed if each["flips"] or each["texts"] >= recurring]


def _finds(influence: InfluenceTotals, standing: Standing, sampled: int) -> Finding:
    question, recall = "Does attention find the words that matter?", influence["recall"]
    answer = _ANSWERS.get(standing.between or (standing.level,), "That is not settled.")
    if influence["pattern"] == "position":
        answer = "Only if they stand in the places that it always weighs."
    evidence = []
    if recall["n"] < 0.8 * sampled:
        evidence.append(f"Some words stand out in {recall['n']} of the {sampled} texts.")
    if recall["n"]:
        evidence.append(
            f"It scores {with_interval(recall)}, where random words score 0 and the best ones 1."
        )
    if recall["n"] and influence["pattern"] != "uniform":
        evidence.append(
            f"The heat map hides the most influential word in {share(influence['blind_spots'])}."
        )
        if words := _worrying_words(influence)[:NAMED_WORDS]:
            evidence.append(f"It misses {listing(words)}.")
    if standing.between:
        evidence += _doubts(influence, standing.between)
    return Finding(question=question, answer=answer, evidence=" ".join(evidence))


def _doubts(influence: InfluenceTotals, between: tuple[Level, ...]) -> list[str]:
    """The thresholds that an interval crosses."""

    def crosses(estimate: Estimate, threshold: float) -> bool:
        low, _, high = bounds(estimate)
        return low < threshold <= high

    recall, blind_spots, doubts = influence["recall"], influence["blind_spots"], []
    if "faithful" in between:
        surely, _, possibly = levels.hides_a_decider(influence["decided_unseen"])
        if crosses(recall, levels.GOOD_RECALL):
            doubts.append(f"A yes needs a score of {levels.GOOD_RECALL}.")
        if crosses(blind_spots, levels.FEW_BLIND_SPOTS):
            doubts.append(f"A yes needs a hidden word in under {levels.FEW_BLIND_SPOTS:.0%}.")
        if possibly and not surely:
            doubts.append(
                f"One hidden word decides {share(influence['decided_unseen'])}, "
                f"and a yes allows under {levels.DECIDING_SHARE:.0%}."
            )
    if "unfaithful" in between:
        if crosses(recall, levels.POOR_RECALL):
            doubts.append(f"A score under {levels.POOR_RECALL} means no.")
        if crosses(blind_spots, levels.MANY_BLIND_SPOTS):
            doubts.append(f"A hidden word in {levels.MANY_BLIND_SPOTS:.0%} or more means no.")
    return doubts


def _best_signed(summary: Summary) -> KeyedEstimate | None:
    signed = [name for name, kind in summary["methods"].items() if kind["signed"]]
    drops = [
        each
        for each in summary.get("faithfulness", [])
        if each["measure"] == "comprehensiveness" and each["method"] in signed
    ]
    return max(drops, key=lambda each: each["mean"] or 0, default=None)


def _supports(summary: Summary, level: Level) -> Finding | None:
    drops, best = summary.get("faithfulness", []), _best_signed(summary)
    own, random = (
        find(drops, measure="comprehensiveness", method=name) for name in ("attention", "random")
    )
    if not (own and random):
        return None
    least_gain, gain, _ = bounds(own["minus_random"])
    if least_gain > 0 and (not best or gain >= MOST * bounds(best["minus_random"])[1]):
        answer = "Yes." if level == "faithful" else "They do, but they are not all that matters."
    elif level == "faithful":
        answer = "They argue for it and against it, and attention does not say which."
    else:
        answer = "Some of them do." if least_gain > 0 else "No more than random words do."
    evidence = (
        f"Deleting them lowers its probability by {with_interval(own)}, against "
        f"{number(random['mean'])} for random words"
    )
    if best:
        evidence += f" and {number(best['mean'])} for the choice of {method_name(best['method'])}"
    question = "Do the attended words support the prediction?"
    return Finding(question=question, answer=answer, evidence=f"{evidence}.")


def _needs(summary: Summary, level: Level) -> Finding | None:
    if not (tests := summary.get("attention_tests")):
        return None
    if bounds(tests["permutation_change"])[1] >= NOTABLE:
        answer = "Yes." if level == "faithful" else "It uses them, but they are no sure guide."
    elif level == "faithful":
        answer = "They are well placed, though it would mostly predict the same with others."
    else:
        answer = "It would mostly predict the same with others."
    evidence = (
        f"Shuffling them moves the probability by {with_interval(tests['permutation_change'])}, "
        f"and equal weights change {share(tests['uniform_flips'], 'prediction')}."
    )
    return Finding(question="Does the model need these weights?", answer=answer, evidence=evidence)


def _advice(summary: Summary, standing: Standing) -> str:
    if setup_faults(summary):
        return "Mend the set-up first, as the caution says, and run the analysis again."
    best = _best_signed(summary)
    method = best["method"] if best else "ig"
    other = f'{method_name(method)} (`methods="{method}"`)'
    if standing.between == ("partly", "faithful"):
        return (
            f"Show the attention only beside {other}, or repair the model (`interp.repair()`). "
            f"More texts may settle the level. {_more_texts(summary)}"
        )
    if standing.level == "faithful":
        return (
            f"You can show the attention. {_check_each(summary)} To show which way a word pushes, "
            f"add {other}."
        )
    if standing.level in ("partly", "unfaithful"):
        return f"Show {other} instead of the attention, or repair the model (`interp.repair()`)."
    return _more_texts(summary)


def _check_each(summary: Summary) -> str:
    advice = "Check each text that you print (`interp.explain()` with `verdict=True`)"
    if misleading := summary["influence"]["text_levels"].get("unfaithful"):
        return f"{advice}: the map misleads on {misleading} of these {summary['data']['sampled']}."
    return f"{advice}."


def _more_texts(summary: Summary) -> str:
    data, influence = summary["data"], summary.get("influence")
    if influence and data["sampled"] >= LEAST_TEXTS and not influence["recall"]["n"]:
        return (
            "No word matters more than the rest in these texts, so more of them will not help. "
            'Show integrated gradients (`methods="ig"`).'
        )
    wanted = 100 * max(1, math.ceil(4 * data["sampled"] / 100))
    if data["different"] > max(data["sampled"], LEAST_TEXTS - 1):
        return f"Run it again with `sample={min(wanted, data['different'])}`."
    if data["available"] > data["analysed"] + data["failed"]:
        return f"Run it again with `limit={wanted}` and `sample={wanted}`."
    return f"Run it again on {counted(wanted, 'different text')}, with `sample={wanted}`."
