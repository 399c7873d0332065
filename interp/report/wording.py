"""The names and short phrases that pages, figures and the terminal share."""

from typing import NamedTuple

from interp.records import Estimate, Reading, find
from interp.report.text import one_line
from interp.runs.summary import Summary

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
    return _METHODS.get(name, name)


def ranking_name(summary: Summary, ranking: str) -> str:
    if ranking == summary["yardstick"] != summary["reference"]:
        return f"{method_name(summary['reference'])}, by size"
    return method_name(ranking)


def number(value: float | None, form: str = ".2f") -> str:
    return "n/a" if value is None else format(value, "z" + form).replace("-", "−", value < 0)


def interval(estimate: Estimate, form: str = ".2f") -> str:
    if estimate["low"] is None:
        return ""
    return f"{number(estimate['low'], form)} to {number(estimate['high'], form)}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def headlines(summary: Summary) -> list[Headline]:
    """The few numbers behind the verdict."""
    reference = summary["reference"]
    name = method_name(reference)

    def gain(method: str) -> Estimate | None:
        found = find(summary.get("faithfulness", []), measure="comprehensiveness", method=method)
        return found["minus_random"] if found else None

    tau = find(summary["agreement"], measure="kendall", first="attention", second=reference)
    drop = "Fall in probability when its top words are deleted, beyond that for random words"
    rows = [
        ("Faithfulness of attention", gain("attention"), ".2f", drop),
        (
            f"Faithfulness of {ranking_name(summary, summary['yardstick'])}",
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


def cautions(summary: Summary) -> list[str]:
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


def details(reading: Reading) -> list[str]:
    found = [counted(reading.length, "token")]
    if reading.unknown:
        found.append(f"{reading.unknown:,} unknown")
    if reading.truncated:
        found.append(f"{reading.truncated:,} more cut off")
    if reading.padding_attention > 0.0005:
        found.append(f"{reading.padding_attention:.1%} of the attention on padding or markers")
    if ig := reading.convergence:
        state = "converged" if ig.converged else "NOT CONVERGED"
        found.append(
            f"IG {state}: {ig.nodes} nodes, error {ig.error:.2%}, residual {ig.residual:.1g}"
        )
    return found
