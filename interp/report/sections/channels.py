"""The figure on the channels' shares."""

from interp.report.figures import plots
from interp.report.figures.theme import Sheet
from interp.report.figures.tokens import shortened
from interp.report.view import View

SHOWN = 15


def channels(view: View) -> Sheet | None:
    shares = [each for each in view.entry("channels")[:SHOWN] if each["n"]]
    if len(shares) < 2:
        return None
    names, colours = [shortened(x["channel"]) for x in shares], [view.colour("ig")] * len(shares)
    sheet = plots.intervals({"Share of integrated gradients": shares}, names, colours)
    sheet.axes[0].set_xlim(left=0)
    return sheet


FIGURES = (channels,)
