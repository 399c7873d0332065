"""The report that sets runs side by side."""

import os
import re
from collections.abc import Sequence
from itertools import combinations, takewhile
from pathlib import Path
from typing import Any

import pandas as pd

from interp.outputs import Draft
from interp.report import explorer, palette
from interp.report.figures import plots
from interp.report.figures.theme import Sheet, themed
from interp.report.figures.verdicts import verdict_figure
from interp.report.pages import write_page
from interp.report.paper import Paper
from interp.report.sections import trust
from interp.report.text import one_line
from interp.runs.comparison import Comparison
from interp.runs.pairs import read_alike
from interp.runs.wording import is_repaired, method_name

LONG_NAME = 20


def write_comparison(comparison: Comparison, draft: Draft, formats: Sequence[str]) -> list[str]:
    summaries = {name: run.summary for name, run in comparison.runs.items()}
    paper, figures = Paper(summaries), _figures(comparison)
    if repaired := [name for name, each in summaries.items() if is_repaired(each)]:
        labels = _labels(list(summaries))
        note = plots.wrapped(
            one_line(f"Repaired: {', '.join(map(labels.__getitem__, repaired))}"), 60
        )
        with themed():
            for sheet in filter(None, figures.values()):
                sheet.with_footnote(note).choose_fonts()
    figures["verdict"] = verdict_figure(summaries)
    context: dict[str, Any] = {
        "paper": paper,
        "c": comparison.summary,
        "n": comparison.nouns.forms,
        "runs": comparison.runs,
        "folders": {
            name: _path_between(draft.folder, run.tables.folder)
            for name, run in comparison.runs.items()
        },
        "explorer": _explorer(comparison),
    }
    return write_page(draft, "comparison.html", figures, formats, paper.files(figures), **context)


def _path_between(page_folder: Path, run_folder: Path) -> str:
    """Relative, so that it holds when both are moved together."""
    start, goal = page_folder.resolve(), run_folder.resolve()
    return Path(os.path.relpath(goal, start) if goal.drive == start.drive else goal).as_posix()


def _labels(names: Sequence[str]) -> dict[str, str]:
    """For menus and figures: long names without most of what all of them start or end with."""
    if max(map(len, names)) <= LONG_NAME:
        return {name: name for name in names}
    words = [re.findall(r"[^\W_]+|[\W_]", name) for name in names]
    fewest = min(map(len, words))
    start = max(_shared_start(words) - 2, 0)  # A word and its separator stay, as in "seed-1".
    end = min(_shared_start([each[::-1] for each in words]), fewest - start - 1)
    before, after = "…" if start else "", "…" if end else ""
    return {
        name: before + "".join(own[start : len(own) - end]) + after
        for name, own in zip(names, words, strict=True)
    }


def _shared_start(lists: Sequence[Sequence[str]]) -> int:
    places = zip(*lists, strict=False)
    return len(list(takewhile(lambda words: len(set(words)) == 1, places)))


def _figures(comparison: Comparison) -> dict[str, Sheet | None]:
    labels = _labels(list(comparison.runs))
    taus = {one_line(labels[name]): texts["agreement"] for name, texts in comparison.texts.items()}
    divergences = {
        one_line(f"{labels[first]} and {labels[second]}"): table["attention_jsd"]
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
    names, aligned = read_alike(comparison.pairs, list(comparison.runs))
    if aligned.empty:
        return None
    labels, runs = _labels(list(comparison.runs)), comparison.runs
    sources = [
        explorer.Source(
            labels[name],
            runs[name].summary,
            runs[name].tables,
            comparison.texts[name].loc[aligned],
            f"unknown {name}",
        )
        for name in names
    ]
    tracks = [
        explorer.Track(
            f"{method} {name}",
            f"{labels[name]}: {method_name(method)}",
            runs[name].summary["methods"][method]["signed"],
            runs[name].summary["methods"][method]["costly"],
            number,
        )
        for method in ("attention", comparison.reference)
        for number, name in enumerate(names)
    ]
    pairs = pd.concat(comparison.pairs[pair].loc[aligned] for pair in combinations(names, 2))
    notable = [
        pairs.index[~pairs["same_prediction"].astype(bool)].unique(),
        pairs["attention_kendall"].nsmallest(200).index,
    ]
    content = explorer.content_of(sources, tracks)
    chosen = explorer.choose_texts(sources, tracks, content, notable)
    tokens = comparison.tokens_of(chosen, names)
    packed = explorer.pack(sources, tracks, chosen, tokens, content, trust.facts)
    return packed | {"left_out": [name for name in runs if name not in names]}
