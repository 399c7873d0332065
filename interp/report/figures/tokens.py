"""Heat maps of texts."""

import unicodedata
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path
from numpy.typing import NDArray

from interp.report import palette
from interp.report.figures.theme import Sheet, colour_map, fonts_for, themed
from interp.report.text import one_line, pieces
from interp.runs.wording import method_name

WIDTH, MARGIN, LINE, SIZE, GAP = 640.0, 10.0, 16.0, 9.5, 3.0  # In points.
LONGEST_TOKEN = 40
BOLD = 1.15  # How much wider bold type runs.
PAPER_SCALE = 8 / SIZE


class Passage(NamedTuple):
    title: str
    text: str
    tokens: Sequence[str]
    scores: Mapping[str, NDArray]
    sides: tuple[str, str]
    unknown: NDArray[np.bool_]


def shortened(token: str, most: int = LONGEST_TOKEN) -> str:
    token = one_line(token)
    return token if len(token) <= most else token[: most - 1] + "…"


def _reads_from_right(text: str) -> bool:
    """By its first letter, as a browser decides."""
    directions = map(unicodedata.bidirectional, text)
    return next((each for each in directions if each in ("L", "R", "AL")), "L") != "L"


class _Typesetter:
    """Sets coloured words one after another, wrapping at the margin."""

    def __init__(self, families: list[str], width: float) -> None:
        self.families, self.width = families, width
        self.dotted: list[list[tuple[float, float]]] = []
        self.font = FontProperties(family=families, size=SIZE)
        self.x, self.y = MARGIN, MARGIN - LINE
        self.from_right = False
        self.words: list[tuple[float, float, str, dict]] = []
        self.boxes: list[list[tuple[float, float]]] = []
        self.colours: list[NDArray] = []
        self._widths: dict[str, float] = {}

    def new_line(self, lines: float = 1.0) -> None:
        self.x, self.y = MARGIN, self.y + lines * LINE

    @property
    def height(self) -> float:
        return self.y + LINE + MARGIN

    def _width_of(self, word: str) -> float:
        if word not in self._widths:
            self._widths[word], *_ = text_to_path.get_text_width_height_descent(
                word, self.font, False
            )
        return max(self._widths[word], GAP) + GAP

    def add(
        self,
        word: str,
        colour: Sequence[int] | None = None,
        space: float = 0,
        dotted: bool = False,
        **style: object,
    ) -> None:
        stretch = BOLD if "fontweight" in style else 1
        while len(word) > 2 and stretch * self._width_of(word) > self.width - 2 * MARGIN:
            word = word[:-2] + "…"
        width = stretch * self._width_of(word)
        if self.x + space + width > self.width - MARGIN:
            self.new_line()
        else:
            self.x += space * (self.x > MARGIN)
        left = self.width - self.x - width if self.from_right else self.x
        right, top, bottom = left + width, self.y + 1, self.y + LINE - 1
        if colour is not None:
            self.boxes.append([(left, top), (right, top), (right, bottom), (left, bottom)])
            self.colours.append(np.array(colour) / 255)
        if dotted:
            self.dotted.append([(left + 1, bottom - 1.5), (right - 1, bottom - 1.5)])
        self.words.append((left + GAP / 2, self.y + 0.72 * LINE, word, style))
        self.x += width

    def draw(self, axes: Axes, height: float, scale: float) -> None:
        """`height` is the axes', in the setter's own points, each of which is `scale` real ones."""
        axes.set(xlim=(0, self.width), ylim=(height, 0))
        axes.set_axis_off()
        boxes = PolyCollection(self.boxes, facecolors=self.colours, linewidths=0)
        lines = LineCollection(self.dotted, colors=palette.INK, linewidths=0.8, linestyles=":")
        for collection in (boxes, lines):
            axes.add_collection(collection, autolim=False)
        for x, y, word, style in self.words:
            axes.text(x, y, word, fontfamily=self.families, fontsize=SIZE * scale, **style)


def _typeset(passages: Sequence[Passage], signed: frozenset[str], width: float) -> _Typesetter:
    """Each text once for each method, shaded up to that method's largest score on it."""
    families, _ = fonts_for(
        "".join(each.text + each.title + "".join(each.sides) for each in passages)
    )
    setter = _Typesetter(families, width)
    for passage in passages:
        cut = pieces(passage.text, passage.tokens)
        setter.new_line(2 if setter.words else 1)
        for word in shortened(passage.title, 100).split():
            setter.add(word, fontweight="bold")
        for method, scores in passage.scores.items():
            setter.new_line(1.35)
            setter.add(f"{method_name(method)}:", color=palette.MUTED)
            peak = float(np.abs(scores).max())
            if method in signed:
                setter.add(f"+{peak:.2g} {shortened(passage.sides[0])}", palette.SUPPORTS, 6)
                setter.add(f"−{peak:.2g} {shortened(passage.sides[1])}", palette.OPPOSES, 6)
            else:
                setter.add(f"largest: {peak:.2g}", palette.WEIGHT, 6)
            setter.new_line(1.15)
            colours = palette.shades(scores, method in signed)
            setter.from_right = _reads_from_right(passage.text)
            words = zip(cut[:-1:2], cut[1::2], colours, passage.unknown, strict=True)
            for gap, word, colour, unknown in words:
                setter.add(shortened(word), colour, bool(gap), unknown)
            setter.from_right = False
    if setter.dotted:
        setter.new_line(1.35)
        setter.add("unknown to the model", dotted=True, color=palette.MUTED)
    return setter


@themed()
def heat_maps(
    passages: Sequence[Passage], signed: frozenset[str], inches: float | None = None
) -> Sheet:
    points, scale = (WIDTH, 1.0) if inches is None else (72 * inches, PAPER_SCALE)
    setter = _typeset(passages, signed, points / scale)
    sheet = Sheet(figsize=(points / 72, scale * setter.height / 72))
    setter.draw(sheet.add_axes((0, 0, 1, 1)), setter.height, scale)
    return sheet


@themed()
def draw_heat_maps(axes: Axes, passages: Sequence[Passage], signed: frozenset[str]) -> None:
    """In the largest type that fits."""
    width, height = (72 * pixels / axes.figure.dpi for pixels in axes.bbox.size)
    scale = PAPER_SCALE
    while scale * (setter := _typeset(passages, signed, width / scale)).height > height:
        scale *= 0.9
    setter.draw(axes, height / scale, scale)


@themed()
def word_matrix(passages: Sequence[Passage], signed: frozenset[str]) -> Sheet:
    """A row a sentence and a cell a word, on one scale a method; for a few short texts."""
    methods, longest = list(passages[0].scores), max(len(each.tokens) for each in passages)
    width, height = 0.95 * longest + 2, 0.55 * len(passages) + 0.5
    rows, columns = (1, len(methods)) if longest <= 3 else (len(methods), 1)
    sheet = Sheet(figsize=(columns * width, rows * max(height, 2.6)), layout="constrained")
    grid = sheet.subplots(rows, columns, squeeze=False)
    for axes, method in zip(grid.flat, methods, strict=True):
        values = np.full((len(passages), longest), np.nan)
        words = np.full(values.shape, "", object)
        for row, passage in enumerate(passages):
            for column, (token, score) in enumerate(
                zip(passage.tokens, passage.scores[method], strict=True)
            ):
                values[row, column], words[row, column] = (
                    score,
                    f"{shortened(token, 11)}\n{score:z.2f}",
                )
        peak = np.nanmax(np.abs(values))
        sns.heatmap(
            values,
            vmin=-peak * (method in signed),
            vmax=peak,
            cmap=colour_map(method in signed),
            annot=words,
            fmt="",
            annot_kws={"color": palette.INK, "size": SIZE},
            linewidths=2,
            xticklabels=False,
            yticklabels=[shortened(passage.title, 28) for passage in passages],
            cbar_kws={"label": "support for the row's class" if method in signed else "weight"},
            ax=axes,
        )
        axes.set_title(method_name(method))
        axes.tick_params(left=False, labelrotation=0)
    return sheet.choose_fonts()
