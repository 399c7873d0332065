"""The names and short phrases that the verdict, pages, figures and the terminal share."""

import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

from interp.records import Estimate, Level, Nouns, OutputError, Reading, TextVerdict, find
from interp.runs.summary import Summary

LISTED_CLASSES = 12
_METHODS = {
    "ig": "integrated gradients",
    "loo": "leave-one-out",
    "grad-x-input": "gradient × input",
    "grad-norm": "gradient norm",
    "grad-fixed-attention": "gradient, attention fixed",
    "attention-x-value": "attention × value",
    "lime": "LIME",
    "kernel-shap": "Kernel SHAP",
    "gradient-shap": "Gradient SHAP",
    "word-attention": "word attention",
    "sentence-attention": "sentence attention",
    "adversarial": "adversarial attention",
}


_HEADLINES: dict[Level, str] = {
    "faithful": "Yes: attention points at the {units} that drive this model.",
    "partly": "In part: attention finds some of the {units} that drive this model.",
    "unfaithful": "No: attention does not show what drives this model.",
    "inconclusive": "Inconclusive: these {examples} do not settle whether attention can be "
    "trusted.",
    "too-few-texts": "No verdict: too few {examples}.",
    "not-measured": "No verdict: faithfulness was not measured.",
}
_BORDERLINE_HEADLINES: dict[tuple[Level, ...], str] = {
    ("partly", "faithful"): "Borderline, between “Yes” and “In part”: attention finds many of the "
    "{units} that drive this model.",
    ("unfaithful", "partly"): "Borderline, between “In part” and “No”: attention misses many of "
    "the {units} that drive this model.",
    (
        "unfaithful",
        "faithful",
    ): "Inconclusive: these {examples} allow anything between “Yes” and “No”.",
}
REPAIRED_MODEL = "Repaired model"
REPAIRED = (
    f"{REPAIRED_MODEL}: after its training, it was fine-tuned so that its attention points at what "
    "drives it. These results do not hold for the original."
)
_CONTAINER = re.compile(r"DataFrame|list|texts|table|arrays|\w*(Dataset|Subset|Loader)")
_DATA = {"imdb": "IMDB", "aclimdb": "IMDB", "toy": "the toy set", "events": "the events set"}
FILLS = {"mean": "the channels' means", "line": "a straight line"}
TEXT_LEVELS: dict[Level, str] = {
    "faithful": "Yes",
    "partly": "In part",
    "unfaithful": "No",
    "inconclusive": "Unclear",
}
ZONES: dict[Level, str] = {"faithful": "pass", "partly": "in part", "unfaithful": "fail"}
"""On a scale of blind spots, "yes" would read as having them."""

_TEXT_REASONS: dict[Level, str] = {
    "faithful": "it shows the {units} that matter",
    "partly": "it shows some of the {units} that matter",
    "unfaithful": "it does not show the {units} that matter",
    "inconclusive": "no {unit} matters much in this {example}",
}


def nouns_of(summary: Summary) -> Nouns:
    return Nouns(**summary["model"]["nouns"])


def examples_of(summary: Summary, count: int) -> str:
    return counted(count, nouns_of(summary).example)


def data_of(summary: Summary) -> str:
    """How many examples were analysed, and of what, if the data has a name of its own."""
    name, examples = summary["data"]["name"], examples_of(summary, summary["data"]["analysed"])
    return examples if _CONTAINER.fullmatch(name) else f"{examples} from {_DATA.get(name, name)}"


def is_repaired(summary: Summary) -> bool:
    return summary["model"].get("repaired", False)


def repair_note(name: str) -> str:
    return f"{name} was repaired: fine-tuned for faithful attention."


def marked_name(name: str, summary: Summary) -> str:
    """A run's name in a table or figure, which shows a repair even where the name does not."""
    return f"{name} (repaired)" if is_repaired(summary) and "repaired" not in name else name


def verdict_name(verdict: Mapping[str, Any]) -> str:
    """For a table."""
    if verdict["level"] != "inconclusive" and (between := verdict.get("between")):
        return f"{TEXT_LEVELS[between[1]]} or {TEXT_LEVELS[between[0]].lower()}"
    return TEXT_LEVELS.get(verdict["level"], "No verdict")


def has_values(summary: Summary) -> bool:
    return bool(summary["model"]["deviations"])


def explained_output(summary: Summary) -> int:
    """Of a regressor."""
    chosen = summary["settings"]["target_class"]
    return 0 if chosen is None else summary["model"]["classes"].index(chosen)


def explained_error(summary: Summary) -> OutputError | None:
    errors = summary.get("errors")
    return errors[explained_output(summary)] if errors else None


def effect_scale(summary: Summary) -> float:
    """A large change in the answer: all of a probability, or a value's standard deviation."""
    return summary["model"]["deviations"][explained_output(summary)] if has_values(summary) else 1


def effect_form(summary: Summary) -> str:
    return value_form(effect_scale(summary)) if has_values(summary) else ".2f"


def value_form(deviation: float) -> str:
    """With the digits that show a hundredth of the values' standard deviation."""
    return f",.{min(max(0, 2 - round(math.log10(deviation))), 12)}f"


def amount(summary: Summary, value: float | None) -> str:
    """A change in the answer, or an error, in its unit."""
    return f"{number(value, effect_form(summary))} {summary['model']['unit']}".rstrip()


def effect(summary: Summary, estimate: Estimate) -> str:
    span = interval(estimate, effect_form(summary))
    return amount(summary, estimate["mean"]) + (f" ({span})" if span else "")


def headline_of(level: Level, between: Sequence[Level], nouns: Nouns) -> str:
    return nouns.fill(_BORDERLINE_HEADLINES[tuple(between)] if between else _HEADLINES[level])


def level_name(level: Level, between: Sequence[Level] = ()) -> str:
    return f"between {between[1]} and {between[0]}" if between else level


def text_answer(verdict: TextVerdict, nouns: Nouns) -> str:
    level, word = verdict["level"], verdict["missed_word"]
    reason = (
        nouns.fill(_TEXT_REASONS[level]) if word is None else f"it hides {nouns.missed}“{word}”"
    )
    recall = "" if verdict["recall"] is None else f" (recall {number(verdict['recall'])})"
    return f"Can this attention map be printed? {TEXT_LEVELS[level]}: {reason}{recall}."


def method_name(name: str) -> str:
    return _METHODS.get(name, name)


def ranking_name(summary: Summary, ranking: str) -> str:
    if ranking == summary["yardstick"] != summary["reference"]:
        return f"{method_name(summary['reference'])}, by size"
    return method_name(ranking)


def number(value: float | None, form: str = ".2f") -> str:
    if value is None:
        return "n/a"
    return re.sub("^-", "−", format(value, "z" + form))


def interval(estimate: Estimate, form: str = ".2f") -> str:
    if estimate["low"] is None:
        return ""
    return f"{number(estimate['low'], form)} to {number(estimate['high'], form)}"


def with_interval(estimate: Estimate, form: str = ".2f") -> str:
    span = interval(estimate, form)
    return number(estimate["mean"], form) + (f" ({span})" if span else "")


def share(estimate: Estimate, noun: str = "text", form: str = ".0%") -> str:
    """With its interval, and the number of things that it is a share of."""
    return f"{with_interval(estimate, form)} of {counted(estimate['n'], noun)}"


def small_print(estimate: Estimate, form: str, with_count: bool) -> str:
    """What stands under a mean in a table. report/exports.py reads it back."""
    parts = [interval(estimate, form), f"n = {estimate['n']:,}" if with_count else ""]
    return ", ".join(filter(None, parts))


def predictions(summary: Summary) -> str:
    """The accuracy or, without labels, how often each class was predicted."""
    noun = nouns_of(summary).example
    if summary["accuracy"]["n"]:
        return f"The model is right on {share(summary['accuracy'], f'labelled {noun}', '.1%')}."
    if error := explained_error(summary):
        return (
            f"The model's error (RMSE) on {counted(error['rmse']['n'], f'labelled {noun}')} is "
            f"{effect(summary, error['rmse'])}. That of a naive forecast, {error['naive']}, is "
            f"{amount(summary, error['naive_rmse']['mean'])}."
        )
    given = sorted(
        zip(summary["model"]["classes"], summary.get("predicted", ()), strict=False),
        key=lambda pair: -pair[1],
    )
    named = [f"{name} for {counted(count, noun)}" for name, count in given[:LISTED_CLASSES]]
    if others := sum(count for _, count in given[LISTED_CLASSES:]):
        named.append(f"others for {others:,}")
    return f"The model predicts {joined(named)}." if named else ""


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def joined(names: Sequence[str], last: str = "and") -> str:
    return f" {last} ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def context(summary: Summary) -> str:
    """The figures that stand beside the verdict."""
    reference, parts = summary["reference"], [predictions(summary)]
    tau = find(summary["agreement"], measure="kendall", first="attention", second=reference)
    if tau and tau["n"]:
        parts.append(
            f"Attention and {method_name(reference)} have a rank correlation (Kendall τ) of "
            f"{with_interval(tau)}, on {counted(tau['n'], nouns_of(summary).example)}."
        )
    return " ".join([*parts, "Ranges are 95% intervals."]).strip()


def outcome(classes: Sequence[str], predictions: Mapping[int, float]) -> str:
    """The predicted classes, each with its probability."""
    named = [f"{classes[index]} ({probability:.1%})" for index, probability in predictions.items()]
    return ", ".join(named) or "no label"


def value_outcome(output: str, value: float, unit: str) -> str:
    return f"{'' if output == 'value' else f'{output} = '}{number(value, ',.5g')} {unit}".rstrip()


def details(reading: Reading, nouns: Nouns) -> list[str]:
    found = [counted(reading.length, nouns.forms["position"])]
    if reading.unknown:
        found.append(f"{reading.unknown:,} unknown")
    if reading.truncated:
        found.append(f"{reading.truncated:,} more cut off")
    if reading.padding_attention > 0.0005:
        found.append(f"{reading.padding_attention:.1%} of the attention on padding or markers")
    if ig := reading.convergence:
        state = "converged" if ig.converged else "NOT CONVERGED"
        found.append(f"integrated gradients {state}, with an estimated error of {ig.error:.2%}")
    return found


def reading_cautions(reading: Reading) -> list[str]:
    """What to know before relying on one text's scores."""
    if not (ig := reading.convergence) or ig.converged:
        return []
    return [
        f"Integrated gradients have not converged here: their error is estimated at "
        f"{ig.error:.1%}. Leave out `steps=`, or raise `max_nodes=`."
    ]


def shortcut_name(ranking: Mapping[str, Any]) -> str:
    """A single cue in a window is no token."""
    is_marker = ranking["shortcut"] == "token" and ranking["nouns"]["position"] != "token"
    return "marker" if is_marker else str(ranking["shortcut"])


def explained(summary: Summary) -> str:
    settings = summary["settings"]
    if has_values(summary):
        output = summary["model"]["classes"][explained_output(summary)]
        return "predicted value" if output == "value" else f"predicted value of {output}"
    names = {None: "the predicted class", "label": f"each {nouns_of(summary).example}'s label"}
    own, other = (
        names.get(each, f"the class {each}")
        for each in (settings["target_class"], settings["against"])
    )
    phrase = f"{settings['target']} of {own}"
    return phrase if settings["against"] is None else f"{phrase} against {other}"
