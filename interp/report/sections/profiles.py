"""The figures on where in the window attention and attribution lie."""

import numpy as np

from interp.report import palette
from interp.report.figures import plots
from interp.report.figures.theme import Sheet, one_panel
from interp.report.figures.tokens import shortened
from interp.report.view import View


def _profile(view: View, side: str, method: str) -> Sheet | None:
    entry = view.entry("profiles")
    largest = sorted(entry["groups"], key=lambda each: -each["n"])[: len(palette.SERIES)]
    groups = [each for each in entry["groups"] if each in largest]
    if not groups:
        return None
    steps, points = entry["steps"], len(groups[0][side])
    middles = (np.arange(points) + 0.5) / points
    across, label = 100 * middles, "Position in the window (%)"
    if steps and view.has_values:
        across, label = steps * (1 - middles) - 0.5, "Lag: steps before the window's last"
    elif steps:
        across, label = steps * middles - 0.5, "Step"
    sheet, axes = one_panel(3.3 + 0.2 * ((len(groups) + 1) // 2))
    for group, colour in zip(groups, palette.SERIES, strict=False):
        name = f"{shortened(group['output'], 12)} ({group['n']:,})"
        axes.plot(across, group[side], color=colour, linewidth=1.4, label=name)
    axes.axhline(1, color=palette.MUTED, linewidth=0.8, linestyle="--")
    up = plots.wrapped(f"Mean {view.name(method)} (1 = an even share)", 32)
    axes.set(xlabel=label, ylabel=up, xlim=(across[0], across[-1]))
    axes.set_ylim(0, max(2, axes.get_ylim()[1]))
    plots.legend_above(axes)
    peaks = "; ".join(f"{x['output']}, {across[np.argmax(x[side])]:.0f}" for x in groups)
    return sheet.choose_fonts().described(
        f"Mean {view.name(method)}. {label} at its peak: {peaks}."
    )


def attention_profile(view: View) -> Sheet | None:
    return _profile(view, "attention", "attention")


def attribution_profile(view: View) -> Sheet | None:
    return _profile(view, "attribution", view.summary["reference"])


FIGURES = (attention_profile, attribution_profile)
