"""Recall and blind spots of one or several runs, against the verdict's thresholds."""

from collections.abc import Mapping
from typing import Any

from matplotlib.ticker import PercentFormatter

from interp.measures import levels
from interp.records import Level
from interp.report import palette
from interp.report.figures.plots import wrapped
from interp.report.figures.theme import Sheet, themed
from interp.report.text import one_line
from interp.runs.summary import Summary
from interp.runs.wording import ZONES, marked_name, with_interval

_SHADES: dict[Level, str] = {"faithful": "#dcecf7", "partly": "#fdf1d6", "unfaithful": "#f9e1d3"}
_PANELS: dict[str, Any] = {
    "recall": (
        "Recall (0 = random, 1 = best)",
        (levels.POOR_RECALL, levels.GOOD_RECALL),
        ("unfaithful", "partly", "faithful"),
    ),
    "blind_spots": (
        "Blind spots (%)",
        (levels.FEW_BLIND_SPOTS, levels.MANY_BLIND_SPOTS),
        ("faithful", "partly", "unfaithful"),
    ),
}


@themed()
def verdict_figure(summaries: Mapping[str, Summary]) -> Sheet | None:
    verdicts: dict[str, Any] = {
        one_line(marked_name(name, each)): each["verdict"]
        for name, each in summaries.items()
        if each["verdict"]["recall"]["n"] and not each["verdict"]["earlier_rule"]
    }
    if not verdicts:
        return None
    names = [wrapped(name, 20) for name in verdicts]
    row_inches = 0.14 + 0.17 * (1 + max(name.count("\n") for name in names))
    sheet = Sheet(figsize=(6.5, 1.15 + row_inches * len(names)), layout="constrained")
    colour, grid = palette.method_colours([])["attention"], sheet.subplots(1, 2, sharey=True)
    for axes, (key, (label, thresholds, zones)) in zip(grid, _PANELS.items(), strict=True):
        means, lows, highs = (
            [
                each[key]["mean"] if each[key][end] is None else each[key][end]
                for each in verdicts.values()
            ]
            for end in ("mean", "low", "high")
        )
        edges = (min(0, *lows) - 0.03, *thresholds, 1.03)
        for level, left, right in zip(zones, edges, edges[1:], strict=False):
            axes.axvspan(left, right, color=_SHADES[level], linewidth=0)
            axes.text((left + right) / 2, -0.65, ZONES[level], ha="center", va="bottom", fontsize=9)
        axes.hlines(range(len(names)), lows, highs, color=colour, linewidth=2)
        axes.scatter(means, range(len(names)), color=colour, s=40, zorder=3)
        axes.set(xlabel=label, xlim=(edges[0], edges[-1]), ylim=(len(names) - 0.4, -0.6))
        axes.set_xticks([0, *thresholds, 1])
        axes.tick_params(left=False, labelsize=9)
    grid[0].set_yticks(range(len(names)), names)
    grid[1].xaxis.set_major_formatter(PercentFormatter(1, 0, ""))
    recalls = [f"{name}, {with_interval(each['recall'])}" for name, each in verdicts.items()]
    return sheet.choose_fonts().described(f"Recall and blind spots. Recall: {'; '.join(recalls)}.")
