"""The answer in plain words: a level, the findings that agree with it, and what to do."""

import math

from interp.measures.levels import LEAST_TEXTS, Standing, standing_of
from interp.records import UNMEASURED
from interp.runs import signal_findings as signals
from interp.runs.cautions import setup_faults
from interp.runs.findings import best_signed, list_findings, worrying_units
from interp.runs.summary import Summary, Verdict
from interp.runs.wording import counted, headline_of, method_name, nouns_of

_PATTERNS = {
    "uniform": "No: attention is uniform, so it points at no {unit} at all.",
    "position": "No: attention depends on position alone, whichever {units} stand there.",
}


def judge(summary: Summary) -> Verdict:
    influence, sampled = summary.get("influence"), summary["data"]["sampled"]
    standing = standing_of(influence, sampled) if influence else Standing("not-measured")
    nouns, findings, fills = nouns_of(summary), [], signals.levels_by_fill(summary)
    headline = headline_of(standing.level, standing.between, nouns)
    if signals.depends_on_fill(fills):
        standing, headline = signals.across_fills(standing, fills), signals.fills_headline(fills)
    if influence is None:
        sentences = ["Agreement alone cannot say which method to trust."]
    elif standing.level == "too-few-texts":
        needed = counted(LEAST_TEXTS, f"different {nouns.example}")
        sentences = [f"A verdict needs {needed}, and the sample has {sampled}."]
        if influence["pattern"] == "uniform":
            sentences.append("On those, attention is uniform.")
    else:
        if influence["pattern"]:
            headline = nouns.fill(_PATTERNS[influence["pattern"]])
        if influence["pattern"] == "position" and fills:
            headline = signals.POSITIONAL
        findings = list_findings(summary, standing) + signals.signal_findings(summary)
        if signals.depends_on_fill(fills):
            findings[0] = signals.under_both_fills(findings[0], summary, fills)
        sentences = [f"{each['question']} {each['answer']} {each['evidence']}" for each in findings]
    verdict = Verdict(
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
        missed_words=worrying_units(influence) if influence else [],
    )
    if influence and fills:
        verdict["fills"], verdict["depends_on_fill"] = fills, signals.depends_on_fill(fills)
        verdict["beats_latest"] = signals.beats_latest(influence)
    return verdict


def _advice(summary: Summary, standing: Standing) -> str:
    if setup_faults(summary):
        return "Mend the set-up first, as the caution says, and run the analysis again."
    best, nouns = best_signed(summary), nouns_of(summary)
    method = best["method"] if best else "ig"
    other = f'{method_name(method)} (`methods="{method}"`)'
    fills = signals.levels_by_fill(summary)
    if signals.depends_on_fill(fills) and "faithful" in fills.values():
        return (
            f"Show the attention only beside {other}, and report both answers. Or repair the model "
            "(`interp.repair()`)."
        )
    if standing.between == ("partly", "faithful"):
        return (
            f"Show the attention only beside {other}, or repair the model (`interp.repair()`). "
            f"More {nouns.example}s may settle the level. {_more_examples(summary)}"
        )
    if standing.level == "faithful":
        return (
            f"You can show the attention. {_check_each(summary)} To show which way a {nouns.unit} "
            f"pushes, add {other}."
        )
    if standing.level in ("partly", "unfaithful"):
        return f"Show {other} instead of the attention, or repair the model (`interp.repair()`)."
    return _more_examples(summary)


def _check_each(summary: Summary) -> str:
    advice = nouns_of(summary).fill(
        "Check each {example} that you print (`interp.explain()` with `verdict=True`)"
    )
    if misleading := summary["influence"]["text_levels"].get("unfaithful"):
        return (
            f"{advice}: the map misleads on {misleading} of these {summary['data']['sampled']}, by "
            "a blind spot or a low recall."
        )
    return f"{advice}."


def _more_examples(summary: Summary) -> str:
    data, influence, nouns = summary["data"], summary.get("influence"), nouns_of(summary)
    if influence and data["sampled"] >= LEAST_TEXTS and not influence["recall"]["n"]:
        return nouns.fill(
            "No {unit} matters more than the rest in these {examples}, so more of them will not "
            'help. Show integrated gradients (`methods="ig"`).'
        )
    wanted = 100 * max(1, math.ceil(4 * data["sampled"] / 100))
    if data["different"] > max(data["sampled"], LEAST_TEXTS - 1):
        return f"Run it again with `sample={min(wanted, data['different'])}`."
    if data["available"] > data["analysed"] + data["failed"]:
        return f"Run it again with `limit={wanted}` and `sample={wanted}`."
    return f"Run it again on {wanted:,} different {nouns.example}s, with `sample={wanted}`."
