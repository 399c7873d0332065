"""The report that sets runs side by side."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from interp.report import explorer, palette
from interp.report.figures import plots
from interp.report.figures.theme import Sheet
from interp.report.figures.tokens import shortened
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


def _colours(count: int) -> list[str]:
    return [palette.SERIES[index % len(palette.SERIES)] for index in range(count)]


def _figures(comparison: Comparison) -> dict[str, Sheet | None]:
    def distributions(
        series: dict[str, pd.Series], label: str, span: tuple[float, float]
    ) -> Sheet | None:
        series = {name: values for name, values in list(series.items())[:8] if values.notna().any()}
        return plots.distributions(series, _colours(len(series)), label, span) if series else None

    taus = {shortened(name, 20): texts["agreement"] for name, texts in comparison.texts.items()}
    divergences = {
        f"{shortened(first, 12)} – {shortened(second, 12)}": table["attention_jsd"]
        for (first, second), table in comparison.pairs.items()
    }
    against = method_name(comparison.reference)
    return {
        "compared-agreement": distributions(
            taus, f"Kendall τ between attention and {against}", (-1, 1)
        ),
        "compared-attention": distributions(
            divergences, "Divergence between the models' attention (nats)", (0, 0.7)
        ),
    }


def _explorer(comparison: Comparison) -> dict[str, Any] | None:
    if comparison.aligned.empty:
        return None
    names, first = list(comparison.runs), next(iter(comparison.runs.values())).summary
    classes, kind = first["model"]["classes"], first["methods"][comparison.reference]

    def outcome(row: Mapping[str, Any]) -> str:
        return wording.outcome(classes, predictions_of(row))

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
                f"outcome {name}": own.apply(outcome, axis=1)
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
