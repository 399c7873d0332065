"""The page of the planted-shortcut experiment."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from interp.report.figures import plots
from interp.report.pages import write_page
from interp.report.palette import method_colours
from interp.runs.wording import method_name


def write_ground_truth(ranking: Mapping[str, Any], folder: Path) -> None:
    rows, sheet = ranking["methods"], None
    if rows:
        names = [row["method"] for row in rows]
        labels = {
            "precision": "Precision at k\n(higher is better)",
            "rank": "Mean rank\n(lower is better)",
        }
        panels = {label: [row[key] for row in rows] for key, label in labels.items()}
        colours = method_colours(names)
        sheet = plots.intervals(
            panels, [*map(method_name, names)], [colours[name] for name in names]
        )
    write_page(folder, "ground_truth.html", {"ranking": sheet}, (), r=ranking)
