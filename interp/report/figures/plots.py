"""The kinds of plot from which the reports' figures are made."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, NullFormatter, StrMethodFormatter

from interp.report.figures.theme import Sheet, one_panel, themed


def legend_above(axes: Axes, columns: int = 3) -> None:
    if axes.get_legend_handles_labels()[0]:
        axes.figure.legend(
            loc="outside upper center", ncols=columns, columnspacing=1.2, fontsize=9.5
        )


def plain_log_axis(axes: Axes, which: str, form: str = "{x:,g}") -> None:
    """The usual labels of a log axis are mathematical text, which the theme turns off."""
    axes.set(**{f"{which}scale": "log"})
    axis = getattr(axes, f"{which}axis")
    axis.set_major_formatter(StrMethodFormatter(form))
    axis.set_minor_formatter(NullFormatter())


@themed()
def distributions(
    series: Mapping[str, pd.Series], colours: Sequence[str], label: str, span: tuple[float, float]
) -> Sheet:
    """Histograms over texts, on the part of `span` that they use."""
    sheet, axes = one_panel()
    known = {name: values.dropna().astype(float) for name, values in series.items()}
    every = pd.concat(known.values())
    width = (span[1] - span[0]) / (20 if len(every) < 100 * len(known) else 60)
    low, high = np.floor(every.min() / width) * width, (np.floor(every.max() / width) + 1) * width
    for (name, values), colour in zip(known.items(), colours, strict=True):
        if len(values):
            sns.histplot(
                x=values,
                binwidth=width,
                binrange=(low, high + width / 10),
                stat="percent",
                element="step",
                alpha=0.2,
                color=colour,
                label=name if len(known) > 1 else None,
                ax=axes,
            )
    axes.set(xlabel=label, ylabel="Texts (%)", xlim=(min(low, 0), max(high, 6 * width)))
    legend_above(axes)
    return sheet.choose_fonts()


@themed()
def scatter(x: pd.Series, y: pd.Series, colour: str, labels: tuple[str, str]) -> tuple[Sheet, Axes]:
    sheet, axes = one_panel()
    crowded = len(x) > 1_000
    sns.scatterplot(
        x=x.to_numpy(float),
        y=y.to_numpy(float),
        color=colour,
        s=7 if crowded else 20,
        alpha=0.25 if crowded else 0.6,
        linewidth=0,
        rasterized=crowded,
        ax=axes,
    )
    axes.set(xlabel=labels[0], ylabel=labels[1])
    return sheet, axes


@themed()
def intervals(
    panels: Mapping[str, Sequence[Mapping[str, Any]]], names: Sequence[str], colours: Sequence[str]
) -> Sheet:
    """A panel for each measure, with a mean and its interval for each name."""
    sheet = Sheet(figsize=(2.4 + 2.3 * len(panels), 1.1 + 0.34 * len(names)), layout="constrained")
    grid = sheet.subplots(1, len(panels), sharey=True, squeeze=False)[0]
    for axes, (label, estimates) in zip(grid, panels.items(), strict=True):
        mean, low, high = (
            pd.DataFrame(estimates)[["mean", "low", "high"]].astype(float).T.to_numpy()
        )
        axes.hlines(range(len(names)), low, high, colors=colours, linewidth=2)
        axes.scatter(mean, range(len(names)), c=colours, s=40, zorder=3)
        axes.set(xlabel=label, ylim=(len(names) - 0.5, -0.5))
        axes.set_yticks(range(len(names)), names)
        axes.xaxis.set_major_locator(MaxNLocator(4))
        axes.grid(axis="y")
    return sheet.choose_fonts()
