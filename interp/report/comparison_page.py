"""The report that sets runs side by side."""

import textwrap
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from interp.report import explorer, palette
from interp.report.figures.theme import Sheet, one_panel, themed
from interp.report.pages import write_page
from interp.report.text import one_line
from interp.report.view import predictions_of
from interp.runs import wording
from interp.runs.comparison import Comparison
from interp.runs.wording import counted, method_name


def write_comparison(comparison: Comparison, folder: Path, formats: Sequence[str]) -> list[str]:
    context: dict[str, Any] = {
        "c": comparison.summary,
        "runs": comparison.runs,
        "explorer": _explorer(comparison),
    }
    return write_page(folder, "comparison.html", _figures(comparison), formats, **context)


def _boxes(series: Mapping[str, pd.Series], label: str) -> Sheet | None:
    """A row each, so that any number of runs keep their names."""
    known = {name: values.dropna().astype(float) for name, values in series.items()}
    known = {name: values for name, values in known.items() if len(values)}
    if not known:
        return None
    sheet, axes = one_panel(1.2 + 0.5 * len(known))
    axes.boxplot(
        list(known.values()),
        tick_labels=[textwrap.fill(one_line(name), 30) for name in known],
        orientation="horizontal",
        whis=(5, 95),
        widths=0.5,
        showfliers=False,
        medianprops={"color": palette.method_colours([])["attention"], "linewidth": 2},
    )
    axes.invert_yaxis()
    axes.set(xlabel=label)
    return sheet.choose_fonts()


@themed()
def _figures(comparison: Comparison) -> dict[str, Sheet | None]:
    taus = {name: texts["agreement"] for name, texts in comparison.texts.items()}
    divergences = {
        f"{first} and {second}": table["attention_jsd"]
        for (first, second), table in comparison.pairs.items()
    }
    return {
        "compared-agreement": _boxes(taus, f"Kendall τ with {method_name(comparison.reference)}"),
        "compared-attention": _boxes(divergences, "Divergence of attention (nats)"),
    }


def _explorer(comparison: Comparison) -> dict[str, Any] | None:
    if comparison.aligned.empty:
        return None
    names, first = list(comparison.runs), next(iter(comparison.runs.values())).summary
    classes, kind = first["model"]["classes"], first["methods"][comparison.reference]

    def outcome(row: Mapping[str, Any], run: str) -> str:
        own = comparison.runs[run].summary["model"]["classes"]
        return wording.outcome(own, predictions_of(row))

    texts = (
        comparison.texts[names[0]]
        .loc[comparison.aligned]
        .assign(
            agreement=comparison.pairs[names[0], names[1]]["attention_kendall"],
            **{
                f"{column} {name}": own[column]
                for name, own in comparison.texts.items()
                for column in ("explained", "against")
                if column in own
            },
            **{
                f"outcome {name}": own.apply(outcome, axis=1, run=name)
                for name, own in comparison.texts.items()
            },
        )
    )
    tracks = [
        explorer.Track(
            f"{method} {name}", f"{name}: {method_name(method)}", signed, False, f" {name}"
        )
        for method, signed in (("attention", False), (comparison.reference, kind["signed"]))
        for name in names
    ]

    def facts(row: Mapping[str, Any]) -> list[str]:
        outcomes = [one_line(f"{name}: {row[f'outcome {name}']}") for name in names]
        return [counted(row["length"], "token"), *outcomes]

    task = first["model"]["task"]
    return explorer.pack(texts, comparison.tokens_of, tracks, classes, task, facts)
