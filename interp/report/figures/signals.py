"""Windows of signals, with their scores behind the traces."""

from collections.abc import Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from interp.report import palette
from interp.report.figures.plots import wrapped
from interp.report.figures.theme import Sheet, themed
from interp.report.figures.tokens import shortened
from interp.report.traces import Traces
from interp.runs.wording import method_name

WIDTH, ROW_INCHES, PANEL_INCHES, TITLE_INCHES = 7.5, 0.34, 0.62, 0.75


def _draw(axes: Axes, traces: Traces, method: str) -> None:
    rows, size = len(traces.rows), traces.steps_a_column
    extent = (-0.5, len(traces.column_starts) * size - 0.5, rows, 0)
    axes.imshow(traces.shades(method), aspect="auto", interpolation="nearest", extent=extent)
    lines = [each * [size, 1] - [0.5, 0] for each in traces.lines()]
    axes.add_collection(LineCollection(lines, colors=palette.INK, linewidths=0.8 / size**0.25))
    axes.hlines(range(1, rows), *extent[:2], color="#d5d8de", linewidth=0.5)
    axes.set_yticks([at + 0.5 for at in range(rows)], [shortened(r.name, 18) for r in traces.rows])
    axes.set(xlim=(-0.5, len(traces.values) - 0.5), ylim=(rows, 0))
    axes.tick_params(left=False, labelsize=9)
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    keys = [
        Patch(color="#{:02x}{:02x}{:02x}".format(*colour), label=shortened(label, 34))
        for label, colour in traces.legend(method)
    ]
    is_narrow = axes.figure.bbox.width < 6 * axes.figure.dpi
    axes.legend(
        handles=[Patch(alpha=0, label=f"{method_name(method)}:"), *keys],
        loc="lower left",
        bbox_to_anchor=(-0.03, 1),
        ncols=1 if is_narrow else 3,
        fontsize=8.5,
        handlelength=0.9,
        handletextpad=0.4,
        columnspacing=0.9,
        borderaxespad=0,
    )


@themed()
def trace_maps(windows: Sequence[Traces], inches: float | None = None) -> Sheet:
    """Each window once for each method, over one axis of time."""
    width = inches or WIDTH
    panel = PANEL_INCHES + (0.4 if width < 6 else 0)
    heights = [
        TITLE_INCHES + len(each.scores) * (panel + ROW_INCHES * max(len(each.rows), 2))
        for each in windows
    ]
    sheet = Sheet(figsize=(width, sum(heights)), layout="constrained")
    parts: Any = sheet.subfigures(len(windows), height_ratios=heights, squeeze=False)
    for part, traces in zip(parts.flat, windows, strict=True):
        lines = [shortened(each, 200) for each in (traces.title, traces.answer) if each]
        title = "\n".join(wrapped(each, int(11.5 * width)) for each in lines)
        part.suptitle(title, x=0.01, ha="left", fontsize=10, fontweight="bold")
        grid = part.subplots(len(traces.scores), sharex=True, squeeze=False).flat
        for axes, method in zip(grid, traces.scores, strict=True):
            _draw(axes, traces, method)
        axes.set_xlabel("Step", fontsize=9)
    peaks = [
        f"by {method_name(method)}, " + ", ".join(each.peak(method) for each in windows)
        for method in windows[0].scores
    ]
    description = f"Traces with their steps shaded. The peak of each is: {'; '.join(peaks)}."
    return sheet.choose_fonts().described(description)


@themed()
def draw_trace_maps(axes: Axes, windows: Sequence[Traces]) -> None:
    """Into the space of the user's own axes."""
    panels = [(each, method) for each in windows for method in each.scores]
    axes.set_axis_off()
    for at, (traces, method) in enumerate(reversed(panels)):
        _draw(axes.inset_axes((0, at / len(panels), 1, 0.7 / len(panels))), traces, method)
