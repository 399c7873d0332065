"""The figures on agreement. Each is None where the run lacks what it shows."""

from typing import Any

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.colors import LogNorm
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter

from interp.report import palette
from interp.report.figures import plots
from interp.report.figures.theme import PANEL_INCHES, Sheet, colour_map, one_panel
from interp.report.view import View

TAU = "Kendall τ"
MOST_HISTOGRAMS = 3  # More would hide each other, so each method gets a box instead.
MOST_DOTS = 500_000
GREEN = (60, 170, 120)  # Blue and orange stand for classes.


def _tau(view: View, method: str | None = None) -> pd.Series:
    return view.tables.pair("attention", method or view.summary["reference"])["kendall"].dropna()


def _compared(view: View) -> list[str]:
    return [name for name in view.summary["methods"] if name not in ("attention", "random")]


def agreement_distribution(view: View) -> Sheet | None:
    methods = _compared(view)
    if _tau(view).empty:
        return None
    series = {view.name(name): _tau(view, name) for name in methods}
    against = "each method" if len(methods) > 1 else view.name(methods[0])
    colours = [view.colour(name) for name in methods]
    label = f"{TAU} between attention and {against}"
    if len(methods) > MOST_HISTOGRAMS:
        return plots.boxes(series, view.colour("attention"), label, (-1.05, 1.05))
    return plots.distributions(series, colours, label, (-1, 1), view.nouns["Examples"])


def agreement_by_length(view: View) -> Sheet | None:
    if (tau := _tau(view)).empty:
        return None
    reference, length = (
        view.summary["reference"],
        view.tables.analysed["length"][tau.index].astype(int),
    )
    if view.has_signals and length.nunique() == 1:
        return None
    labels = (
        "{Positions} in the {example}".format_map(view.nouns),
        f"{TAU}, attention and {view.name(reference)}",
    )
    sheet, axes = plots.scatter(length, tau, view.colour(reference), labels)
    if len(tau) >= 50 and length.nunique() > 8:
        groups = pd.qcut(length, 8, duplicates="drop")
        means = pd.concat([length, tau], axis=1).groupby(groups, observed=True).mean()
        axes.plot(means["length"], means["kendall"], color=palette.INK, marker="o", markersize=4)
    axes.axhline(0, color=palette.MUTED, linewidth=0.6)
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    return sheet


def attention_against_attribution(view: View) -> Sheet | None:
    reference = view.summary["reference"]
    texts = view.tables.analysed
    count = min(500, len(texts), 1 + MOST_DOTS // int(texts["length"].mean()))
    chosen = texts.sample(count, random_state=0).index
    tokens = view.tables.tokens_of(chosen)
    sizes = tokens[["attention", reference]].abs().astype(float)
    weights = (sizes / sizes.groupby(tokens["example"]).transform("mean")).dropna().clip(lower=1e-4)
    x, y = weights["attention"], weights[reference]
    labels = (
        "Attention (1 = an even share)",
        f"Size of {view.name(reference)} (1 = an even share)",
    )
    if weights.empty:
        return None
    if len(x) < 2_000:
        sheet, axes = plots.scatter(x, y, view.colour("attention"), labels)
    else:
        sheet, axes = one_panel()
        bins = np.linspace(-4.01, np.log10(weights.to_numpy().max()) + 0.01, 60)
        sns.histplot(
            x=x,
            y=y,
            bins=(bins, bins),
            log_scale=True,
            cmap="Purples",
            norm=LogNorm(),
            vmin=None,
            vmax=None,
            cbar=True,
            cbar_kws={"label": view.nouns["Positions"], "format": "{x:,g}"},
            rasterized=True,
            ax=axes,
        )
        axes.set(xlabel=labels[0], ylabel=plots.wrapped(labels[1], 32))
        sheet.axes[-1].yaxis.set_minor_formatter(NullFormatter())
    low, high = min(weights.to_numpy().min(), 0.1) / 1.3, max(weights.to_numpy().max(), 10) * 1.3
    axes.plot([low, high], [low, high], color=palette.MUTED, linewidth=0.8, linestyle="--")
    for which in "xy":
        plots.plain_log_axis(axes, which)
    axes.set(xlim=(low, high), ylim=(low, high))
    axes.xaxis.set_major_locator(LogLocator(numticks=4))
    overlooked = f"Attention is the smaller for {(y > x).mean():.0%} of them."
    dots = f"{len(x):,} {view.nouns['positions']}"
    return sheet.described(f"{dots}. Across: {labels[0]}. Up: {labels[1]}. {overlooked}")


def agreement_matrix(view: View) -> Sheet | None:
    methods = list(view.summary["methods"])
    if len(set(methods) - {"random"}) < 3 or _tau(view).empty:
        return None
    pairs = pd.DataFrame(view.summary["agreement"]).query("measure == 'kendall'")
    grid = pairs.pivot(index="second", columns="first", values="mean").loc[
        methods[1:], methods[:-1]
    ]
    sheet, axes = one_panel(
        max(3.2, 0.4 * len(methods) + 1.2), max(PANEL_INCHES, 0.55 * len(methods) + 1.6)
    )
    sns.heatmap(
        grid.astype(float).rename(index=view.name, columns=view.name),
        vmin=-1,
        vmax=1,
        cmap=colour_map(GREEN, palette.PURPLE),
        annot=True,
        fmt="z.2f",
        annot_kws={"color": palette.INK},
        linewidths=2,
        cbar=False,
        ax=axes,
    )
    axes.set(xlabel="", ylabel="")
    axes.set_xticks(
        axes.get_xticks(),
        [*map(view.name, grid.columns)],
        rotation=30,
        ha="right",
        rotation_mode="anchor",
    )
    axes.tick_params(axis="y", labelrotation=0)
    cells = grid.astype(float).stack().dropna()
    means = [f"{view.name(a)} and {view.name(b)}, {tau:.2f}" for (b, a), tau in cells.items()]
    return sheet.choose_fonts().described(f"Mean {TAU} of each pair: {'; '.join(means)}.")


def context(view: View) -> dict[str, Any]:
    return {"has_boxes": len(_compared(view)) > MOST_HISTOGRAMS}


FIGURES = (
    agreement_distribution,
    agreement_by_length,
    attention_against_attribution,
    agreement_matrix,
)
