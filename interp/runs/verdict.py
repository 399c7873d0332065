"""The answer in plain words: a level, three findings that agree with it, and what to do."""

import math

from interp.errors import listing
from interp.records import UNMEASURED, InfluenceTotals, KeyedEstimate, find
from interp.runs.cautions import setup_faults
from interp.runs.levels import HEADLINES, LEAST_TEXTS, bounds, level_of
from interp.runs.summary import Finding, Level, Summary, Verdict
from interp.runs.wording import counted, method_name, number, with_interval

NAMED_WORDS = 4
MOST = 0.75  # Of the best signed method's gain over random words.
NOTABLE = 0.1  # A change in probability.

_PATTERNS = {
    "uniform": "No: attention is uniform, so it points at no word at all.",
    "position": "No: attention depends on position alone, whichever words stand there.",
}


def judge(summary: Summary) -> Verdict:
    influence, sampled = summary.get("influence"), summary["data"]["sampled"]
    level: Level = level_of(influence, sampled) if influence else "not-measured"
    headline, findings = HEADLINES[level], []
    if influence is None:
        sentences = ["Agreement alone cannot say which method to trust."]
    elif level == "too-few-texts":
        sentences = [
            f"A verdict needs {LEAST_TEXTS} different texts, and the sample has {sampled}."
        ]
        sentences += ["On those, attention is uniform."] * (influence["pattern"] == "uniform")
    else:
        headline = _PATTERNS[influence["pattern"]] if influence["pattern"] else headline
        found = _finds(influence, level, sampled), _supports(summary, level), _needs(summary, level)
        findings = [each for each in found if each]
        sentences = [f"{each['question']} {each['answer']} {each['evidence']}" for each in findings]
    return Verdict(
        level=level,
        headline=headline,
        findings=findings,
        sentences=sentences,
        advice=_advice(summary, level),
        recall=influence["recall"] if influence else UNMEASURED,
        blind_spots=influence["blind_spots"] if influence else UNMEASURED,
        missed_words=[each["word"] for each in influence["missed"]] if influence else [],
    )


def _finds(influence: InfluenceTotals, level: Level, sampled: int) -> Finding:
    question = "Does attention find the words that matter?"
    answers = {"faithful": "Yes.", "partly": "Some of them.", "unfaithful": "No."}
    answer, recall = answers.get(level, "That is not settled."), influence["recall"]
    if influence["pattern"] == "position":
        answer = "Only if they stand in the places that it always weighs."
    evidence = []
    if recall["n"] < 0.8 * sampled:
        evidence.append(f"A single word stands out in {recall['n']} of the {sampled} texts.")
    if recall["n"]:
        evidence.append(
            f"It scores {with_interval(recall)}, where random words score 0 and the best ones 1."
        )
    if recall["n"] and influence["pattern"] != "uniform":
        words = [each["word"] for each in influence["missed"][:NAMED_WORDS]]
        evidence.append(
            "The most influential word is in the less attended half in "
            f"{with_interval(influence['blind_spots'], '.0%')} of the texts"
            + (f", such as {listing(words)}." if words else ".")
        )
    return Finding(question=question, answer=answer, evidence=" ".join(evidence))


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
    flips = number(tests["uniform_flips"]["mean"], ".0%")
    evidence = (
        f"Shuffling them moves the probability by {with_interval(tests['permutation_change'])}, "
        f"and equal weights change {flips} of the predictions."
    )
    return Finding(question="Does the model need these weights?", answer=answer, evidence=evidence)


def _advice(summary: Summary, level: Level) -> str:
    if setup_faults(summary):
        return "Mend the set-up first, as the caution says, and run the analysis again."
    best = _best_signed(summary)
    method = best["method"] if best else "ig"
    instead = f'{method_name(method)} (`methods="{method}"`)'
    if level == "faithful":
        return f"You can show the attention. To show which way a word pushes, add {instead}."
    if level in ("partly", "unfaithful"):
        return f"Show {instead} instead of the attention, or repair the model (`interp.repair()`)."
    return _more_texts(summary)


def _more_texts(summary: Summary) -> str:
    data, influence = summary["data"], summary.get("influence")
    if influence and data["sampled"] >= LEAST_TEXTS and not influence["recall"]["n"]:
        return (
            "No single word matters in these texts, so more of them will not help. Show "
            'integrated gradients (`methods="ig"`), which share out repeated evidence.'
        )
    wanted = 100 * max(1, math.ceil(4 * data["sampled"] / 100))
    if data["different"] > max(data["sampled"], LEAST_TEXTS - 1):
        return f"Run it again with `sample={min(wanted, data['different'])}`."
    if data["available"] > data["analysed"] + data["failed"]:
        return f"Run it again with `limit={wanted}` and `sample={wanted}`."
    return f"Run it again on {counted(wanted, 'different text')}, with `sample={wanted}`."
