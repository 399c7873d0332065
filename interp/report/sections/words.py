"""The figures on words and positions."""

import pandas as pd

from interp.report import palette
from interp.report.figures import plots
from interp.report.figures.theme import Sheet, one_panel
from interp.report.figures.tokens import shortened
from interp.report.view import View


def _side_colours(view: View) -> dict[str, tuple[str, str]]:
    methods = {"attention": "attention", "attribution": view.summary["reference"]}
    return {side: (view.name(name), view.colour(name)) for side, name in methods.items()}


def words(view: View) -> Sheet | None:
    digest = view.entry("words")
    parted = (
        digest["attention_over_attribution"][:7] + digest["attribution_over_attention"][:7][::-1]
    )
    if not parted:
        return None
    table, rows = pd.DataFrame(parted), range(len(parted))
    sheet, axes = one_panel(max(3.2, 1 + 0.22 * len(parted)))
    axes.hlines(rows, table["attention"], table["attribution"], color="#c9cdd4")
    for (side, (label, colour)), marker in zip(_side_colours(view).items(), "oD", strict=True):
        axes.scatter(table[side], rows, color=colour, marker=marker, s=26, label=label, zorder=3)
    axes.set_yticks(rows, [shortened(token, 18) for token in table["token"]])
    axes.set(xlabel="Mean weight (1 = an even share)", ylim=(len(parted) - 0.4, -0.6))
    plots.legend_above(axes)
    ahead = table["attention"] > table["attribution"]
    attended, others = (", ".join(table["token"][side]) or "none" for side in (ahead, ~ahead))
    return sheet.choose_fonts().described(
        f"Words with more attention than attribution: {attended}. With less: {others}."
    )


def positions(view: View) -> Sheet | None:
    if len(table := pd.DataFrame(view.entry("words")["positions"])) < 10:
        return None
    sheet, axes = one_panel(4.08)
    for (side, (label, colour)), marker in zip(_side_colours(view).items(), "oD", strict=True):
        axes.plot(10 * table["tenth"] + 5, table[side], color=colour, marker=marker, label=label)
    axes.axhline(1, color=palette.MUTED, linewidth=0.8, linestyle="--")
    axes.set(
        xlabel="Position in the text (%)", ylabel="Mean weight (1 = an even share)", xlim=(0, 100)
    )
    axes.set_ylim(0, 1.1 * axes.get_ylim()[1])
    plots.legend_above(axes)
    first, second = (table[side].fillna(0).argmax() + 1 for side in ("attention", "attribution"))
    return sheet.choose_fonts().described(
        f"Mean weight by tenth of the text. Attention peaks in tenth {first}, and attribution in "
        f"tenth {second}."
    )


FIGURES = (words, positions)
