"""The page of the planted-shortcut experiment."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from interp.outputs import Draft
from interp.records import Nouns
from interp.report.figures import plots
from interp.report.pages import write_page
from interp.report.palette import method_colours, sides
from interp.report.passages import Passage
from interp.report.traces import Traces
from interp.runs.wording import joined, method_name


def write_ground_truth(ranking: Mapping[str, Any], draft: Draft) -> None:
    rows, sheet, passage = ranking["methods"], None, None
    if rows:
        names = [row["method"] for row in rows]
        labels = {
            "precision": "Precision at k (higher is better)",
            "rank": "Mean rank (lower is better)",
        }
        panels = {label: [row[key] for row in rows] for key, label in labels.items()}
        colours = method_colours(names)
        sheet = plots.intervals(
            panels, [*map(method_name, names)], [colours[name] for name in names]
        )
        passage = _planted_text(ranking["example"], names)
    write_page(
        draft,
        "ground_truth.html",
        {"ranking": sheet},
        (),
        r=ranking,
        passage=passage,
        n=Nouns(**ranking["nouns"]).forms,
    )


def _planted_text(example: Mapping[str, Any], methods: Sequence[str]) -> Passage | Traces:
    classes, label = example["classes"], example["label"]
    scores = {name: np.array(example["scores"][name]) for name in methods if name != "random"}
    signed, legend = frozenset(example["signed"]), sides(classes, label, "single-label")
    if channels := example.get("channels"):
        steps = f"from step {example['planted'][0]} to step {example['planted'][-1]}"
        title = f"Planted in {channels[0]}, {steps}, which means {classes[label]}"
        return Traces(title, np.array(example["values"]), channels, scores, {}, signed, legend)
    return Passage(
        f"Planted: {joined(example['planted'], 'before')}, which means {classes[label]}",
        example["text"],
        example["tokens"],
        scores,
        signed,
        legend,
        np.array(example["unknown"]),
    )
