"""The figures on faithfulness."""

from typing import Any

import pandas as pd

from interp.report.figures import plots
from interp.report.figures.theme import Sheet, one_panel
from interp.report.view import View
from interp.runs.wording import number


def faithfulness(view: View) -> Sheet:
    records = view.summary["faithfulness"]
    goal = "move the value" if view.has_values else "flip"
    labels = {
        "comprehensiveness": "Comprehensiveness (higher is better)",
        "sufficiency": "Sufficiency (lower is better)",
        "tokens_to_flip": f"Share {view.nouns['removed']} to {goal} (lower is better)",
    }
    panels = {label: [r for r in records if r["measure"] == key] for key, label in labels.items()}
    methods = list(dict.fromkeys(record["method"] for record in records))
    return plots.intervals(panels, [*map(view.name, methods)], [*map(view.colour, methods)])


def deletion_curves(view: View) -> Sheet:
    sheet, axes = one_panel(4.6)
    sign = -1 if view.has_values else 1  # A regressor's confidence is minus the value's change.
    up = view.change if view.has_values else "Probability of the predicted class"
    across = "Top-ranked {positions} {removed} (%)".format_map(view.nouns)
    for method, curve in pd.DataFrame(view.entry("deletion_curves")).groupby("method", sort=False):
        colour, x = view.colour(method), curve["percent"]
        line: dict[str, Any] = {
            "linewidth": 2.5 if method == "attention" else 1.5,
            "linestyle": "--" if method == "random" else ":" if view.is_by_size(method) else "-",
        }
        axes.plot(
            x,
            sign * curve["mean"],
            color=colour,
            marker="o",
            markersize=3,
            label=view.name(method),
            **line,
        )
        axes.fill_between(
            x,
            *sign * curve[["low", "high"]].astype(float).T.to_numpy(),
            color=colour,
            alpha=0.1,
            linewidth=0,
        )
    axes.set(xlabel=across, ylabel=up, ylim=(0, None) if view.has_values else (-0.02, 1.02))
    plots.legend_above(axes)
    at_a_fifth = [each for each in view.entry("deletion_curves") if each["percent"] == 20]
    left = [f"{view.name(each['method'])}, {number(sign * each['mean'])}" for each in at_a_fifth]
    return sheet.choose_fonts().described(
        f"Across: {across}. Up: {up}. At 20% it is: {'; '.join(left)}."
    )


FIGURES = (faithfulness, deletion_curves)
