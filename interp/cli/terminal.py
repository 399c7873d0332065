"""Explanations and verdicts for a terminal. Users' text is never read as markup."""

import textwrap
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.text import Text

from interp.cli import shading
from interp.cli.flags import with_flags
from interp.cli.output import show_table
from interp.records import Nouns
from interp.repairing import outcome
from interp.report.text import one_line
from interp.report.traces import Traces
from interp.results import Explanation
from interp.runs import wording
from interp.runs.summary import Summary


def show_explanation(console: Console, text: Explanation) -> None:
    console.print(Text(text.passage.title, "bold"))
    is_plain = console.no_color or console.color_system is None
    if isinstance(text.passage, Traces):
        console.print(Text(one_line(text.text), "dim"))
        (shading.tabulate_traces if is_plain else shading.draw_traces)(console, text.passage)
    else:
        (shading.tabulate_words if is_plain else shading.draw_words)(console, text.passage)
    if is_plain and text.signed:
        console.print(Text("Above zero {}; below zero {}.".format(*map(one_line, text.sides))))
    if text.verdict:
        console.print(Text(text.passage.answer, "bold"), soft_wrap=True)
    console.print(Text("; ".join(wording.details(text.reading, text.nouns)), "dim"))
    console.print(Text(one_line(f"Outputs read as {text.outputs}"), "dim"))
    for caution in wording.reading_cautions(text.reading):
        console.print(Text(f"Caution: {_advice(caution)}", "yellow"), soft_wrap=True)


def show_verdict(console: Console, summary: Summary) -> None:
    subject = f"{summary['model']['name']} on {wording.data_of(summary)}"
    console.print(Text(one_line(subject), "dim"))
    if wording.is_repaired(summary):
        console.print(Text(wording.REPAIRED), soft_wrap=True)
    console.print(Text(one_line(summary["data"]["read"]), "dim"), soft_wrap=True)
    if outputs := summary["model"].get("outputs"):
        console.print(Text(one_line(f"Outputs read as {outputs}."), "dim"), soft_wrap=True)
    for caution in summary["cautions"]:
        console.print(Text(f"Caution: {_advice(caution)}", "yellow"), soft_wrap=True)
    verdict = summary["verdict"]
    console.print(Text(verdict["headline"], "bold"))
    for finding in verdict["findings"]:
        _indented(console, f"{finding['question']} {finding['answer']}", 2)
        _indented(console, one_line(finding["evidence"]), 4, "dim")
    if not verdict["findings"]:
        console.print(Text(" ".join(verdict["sentences"])))
    console.print(
        Text.assemble(("What to do: ", "bold"), _advice(verdict["advice"])), soft_wrap=True
    )
    console.print(Text(one_line(wording.context(summary)), "dim"))


def _indented(console: Console, text: str, depth: int, style: str = "") -> None:
    for line in textwrap.wrap(text, max(console.width - depth, 20)):
        console.print(Text(" " * depth + line, style))


def _advice(sentence: str) -> str:
    return with_flags(one_line(sentence))


def show_ranking(console: Console, ranking: Mapping[str, Any]) -> None:
    nouns = Nouns(**ranking["nouns"]).forms
    console.print(
        f"The model follows the planted {wording.shortcut_name(ranking)} on "
        f"{ranking['accuracy_with_shortcut']:.0%} of {ranking['texts']} held-out "
        f"{nouns['examples']}, and scores {ranking['accuracy_without']:.0%} once it is removed."
    )
    rows = [
        (
            row["method"],
            f"{row['precision']['mean']:.2f}",
            f"{row['rank']['mean']:.1f}",
            str(row["precision"]["n"]),
        )
        for row in ranking["methods"]
    ]
    show_table(console, ["method", "precision at k", "mean rank", nouns["examples"]], rows)
    console.print(Text(ranking["headline"], "bold"))
    console.print(Text(_advice(ranking["advice"])), soft_wrap=True)


def show_fastest(console: Console, results: Path) -> None:
    """Of the whole classifier; the page has its parts too."""
    from interp.bench.answers import fastest
    from interp.bench.timings import read_results

    table = read_results(results)
    for grid in fastest(table[table["suite"] == "classifier"]):
        console.print(Text(one_line(f"{grid.subject}; {grid.phase}"), "bold"))
        rows = [
            (
                ", ".join(cell["names"]),
                *map(str, size),
                f"{1000 * cell['seconds']:,.2f}" + (" noisy" if cell["noisy"] else ""),
            )
            for size, cell in grid.cells.items()
        ]
        show_table(console, ["fastest", "batch", "length", "milliseconds"], rows)


def show_repair(console: Console, found: outcome.Outcome) -> None:
    console.print(Text(with_flags(outcome.caption(found))))
    show_table(console, ["", "before", "after"], outcome.rows(found))
    console.print(Text(with_flags(outcome.conclusion(found)), "bold"))
