"""The figures of one run. Each is None where the run lacks what it shows."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.colors import LogNorm
from matplotlib.ticker import MaxNLocator, NullFormatter

from interp.report import palette
from interp.report.figures import plots
from interp.report.figures.theme import Sheet, colour_map, one_panel, themed
from interp.report.figures.tokens import Passage, heat_maps, shortened, word_matrix
from interp.report.wording import method_name
from interp.study.run import RunTables

TAU = "Kendall τ"


def _colours(run: RunTables) -> dict[str, str]:
    return palette.method_colours(list(run.summary["methods"]))


def _tau(run: RunTables, method: str | None = None) -> pd.Series:
    return run.pair("attention", method or run.summary["reference"])["kendall"].dropna()


def agreement_distribution(run: RunTables) -> Sheet | None:
    methods = [name for name in run.summary["methods"] if name not in ("attention", "random")][:3]
    if _tau(run).empty:
        return None
    series = {method_name(name): _tau(run, name) for name in methods}
    against = "each method" if len(methods) > 1 else method_name(methods[0])
    colours = [_colours(run)[name] for name in methods]
    return plots.distributions(series, colours, f"{TAU} between attention and {against}", (-1, 1))


def agreement_by_length(run: RunTables) -> Sheet | None:
    if (tau := _tau(run)).empty:
        return None
    reference, length = run.summary["reference"], run.analysed["length"][tau.index].astype(int)
    labels = ("Tokens in the text", f"{TAU}, attention and\n{method_name(reference)}")
    sheet, axes = plots.scatter(length, tau, _colours(run)[reference], labels)
    if len(tau) >= 50 and length.nunique() > 8:
        groups = pd.qcut(length, 8, duplicates="drop")
        means = pd.concat([length, tau], axis=1).groupby(groups, observed=True).mean()
        axes.plot(means["length"], means["kendall"], color=palette.INK, marker="o", markersize=4)
    axes.axhline(0, color=palette.MUTED, linewidth=0.6)
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    return sheet


def attention_against_attribution(run: RunTables) -> Sheet | None:
    reference = run.summary["reference"]
    chosen = run.analysed.sample(min(500, len(run.analysed)), random_state=0).index
    tokens = run.tokens_of(chosen)
    sizes = tokens[["attention", reference]].abs().astype(float)
    weights = (sizes / sizes.groupby(tokens["example"]).transform("mean")).dropna().clip(lower=1e-4)
    x, y = weights["attention"], weights[reference]
    labels = (
        "Attention (1 = an even share)",
        f"Size of {method_name(reference)}\n(1 = an even share)",
    )
    if weights.empty:
        return None
    if len(x) < 2_000:
        sheet, axes = plots.scatter(x, y, _colours(run)["attention"], labels)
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


def agreement_matrix(run: RunTables) -> Sheet | None:
    methods = list(run.summary["methods"])
    if len(set(methods) - {"random"}) < 3 or _tau(run).empty:
        return None
    pairs = pd.DataFrame(run.summary["agreement"]).query("measure == 'kendall'")
    grid = pairs.pivot(index="second", columns="first", values="mean").loc[
        methods[1:], methods[:-1]
    ]
    sheet, axes = one_panel(
        max(3.6, 0.42 * len(methods) + 1.4), max(5.6, 0.55 * len(methods) + 2.4)
    )
    sns.heatmap(
        grid.astype(float).rename(index=method_name, columns=method_name),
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
        [*map(method_name, grid.columns)],
        rotation=30,
        ha="right",
        rotation_mode="anchor",
    )
    axes.tick_params(axis="y", labelrotation=0)
    return sheet


def _passages(run: RunTables, examples: Sequence[int], most: int, short: bool) -> list[Passage]:
    classes, methods = run.summary["model"]["classes"], ["attention", run.summary["reference"]]
    passages = []
    for example, tokens in run.tokens_of(examples).groupby("example"):
        row, shown = run.analysed.loc[example], tokens[:most]
        title = f"Text {example}: predicted {classes[row['prediction']]} ({row['confidence']:.1%})"
        title += f", first {most} of {len(tokens)} tokens" * (len(tokens) > most)
        passages.append(
            Passage(
                classes[row["explained"]] if short else title,
                row["text"],
                list(shown["token"]),
                {method: shown[method].to_numpy() for method in methods},
                palette.sides(classes, row["explained"]),
            )
        )
    return passages


def token_heat_maps(run: RunTables) -> Sheet:
    texts = run.analysed
    if run.summary["methods"][run.summary["reference"]]["costly"]:
        texts = texts[texts["sampled"]]
    signed = frozenset(name for name, kind in run.summary["methods"].items() if kind["signed"])
    if len(texts) <= 12 and texts["length"].max() <= 8:
        return word_matrix(_passages(run, texts.index, 8, short=True), signed)
    texts = texts.drop_duplicates("text")
    nearest = texts.loc[(texts["length"] - 50).abs().sort_values(kind="stable").index]
    by_turn = nearest.groupby("prediction").cumcount().sort_values(kind="stable")
    return heat_maps(_passages(run, by_turn.index[:3], 120, short=False), signed)


def faithfulness(run: RunTables) -> Sheet | None:
    if not (records := run.summary["faithfulness"]):
        return None
    labels = {
        "comprehensiveness": "Comprehensiveness\n(higher is better)",
        "sufficiency": "Sufficiency\n(lower is better)",
        "tokens_to_flip": "Share deleted to flip\n(lower is better)",
    }
    panels = {label: [r for r in records if r["measure"] == key] for key, label in labels.items()}
    methods = list(dict.fromkeys(record["method"] for record in records))
    return plots.intervals(
        panels, [*map(method_name, methods)], [*map(_colours(run).__getitem__, methods)]
    )


def deletion_curves(run: RunTables) -> Sheet | None:
    if not run.summary["deletion_curves"]:
        return None
    sheet, axes = one_panel(4.0, 7.0)
    for method, curve in pd.DataFrame(run.summary["deletion_curves"]).groupby("method", sort=False):
        colour, x = _colours(run)[method], curve["percent"]
        line: dict[str, Any] = {
            "linewidth": 2.5 if method == "attention" else 1.5,
            "linestyle": "--" if method == "random" else ":" if "|" in method else "-",
        }
        axes.plot(
            x,
            curve["mean"],
            color=colour,
            marker="o",
            markersize=3,
            label=method_name(method),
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


def permutation(run: RunTables) -> Sheet | None:
    if "permutation_change" not in run.analysed:
        return None
    series = {
        "shuffled weights": run.analysed["permutation_change"],
        "uniform weights": run.analysed["uniform_change"],
    }
    colours = [_colours(run)["attention"], palette.SERIES[0]]
    return plots.distributions(series, colours, "Change in the prediction's probability", (0, 1))


def adversarial(run: RunTables) -> Sheet | None:
    if "adversarial_jsd" not in run.analysed:
        return None
    texts = run.analysed[run.analysed["sampled"]]
    labels = (
        "Probability of the predicted class",
        "Divergence of the adversarial\nattention (nats)",
    )
    sheet, axes = plots.scatter(
        texts["confidence"], texts["adversarial_jsd"], _colours(run)["attention"], labels
    )
    axes.axhline(np.log(2), color=palette.MUTED, linewidth=0.8, linestyle="--")
    axes.set(ylim=(-0.02, 0.72), xlim=(min(0.5, texts["confidence"].min()) - 0.01, 1.01))
    return sheet


def _side_colours(run: RunTables) -> dict[str, tuple[str, str]]:
    methods = {"attention": "attention", "attribution": run.summary["reference"]}
    return {side: (method_name(name), _colours(run)[name]) for side, name in methods.items()}


def words(run: RunTables) -> Sheet | None:
    digest = run.summary["words"]
    parted = (
        digest["attention_over_attribution"][:7] + digest["attribution_over_attention"][:7][::-1]
    )
    if not parted:
        return None
    table, rows = pd.DataFrame(parted), range(len(parted))
    sheet, axes = one_panel(max(3.6, 1 + 0.22 * len(parted)))
    axes.hlines(rows, table["attention"], table["attribution"], color="#c9cdd4")
    for (side, (label, colour)), marker in zip(_side_colours(run).items(), "oD", strict=True):
        axes.scatter(table[side], rows, color=colour, marker=marker, s=26, label=label, zorder=3)
    axes.set_yticks(rows, [shortened(token, 18) for token in table["token"]])
    axes.set(xlabel="Mean weight (1 = an even share)", ylim=(len(parted) - 0.4, -0.6))
    plots.legend_above(axes)
    return sheet.choose_fonts()


def positions(run: RunTables) -> Sheet | None:
    if len(table := pd.DataFrame(run.summary["words"]["positions"])) < 10:
        return None
    sheet, axes = one_panel(4.08)
    for (side, (label, colour)), marker in zip(_side_colours(run).items(), "oD", strict=True):
        axes.plot(10 * table["tenth"] + 5, table[side], color=colour, marker=marker, label=label)
    axes.axhline(1, color=palette.MUTED, linewidth=0.8, linestyle="--")
    axes.set(
        xlabel="Position in the text (%)", ylabel="Mean weight (1 = an even share)", xlim=(0, 100)
    )
    axes.set_ylim(0, 1.1 * axes.get_ylim()[1])
    plots.legend_above(axes)
    return sheet


FIGURES: dict[str, Callable[[RunTables], Sheet | None]] = {
    draw.__name__.replace("_", "-"): draw
    for draw in (
        agreement_distribution,
        agreement_by_length,
        attention_against_attribution,
        agreement_matrix,
        token_heat_maps,
        faithfulness,
        deletion_curves,
        permutation,
        adversarial,
        words,
        positions,
    )
}


@themed()
def run_figures(run: RunTables) -> dict[str, Sheet | None]:
    return {name: draw(run) for name, draw in FIGURES.items()}
