"""The figures on agreement. Each is None where the run lacks what it shows."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.colors import LogNorm
from matplotlib.ticker import MaxNLocator, NullFormatter

from interp.report import palette
from interp.report.figures import plots
from interp.report.figures.theme import Sheet, colour_map, one_panel
from interp.report.figures.tokens import Passage, heat_maps, word_matrix
from interp.report.view import View, predictions_of
from interp.runs.wording import outcome

TAU = "Kendall τ"


def _tau(view: View, method: str | None = None) -> pd.Series:
    return view.tables.pair("attention", method or view.summary["reference"])["kendall"].dropna()


def agreement_distribution(view: View) -> Sheet | None:
    methods = [name for name in view.summary["methods"] if name not in ("attention", "random")][:3]
    if _tau(view).empty:
        return None
    series = {view.name(name): _tau(view, name) for name in methods}
    against = "each method" if len(methods) > 1 else view.name(methods[0])
    colours = [view.colour(name) for name in methods]
    return plots.distributions(series, colours, f"{TAU} between attention and {against}", (-1, 1))


def agreement_by_length(view: View) -> Sheet | None:
    if (tau := _tau(view)).empty:
        return None
    reference, length = (
        view.summary["reference"],
        view.tables.analysed["length"][tau.index].astype(int),
    )
    labels = ("Tokens in the text", f"{TAU}, attention and\n{view.name(reference)}")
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
    chosen = view.tables.analysed.sample(min(500, len(view.tables.analysed)), random_state=0).index
    tokens = view.tables.tokens_of(chosen)
    sizes = tokens[["attention", reference]].abs().astype(float)
    weights = (sizes / sizes.groupby(tokens["example"]).transform("mean")).dropna().clip(lower=1e-4)
    x, y = weights["attention"], weights[reference]
    labels = (
        "Attention (1 = an even share)",
        f"Size of {view.name(reference)}\n(1 = an even share)",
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
            cbar_kws={"label": "Tokens", "format": "{x:,g}"},
            rasterized=True,
            ax=axes,
        )
        axes.set(xlabel=labels[0], ylabel=labels[1])
        sheet.axes[-1].yaxis.set_minor_formatter(NullFormatter())
    low, high = min(weights.to_numpy().min(), 0.1) / 1.3, max(weights.to_numpy().max(), 10) * 1.3
    axes.plot([low, high], [low, high], color=palette.MUTED, linewidth=0.8, linestyle="--")
    for which in "xy":
        plots.plain_log_axis(axes, which)
    axes.set(xlim=(low, high), ylim=(low, high))
    axes.tick_params(labelsize=9)
    return sheet


def agreement_matrix(view: View) -> Sheet | None:
    methods = list(view.summary["methods"])
    if len(set(methods) - {"random"}) < 3 or _tau(view).empty:
        return None
    pairs = pd.DataFrame(view.summary["agreement"]).query("measure == 'kendall'")
    grid = pairs.pivot(index="second", columns="first", values="mean").loc[
        methods[1:], methods[:-1]
    ]
    sheet, axes = one_panel(
        max(3.6, 0.42 * len(methods) + 1.4), max(5.6, 0.55 * len(methods) + 2.4)
    )
    sns.heatmap(
        grid.astype(float).rename(index=view.name, columns=view.name),
        vmin=-1,
        vmax=1,
        cmap=colour_map(signed=True),
        annot=True,
        fmt="z.2f",
        annot_kws={"color": palette.INK},
        linewidths=2,
        cbar_kws={"label": f"Mean {TAU}"},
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
    return sheet


def _passages(view: View, examples: Sequence[int], most: int, short: bool) -> list[Passage]:
    classes, methods = view.summary["model"]["classes"], ["attention", view.summary["reference"]]
    passages = []
    for example, tokens in view.tables.tokens_of(examples).groupby("example"):
        row, shown = view.tables.analysed.loc[example], tokens[:most]
        title = f"Text {example}: predicted {outcome(classes, predictions_of(row))}"
        title += f", first {most} of {len(tokens)} tokens" * (len(tokens) > most)
        passages.append(
            Passage(
                classes[row["explained"]] if short else title,
                row["text"],
                list(shown["token"]),
                {method: shown[method].to_numpy() for method in methods},
                palette.sides(
                    classes, row["explained"], view.summary["model"]["task"], row.get("against")
                ),
                shown["unknown"].to_numpy(),
            )
        )
    return passages


def token_heat_maps(view: View) -> Sheet:
    texts = view.tables.analysed
    if view.summary["methods"][view.summary["reference"]]["costly"]:
        texts = texts[texts["sampled"]]
    signed = frozenset(name for name, kind in view.summary["methods"].items() if kind["signed"])
    if len(texts) <= 12 and texts["length"].max() <= 8:
        return word_matrix(_passages(view, texts.index, 8, short=True), signed)
    texts = texts.drop_duplicates("text")
    nearest = texts.loc[(texts["length"] - 50).abs().sort_values(kind="stable").index]
    by_turn = nearest.groupby("explained").cumcount().sort_values(kind="stable")
    return heat_maps(_passages(view, by_turn.index[:3], 120, short=False), signed)


FIGURES = (
    agreement_distribution,
    agreement_by_length,
    attention_against_attribution,
    agreement_matrix,
    token_heat_maps,
)
