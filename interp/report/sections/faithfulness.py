"""The figures on faithfulness."""

from typing import Any

import pandas as pd

from interp.report.figures import plots
from interp.report.figures.theme import Sheet, one_panel
from interp.report.view import View


def faithfulness(view: View) -> Sheet:
    records = view.summary["faithfulness"]
    labels = {
        "comprehensiveness": "Comprehensiveness\n(higher is better)",
        "sufficiency": "Sufficiency\n(lower is better)",
        "tokens_to_flip": "Share deleted to flip\n(lower is better)",
    }
    panels = {label: [r for r in records if r["measure"] == key] for key, label in labels.items()}
    methods = list(dict.fromkeys(record["method"] for record in records))
    return plots.intervals(panels, [*map(view.name, methods)], [*map(view.colour, methods)])


def deletion_curves(view: View) -> Sheet:
    sheet, axes = one_panel(4.0, 7.0)
    for method, curve in pd.DataFrame(view.entry("deletion_curves")).groupby("method", sort=False):
        colour, x = view.colour(method), curve["percent"]
        line: dict[str, Any] = {
            "linewidth": 2.5 if method == "attention" else 1.5,
            "linestyle": "--" if method == "random" else ":" if view.is_by_size(method) else "-",
        }
        axes.plot(
            x,
            curve["mean"],
            color=colour,
            marker="o",
            markersize=3,
            label=view.name(method),
            **line,
        )
        axes.fill_between(
            x,
            *curve[["low", "high"]].astype(float).T.to_numpy(),
            color=colour,
            alpha=0.1,
            linewidth=0,
        )
    axes.set(
        xlabel="Top-ranked tokens deleted (%)",
        ylabel="Probability of the predicted class",
        ylim=(-0.02, 1.02),
    )
    plots.legend_above(axes)
    return sheet


FIGURES = (faithfulness, deletion_curves)
