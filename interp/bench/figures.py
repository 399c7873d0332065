"""The figures of the benchmark report."""

import textwrap
from collections.abc import Callable
from functools import partial

import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.ticker import LogLocator, MaxNLocator

from interp.bench import timings
from interp.bench.answers import contender_name, subject_name
from interp.bench.timings import BOTH, MODULES, OURS, SPEED, SUBJECT
from interp.report import palette
from interp.report.figures import plots
from interp.report.figures.theme import Sheet, one_panel, themed
from interp.report.text import one_line


def _log_axes(axes: Axes) -> None:
    """Over a short span, powers of ten would leave an axis without a number."""
    for which, axis in (("x", axes.xaxis), ("y", axes.yaxis)):
        plots.plain_log_axis(axes, which)
        low, high = axis.get_view_interval()
        if high < 100 * low:
            axis.set_major_locator(LogLocator(subs=(1, 2, 5)) if high > 6 * low else MaxNLocator(4))


def _panels(
    rows: pd.DataFrame, draw: Callable[[Axes, pd.DataFrame], None], label: str
) -> Sheet | None:
    groups = list(rows.groupby([key for key in SUBJECT if key in rows], sort=False))
    if not groups:
        return None
    columns = min(2 if len(groups) == 4 else 3, len(groups))
    lines = -(-len(groups) // columns)
    sheet = Sheet(figsize=(3.7 * columns, 2.9 * lines), layout="constrained")
    for index, (key, group) in enumerate(groups, 1):
        axes = sheet.add_subplot(lines, columns, index)
        draw(axes, group)
        axes.set_title(textwrap.fill(one_line(subject_name(*key)), 40), fontsize=10)
    subjects = "; ".join(subject_name(*key) for key, _ in groups)
    return sheet.described(f"{label}. A panel for each of: {subjects}.")


def _heat_map(scale: LogNorm, axes: Axes, rows: pd.DataFrame) -> None:
    grid = rows.pivot_table(SPEED, "batch", "length") / 1_000
    sns.heatmap(
        grid,
        norm=scale,
        cmap="Blues",
        annot=True,
        fmt=",.0f",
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
    _log_axes(axes)
    axes.set(xlabel="length", ylabel="milliseconds")
    axes.legend(fontsize=8, loc="lower right")


def _forward_against_backward(axes: Axes, rows: pd.DataFrame) -> None:
    times = 1_000 * rows.pivot_table("seconds", ["contender", "batch", "length"], "phase")
    times = times.reindex(columns=["forward", "backward"])
    for (name, points), colour, marker in zip(
        times.groupby("contender"), palette.SERIES, "os^Dv", strict=False
    ):
        axes.scatter(
            points["forward"],
            points["backward"],
            color=colour,
            marker=marker,
            s=18,
            label=contender_name("rnn", name),
        )
    axes.axline((1, 1), (10, 10), color=palette.MUTED, linewidth=0.8, linestyle="--")
    _log_axes(axes)
    axes.set(xlabel="forward (ms)", ylabel="backward (ms)")
    axes.legend(fontsize=8, loc="upper left")


def _ratios(rows: pd.DataFrame, value: str, label: str) -> Sheet | None:
    """A line for each subject and peer, and a dot for each size."""
    if rows.empty:
        return None
    names = rows[SUBJECT].apply(lambda key: one_line(subject_name(*key)), axis=1)
    if "peer" in rows:
        names += [f" · {contender_name('', peer)}" for peer in rows["peer"]]
    sheet, axes = one_panel(1 + 0.25 * names.nunique(), 11.0)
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
    low, middle, high = rows[value].quantile([0, 0.5, 1])
    return sheet.described(f"{label}: from {low:.1f} to {high:.1f} times, median {middle:.1f}.")


def _crossover(axes: Axes, rows: pd.DataFrame) -> None:
    sns.scatterplot(
        rows, x="positions", y="ratio", hue="phase", style="phase", palette="colorblind", ax=axes
    )
    axes.axhline(1, color=palette.INK, linewidth=0.8)
    _log_axes(axes)
    axes.set(xlabel="batch × length", ylabel="CUDA's speed over the CPU's")


@themed()
def benchmark_figures(table: pd.DataFrame, changes: pd.DataFrame | None) -> dict[str, Sheet | None]:
    ours, speedups = table[table["contender"] == OURS], timings.speedups(table)
    whole = timings.exact(table[table["suite"].isin(MODULES) & (table["phase"] == BOTH)])
    whole = whole.sort_values("seconds").drop_duplicates(timings.CASE).sort_index()
    scale = LogNorm(whole[SPEED].min() / 1_000, whole[SPEED].max() / 1_000)
    of_modules = speedups["suite"].isin(MODULES)
    scaled = pd.concat([whole[whole["suite"] == "rnn"], ours[ours["suite"] == "IG, one text"]])
    return {
        "job-speedups": _ratios(speedups[~of_modules], "speedup", "Speed-up over the peer"),
        "module-speedups": _ratios(speedups[of_modules], "speedup", "Speed-up over the peer"),
        "heat-maps": _panels(
            whole, partial(_heat_map, scale), "Throughput by batch size and length"
        ),
        "scaling": _panels(scaled, _scaling, "Time against length"),
        "forward-backward": _panels(
            table[table["suite"] == "rnn"],
            _forward_against_backward,
            "Backward against forward time",
        ),
        "changes": None
        if changes is None
        else _ratios(changes, "change", "Speed in the last file over that in the first"),
        "cuda-crossover": _panels(
            timings.cuda_against_cpu(table), _crossover, "The speed of CUDA over the CPU, by size"
        ),
    }
