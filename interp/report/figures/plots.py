"""The kinds of plot from which the reports' figures are made."""

import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, NullFormatter, StrMethodFormatter

from interp.report.figures.theme import PANEL_INCHES, Sheet, one_panel, themed


def wrapped(label: str, most: int = 44) -> str:
    """A remark in brackets is the first to go onto a line of its own."""
    lines = label.replace(" (", "\n(").splitlines() if len(label) > most else [label]
    return "\n".join(textwrap.fill(line, most, break_on_hyphens=False) for line in lines)


def medians(series: Mapping[str, pd.Series]) -> str:
    """For a description."""
    known = {name: values for name, values in series.items() if values.notna().any()}
    return "; ".join(f"{name}, {values.median():.2f}" for name, values in known.items())


def legend_above(axes: Axes) -> None:
    handles, labels = axes.get_legend_handles_labels()
    if handles:
        names = [wrapped(label, 21) for label in labels]
        axes.figure.legend(
            handles, names, loc="outside upper center", ncols=2, columnspacing=1.2, fontsize=10
        )


def plain_log_axis(axes: Axes, which: str, form: str = "{x:,g}") -> None:
    """The usual labels of a log axis are mathematical text, which the theme turns off."""
    axes.set(**{f"{which}scale": "log"})
    axis = getattr(axes, f"{which}axis")
    axis.set_major_formatter(StrMethodFormatter(form))
    axis.set_minor_formatter(NullFormatter())


@themed()
def distributions(
    series: Mapping[str, pd.Series],
    colours: Sequence[str],
    label: str,
    span: tuple[float, float],
    counted: str,
) -> Sheet:
    """Histograms over the examples, which `counted` names, on the part of `span` that they use."""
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
    axes.set(
        xlabel=wrapped(label), ylabel=f"{counted} (%)", xlim=(min(low, 0), max(high, 6 * width))
    )
    legend_above(axes)
    return sheet.choose_fonts().described(f"Histogram: {label}. Medians: {medians(known)}.")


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
    axes.set(xlabel=wrapped(labels[0]), ylabel=wrapped(labels[1], 32))
    across, up = (
        f"{label}, from {values.min():.3g} to {values.max():.3g}"
        for label, values in zip(labels, (x, y), strict=True)
    )
    return sheet.described(f"{len(x):,} dots. Across: {across}. Up: {up}."), axes


@themed()
def intervals(
    panels: Mapping[str, Sequence[Mapping[str, Any]]], names: Sequence[str], colours: Sequence[str]
) -> Sheet:
    """A panel for each measure, with a mean and its interval for each name."""
    height = len(panels) * (0.75 + 0.24 * len(names))
    sheet, means = Sheet(figsize=(PANEL_INCHES, height), layout="constrained"), []
    grid = sheet.subplots(len(panels), squeeze=False).flat
    for axes, (label, estimates) in zip(grid, panels.items(), strict=True):
        mean, low, high = (
            pd.DataFrame(estimates)[["mean", "low", "high"]].astype(float).T.to_numpy()
        )
        axes.hlines(range(len(names)), low, high, colors=colours, linewidth=2)
        axes.scatter(mean, range(len(names)), c=colours, s=40, zorder=3)
        axes.set(xlabel=wrapped(label, 22), ylim=(len(names) - 0.5, -0.5))
        axes.set_yticks(range(len(names)), [wrapped(name, 29) for name in names])
        axes.xaxis.set_major_locator(MaxNLocator(4))
        axes.grid(axis="y")
        pairs = zip(names, mean, strict=True)
        means.append(f"{label}: " + "; ".join(f"{name}, {value:.2f}" for name, value in pairs))
    return sheet.choose_fonts().described(f"Means with intervals. {'. '.join(means)}.")


@themed()
def boxes(
    series: Mapping[str, pd.Series], colour: str, label: str, span: tuple[float, float]
) -> Sheet | None:
    """A row each, so that any number of series keep their names."""
    known = {name: values.dropna().astype(float) for name, values in series.items()}
    known = {name: values for name, values in known.items() if len(values)}
    if not known:
        return None
    names = [wrapped(name, 22) for name in known]
    lines = max(name.count("\n") for name in names) + 1
    sheet, axes = one_panel(1.2 + len(known) * (0.25 + 0.17 * lines))
    axes.boxplot(
        list(known.values()),
        tick_labels=names,
        orientation="horizontal",
        whis=(5, 95),
        widths=0.5,
        showfliers=False,
        medianprops={"color": colour, "linewidth": 2},
    )
    axes.invert_yaxis()
    axes.set(xlabel=wrapped(label, 26), xlim=span)
    axes.xaxis.set_major_locator(MaxNLocator(4))
    return sheet.choose_fonts().described(f"Box plot: {label}. Medians: {medians(known)}.")
