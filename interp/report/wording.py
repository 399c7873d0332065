"""The names and short phrases that pages, figures and the terminal share."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from interp.report.text import one_line
from interp.study.explanation import Convergence, ScoredText
from interp.study.run import find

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
    "adversarial": "adversarial attention",
}


class Headline(NamedTuple):
    label: str
    value: str
    interval: str
    about: str


def method_name(name: str) -> str:
    if name.startswith("|"):
        return f"{method_name(name.strip('|'))}, by size"
    return _METHODS.get(name, name)


def number(value: float | None, form: str = ".2f") -> str:
    return "n/a" if value is None else format(value, "z" + form).replace("-", "−", value < 0)


def interval(estimate: Mapping[str, Any], form: str = ".2f") -> str:
    if estimate["low"] is None:
        return ""
    return f"{number(estimate['low'], form)} to {number(estimate['high'], form)}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def headlines(summary: Mapping[str, Any]) -> list[Headline]:
    """The few numbers behind the verdict."""
    reference = summary["reference"]
    name = method_name(reference)

    def gain(method: str) -> Mapping[str, Any] | None:
        found = find(summary["faithfulness"], measure="comprehensiveness", method=method)
        return found and found["minus_random"]

    tau = find(summary["agreement"], measure="kendall", first="attention", second=reference)
    drop = "Fall in probability when its top words are deleted, beyond that for random words"
    rows = [
        ("Faithfulness of attention", gain("attention"), ".2f", drop),
        (
            f"Faithfulness of {method_name(summary['yardstick'])}",
            gain(summary["yardstick"]),
            ".2f",
            "The same measure, as a yardstick that has no sign, like attention",
        ),
        ("Agreement", tau, ".2f", f"Kendall τ between attention and {name}; 1 is the same ranking"),
        (
            "Accuracy",
            summary["accuracy"],
            ".1%",
            f"On {counted(summary['accuracy']['n'], 'labelled text')}",
        ),
    ]
    return [
        Headline(label, number(estimate["mean"], form), interval(estimate, form), about)
        for label, estimate, form, about in rows
        if estimate and estimate["n"]
    ]


def cautions(summary: Mapping[str, Any]) -> list[str]:
    """What the reader should know before relying on a run."""
    data, trust = summary["data"], summary["trust"]
    found = list(summary["model"]["notes"])
    if data["failed"]:
        found.append(f"Left out: {counted(data['failed'], 'text')}. {next(iter(data['failures']))}")
    if data["blank_rows"]:
        found.append(f"Skipped: {counted(data['blank_rows'], 'empty row')}.")
    if (share := trust["unknown_tokens"] / trust["tokens"]) > 0.15:
        found.append(f"{share:.0%} of the tokens are unknown. Check the tokenizer and letter case.")
    if trust["padding_attention"] > 0.005:
        found.append(
            f"{trust['padding_attention']:.1%} of the attention falls on padding or markers."
        )
    return [one_line(line) for line in found]


def outcome(text: ScoredText) -> str:
    return one_line(f"{text.classes[text.prediction]} ({text.probabilities[text.prediction]:.1%})")


def details(
    length: int, unknown: int, truncated: int, padding: float, *, convergence: Convergence | None
) -> list[str]:
    found = [counted(length, "token")]
    if unknown:
        found.append(f"{unknown:,} unknown")
    if truncated:
        found.append(f"{truncated:,} more cut off")
    if padding > 0.0005:
        found.append(f"{padding:.1%} of the attention on padding or markers")
    if ig := convergence:
        state = "converged" if ig.converged else "NOT CONVERGED"
        found.append(
            f"IG {state}: {ig.nodes} nodes, error {ig.error:.2%}, residual {ig.residual:.1g}"
        )
    return found


def text_details(text: ScoredText) -> list[str]:
    counts = (len(text.tokens), int(text.unknown.sum()), text.truncated, text.padding_attention)
    return details(*counts, convergence=text.convergence)
