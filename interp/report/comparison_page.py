"""The report that sets runs side by side."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from interp.report import explorer, palette
from interp.report.figures import plots
from interp.report.figures.theme import Sheet
from interp.report.pages import write_page
from interp.report.sections import trust
from interp.report.text import one_line
from interp.runs.comparison import Comparison
from interp.runs.wording import method_name


def write_comparison(comparison: Comparison, folder: Path, formats: Sequence[str]) -> list[str]:
    context: dict[str, Any] = {
        "c": comparison.summary,
        "runs": comparison.runs,
        "explorer": _explorer(comparison),
    }
    return write_page(folder, "comparison.html", _figures(comparison), formats, **context)


def _figures(comparison: Comparison) -> dict[str, Sheet | None]:
    taus = {one_line(name): texts["agreement"] for name, texts in comparison.texts.items()}
    divergences = {
        one_line(f"{first} and {second}"): table["attention_jsd"]
        for (first, second), table in comparison.pairs.items()
    }
    colour, reference = palette.method_colours([])["attention"], method_name(comparison.reference)
    return {
        "compared-agreement": plots.boxes(
            taus, colour, f"Kendall τ, attention and {reference}", (-1.05, 1.05)
        ),
        "compared-attention": plots.boxes(
            divergences, colour, "Divergence of attention (nats)", (-0.02, 0.72)
        ),
    }


def _explorer(comparison: Comparison) -> dict[str, Any] | None:
    if (aligned := comparison.aligned).empty:
        return None
    sources = [
        explorer.Source(name, run.summary, comparison.texts[name].loc[aligned], f"unknown {name}")
        for name, run in comparison.runs.items()
    ]
    tracks = [
        explorer.Track(
            f"{method} {name}",
            f"{name}: {method_name(method)}",
            summary["methods"][method]["signed"],
            summary["methods"][method]["costly"],
            number,
        )
        for method in ("attention", comparison.reference)
        for number, (name, summary, *_) in enumerate(sources)
    ]
    pairs = pd.concat(table.loc[aligned] for table in comparison.pairs.values())
    notable = [
        pairs.index[~pairs["same_prediction"].astype(bool)].unique(),
        pairs["attention_kendall"].nsmallest(200).index,
    ]
    chosen = explorer.choose_texts(sources, tracks, notable)
    return explorer.pack(sources, tracks, chosen, comparison.tokens_of(chosen), trust.facts)
