"""Heat maps of texts."""

import unicodedata
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import seaborn as sns
from matplotlib.collections import PolyCollection
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path
from numpy.typing import NDArray

from interp.report import palette
from interp.report.figures.theme import Sheet, colour_map, fonts_for, themed
from interp.report.text import one_line, pieces
from interp.runs.wording import method_name

WIDTH, MARGIN, LINE, SIZE, GAP = 640.0, 10.0, 16.0, 9.5, 3.0  # In points.
LONGEST_TOKEN = 40


class Passage(NamedTuple):
    title: str
    text: str
    tokens: Sequence[str]
    scores: Mapping[str, NDArray]
    sides: tuple[str, str]


def shortened(token: str, most: int = LONGEST_TOKEN) -> str:
    token = one_line(token)
    return token if len(token) <= most else token[: most - 1] + "…"


def _reads_from_right(text: str) -> bool:
    """By its first letter, as a browser decides."""
    directions = map(unicodedata.bidirectional, text)
    return next((each for each in directions if each in ("L", "R", "AL")), "L") != "L"


class _Typesetter:
    """Sets coloured words one after another, wrapping at the margin."""

    def __init__(self, families: list[str]) -> None:
        self.font = FontProperties(family=families, size=SIZE)
        self.x, self.y = MARGIN, MARGIN - LINE
        self.from_right = False
        self.words: list[tuple[float, float, str, dict]] = []
        self.boxes: list[list[tuple[float, float]]] = []
        self.colours: list[NDArray] = []
        self._widths: dict[str, float] = {}

    def new_line(self, lines: float = 1.0) -> None:
        self.x, self.y = MARGIN, self.y + lines * LINE

    def add(
        self, word: str, colour: Sequence[int] | None = None, space: float = 0, **style: object
    ) -> None:
        if word not in self._widths:
            self._widths[word] = text_to_path.get_text_width_height_descent(word, self.font, False)[
                0
            ]
        width = max(self._widths[word], GAP) + GAP
        if self.x + space + width > WIDTH - MARGIN:
            self.new_line()
        else:
            self.x += space * (self.x > MARGIN)
        left = WIDTH - self.x - width if self.from_right else self.x
        if colour is not None:
            right, top, bottom = left + width, self.y + 1, self.y + LINE - 1
            self.boxes.append([(left, top), (right, top), (right, bottom), (left, bottom)])
            self.colours.append(np.array(colour) / 255)
        self.words.append((left + GAP / 2, self.y + 0.72 * LINE, word, style))
        self.x += width


@themed()
def heat_maps(passages: Sequence[Passage], signed: frozenset[str]) -> Sheet:
    """Each text once for each method, shaded up to that method's largest score on it."""
    families, _ = fonts_for(
        "".join(each.text + each.title + "".join(each.sides) for each in passages)
    )
    setter = _Typesetter(families)
    for passage in passages:
        cut = pieces(passage.text, passage.tokens)
        setter.new_line(2 if setter.words else 1)
        setter.add(shortened(passage.title, 100), fontweight="bold")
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
            for gap, word, colour in zip(cut[:-1:2], cut[1::2], colours, strict=True):
                setter.add(shortened(word), colour, bool(gap))
            setter.from_right = False
    height = setter.y + LINE + MARGIN
    sheet = Sheet(figsize=(WIDTH / 72, height / 72))
    axes = sheet.add_axes((0, 0, 1, 1), xlim=(0, WIDTH), ylim=(height, 0))
    axes.set_axis_off()
    axes.add_collection(PolyCollection(setter.boxes, facecolors=setter.colours, linewidths=0))
    for x, y, word, style in setter.words:
        axes.text(x, y, word, fontfamily=families, fontsize=SIZE, **style)
    return sheet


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
