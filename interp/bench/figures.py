"""The figures of the benchmark report."""

from collections.abc import Callable

import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.ticker import LogLocator

from interp.bench import timings
from interp.bench.timings import MODULES, OURS, SPEED
from interp.report import palette
from interp.report.figures import plots
from interp.report.figures.theme import Sheet, one_panel, themed

_WHOLE_PASSES = ("both", "training step")


def _panels(
    rows: pd.DataFrame, keys: list[str], draw: Callable[[Axes, pd.DataFrame], None]
) -> Sheet | None:
    groups = list(rows.groupby(keys, sort=False))
    if not groups:
        return None
    columns = min(2 if len(groups) == 4 else 3, len(groups))
    lines = -(-len(groups) // columns)
    sheet = Sheet(figsize=(3.7 * columns, 2.9 * lines), layout="constrained")
    for index, (key, group) in enumerate(groups, 1):
        axes = sheet.add_subplot(lines, columns, index)
        draw(axes, group)
        axes.set_title(", ".join(map(str, key)), fontsize=10)
    return sheet


def _heat_map(axes: Axes, rows: pd.DataFrame) -> None:
    grid = rows.pivot_table(SPEED, "batch", "length") / 1_000
    sns.heatmap(
        grid,
        norm=LogNorm(),
        cmap="Blues",
        annot=True,
        fmt=".1f",
        annot_kws={"size": 9},
        cbar=False,
        linewidths=2,
        ax=axes,
    )
    axes.tick_params(labelrotation=0)
    axes.set(xlabel="length (cells: 1,000 tokens/s)")


def _scaling(axes: Axes, rows: pd.DataFrame) -> None:
    for (batch, line), colour in zip(rows.groupby("batch"), palette.SERIES, strict=False):
        line = line.sort_values("length")
        axes.plot(
            line["length"],
            1_000 * line["seconds"],
            marker="o",
            color=colour,
            label=f"batch {batch}",
        )
    for which in "xy":
        plots.plain_log_axis(axes, which)
    axes.set(xlabel="length", ylabel="milliseconds")
    axes.legend(fontsize=8, loc="lower right")


def _forward_against_backward(axes: Axes, rows: pd.DataFrame) -> None:
    times = 1_000 * rows.pivot_table("seconds", ["contender", "batch", "length"], "phase")
    times = times.reindex(columns=["forward", "backward"])
    for (name, points), colour, marker in zip(
        times.groupby("contender"), palette.SERIES, "os^", strict=False
    ):
        axes.scatter(
            points["forward"], points["backward"], color=colour, marker=marker, s=18, label=name
        )
    axes.axline((1, 1), (10, 10), color=palette.MUTED, linewidth=0.8, linestyle="--")
    for which in "xy":
        plots.plain_log_axis(axes, which)
    axes.set(xlabel="forward (ms)", ylabel="backward (ms)")
    axes.legend(fontsize=8, loc="upper left")


def _ratios(rows: pd.DataFrame, value: str, keys: list[str], label: str) -> Sheet | None:
    """A line for each combination of keys, and a dot for each size."""
    if rows.empty:
        return None
    names = rows[keys].agg(" · ".join, axis=1)
    sheet, axes = one_panel(1 + 0.25 * names.nunique(), 9.0)
    sns.stripplot(x=rows[value], y=names, jitter=False, color="#0072b2", alpha=0.6, ax=axes)
    axes.axvline(1, color=palette.INK, linewidth=0.8)
    plots.plain_log_axis(axes, "x", "{x:g}×")
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.set(
        xlabel=label,
        ylabel="",
        xlim=(min(rows[value].min(), 0.6) / 1.25, max(rows[value].max(), 1.7) * 1.25),
    )
    axes.tick_params(axis="y", labelsize=9)
    axes.grid(axis="both")
    return sheet


def _crossover(axes: Axes, rows: pd.DataFrame) -> None:
    sns.scatterplot(
        rows, x="positions", y="ratio", hue="phase", style="phase", palette="colorblind", ax=axes
    )
    axes.axhline(1, color=palette.INK, linewidth=0.8)
    for which in "xy":
        plots.plain_log_axis(axes, which)
    axes.set(xlabel="batch × length", ylabel="CUDA's speed over the CPU's")


@themed()
def benchmark_figures(table: pd.DataFrame, changes: pd.DataFrame) -> dict[str, Sheet | None]:
    ours, speedups = table[table["contender"] == OURS], timings.speedups(table)
    whole = ours[ours["suite"].isin(MODULES) & ours["phase"].isin(_WHOLE_PASSES)]
    of_modules, named = speedups["suite"].isin(MODULES), ["suite", "case", "device"]
    scaled = pd.concat([whole[whole["suite"] == "rnn"], ours[ours["suite"] == "IG, one text"]])
    return {
        "job-speedups": _ratios(
            speedups[~of_modules], "speedup", [*named, "peer"], "Speed-up over the peer"
        ),
        "module-speedups": _ratios(
            speedups[of_modules], "speedup", [*named, "peer"], "Speed-up over the peer"
        ),
        "heat-maps": _panels(whole, named, _heat_map),
        "scaling": _panels(scaled, named, _scaling),
        "forward-backward": _panels(
            table[table["suite"] == "rnn"], named[1:], _forward_against_backward
        ),
        "changes": _ratios(
            changes, "change", named, "Speed in the last file over that in the first"
        ),
        "cuda-crossover": _panels(timings.cuda_against_cpu(table), named[:2], _crossover),
    }
