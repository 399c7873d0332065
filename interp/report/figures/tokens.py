"""Heat maps of texts."""

from collections.abc import Sequence

import numpy as np
import seaborn as sns
from matplotlib.axes import Axes

from interp.report import palette
from interp.report.figures.theme import Sheet, colour_map, fonts_for, themed
from interp.report.figures.typesetter import SIZE, Typesetter
from interp.report.passages import Passage
from interp.report.text import one_line
from interp.runs.wording import method_name

WIDTH = 640.0  # In points.
LONGEST_TOKEN = 40
PAPER_SCALE = 8 / SIZE


def shortened(token: str, most: int = LONGEST_TOKEN) -> str:
    token = one_line(token)
    return token if len(token) <= most else token[: most - 1] + "…"


def _typeset(passages: Sequence[Passage], width: float) -> Typesetter:
    """Each text once for each method, shaded up to that method's largest score on it."""
    characters = "".join(
        "".join([each.text, each.title, each.answer, *each.sides.labels]) for each in passages
    )
    setter = Typesetter(fonts_for(characters)[0], width)
    for number, passage in enumerate(passages):
        setter.new_line(2 if number else 1)
        setter.add_sentence(shortened(passage.title, 100), fontweight="bold")
        if passage.answer:
            setter.new_line()
            setter.add_sentence(shortened(passage.answer, 200))
        for method in passage.scores:
            setter.new_line(1.35)
            setter.add_label(f"{method_name(method)}:", color=palette.MUTED)
            for label, colour in passage.legend(method):
                setter.add_label(shortened(label, 50), colour)
            setter.new_line(1.15)
            words = passage.shown_words(method)
            setter.add_words([word._replace(text=shortened(word.text)) for word in words])
    if setter.dotted:
        setter.new_line(1.35)
        setter.add_label("unknown to the model", dotted=True, color=palette.MUTED)
    return setter


def _description(passages: Sequence[Passage]) -> str:
    leaders = [
        f"by {method_name(method)}, "
        + ", ".join(each.top_words(method)[0].text for each in passages)
        for method in passages[0].scores
    ]
    return f"Texts with their words shaded. The top word of each is: {'; '.join(leaders)}."


@themed()
def heat_maps(passages: Sequence[Passage], inches: float | None = None) -> Sheet:
    points, scale = (WIDTH, 1.0) if inches is None else (72 * inches, PAPER_SCALE)
    setter = _typeset(passages, points / scale)
    sheet = Sheet(figsize=(points / 72, scale * setter.height / 72))
    setter.draw(sheet.add_axes((0, 0, 1, 1)), setter.height, scale)
    return sheet.described(_description(passages))


@themed()
def draw_heat_maps(axes: Axes, passages: Sequence[Passage]) -> None:
    """In the largest type that fits."""
    width, height = (72 * pixels / axes.figure.dpi for pixels in axes.bbox.size)
    scale = PAPER_SCALE
    while scale * (setter := _typeset(passages, width / scale)).height > height:
        scale *= 0.9
    setter.draw(axes, height / scale, scale)


@themed()
def word_matrix(passages: Sequence[Passage]) -> Sheet:
    """A row a sentence and a cell a word, on one scale a method; for a few short texts."""
    methods, longest = list(passages[0].scores), max(len(each.tokens) for each in passages)
    width, height = 0.85 * longest + 2, max(0.5 * len(passages) + 0.5, 2.6)
    sheet = Sheet(figsize=(width, len(methods) * height), layout="constrained")
    for axes, method in zip(sheet.subplots(len(methods), squeeze=False).flat, methods, strict=True):
        signed = method in passages[0].signed
        values = np.full((len(passages), longest), np.nan)
        cells = np.full(values.shape, "", object)
        for row, passage in enumerate(passages):
            for column, word in enumerate(passage.words(method)):
                value = abs(word.score) * (-1 if word.colour == palette.ORANGE else 1)
                values[row, column] = value
                cells[row, column] = f"{shortened(word.text, 10)}\n{value:z.2f}"
        peak = np.nanmax(np.abs(values))
        sns.heatmap(
            values,
            vmin=-peak * signed,
            vmax=peak,
            cmap=colour_map(palette.ORANGE, palette.BLUE) if signed else colour_map(palette.PURPLE),
            annot=cells,
            fmt="",
            annot_kws={"color": palette.INK, "size": SIZE},
            linewidths=2,
            xticklabels=False,
            yticklabels=[shortened(passage.title, 28) for passage in passages],
            cbar_kws={"label": _meaning_of_blue(passages) if signed else "weight"},
            ax=axes,
        )
        axes.set_title(method_name(method))
        axes.tick_params(left=False, labelrotation=0)
    return sheet.choose_fonts().described(_description(passages))


def _meaning_of_blue(passages: Sequence[Passage]) -> str:
    labels = {each.sides.labels[each.sides.colours.index(palette.BLUE)] for each in passages}
    return shortened(labels.pop(), 28) if len(labels) == 1 else "supports the row's class"
