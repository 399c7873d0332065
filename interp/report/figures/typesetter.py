"""Sets shaded words in lines, measured in points from the top left."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path

from interp.report import palette
from interp.report.figures import direction
from interp.report.figures.direction import Piece
from interp.report.passages import Word

MARGIN, LINE, SIZE, GAP, SPACE = 10.0, 16.0, 9.5, 3.0, 2.0
BOLD = 1.15  # How much wider bold type runs.


class Typesetter:
    def __init__(self, families: list[str], width: float) -> None:
        self.families, self.width = families, width
        self.room = width - 2 * MARGIN
        self.x, self.y = MARGIN, MARGIN - LINE
        self.dotted: list[list[tuple[float, float]]] = []
        self._font = FontProperties(family=families, size=SIZE)
        self._texts: list[tuple[float, float, str, dict]] = []
        self._boxes: list[list[tuple[float, float]]] = []
        self._colours: list[Sequence[int]] = []
        self._widths: dict[str, float] = {}

    @property
    def height(self) -> float:
        return self.y + LINE + MARGIN

    def new_line(self, lines: float = 1.0) -> None:
        self.x, self.y = MARGIN, self.y + lines * LINE

    def add_sentence(self, sentence: str, **style: Any) -> None:
        """Each line is one string, so that a name in another direction stays in order."""
        line: list[str] = []
        for word in sentence.split():
            if line and BOLD * self._width_of(" ".join([*line, word])) > self.room:
                self.add_label(" ".join(line), **style)
                self.new_line()
                line = []
            line.append(word)
        self.add_label(" ".join(line), **style)

    def add_label(
        self, text: str, colour: Sequence[int] | None = None, dotted: bool = False, **style: object
    ) -> None:
        stretch = BOLD if "fontweight" in style else 1
        text = self._fitted(text, self.room / stretch)
        width = stretch * self._width_of(text) + GAP / 2
        if self.x > MARGIN and self.x + width > self.width - MARGIN:
            self.new_line()
        self._shade(self.x, width, colour, dotted)
        self._write(self.x, text, style)
        self.x += width + 2 * GAP

    def add_words(self, words: Sequence[Word]) -> None:
        """A paragraph, from the start of the present line."""
        from_right = direction.reads_from_right(words)
        for number, line in enumerate(self._lines(direction.pieces_of(words))):
            self.new_line(min(number, 1))
            self.x += from_right * (self.room - sum(map(self._piece_width, line)))
            for piece in direction.from_left(line):
                if piece.owners:
                    self._add_piece(piece)
                self.x += self._piece_width(piece)

    def _lines(self, pieces: Sequence[Piece]) -> Iterator[list[Piece]]:
        """A line ends at a space if it can, so that a number such as 3.5 stays whole."""
        line: list[Piece] = []
        used = 0.0
        for _, group in groupby(pieces, lambda piece: bool(piece.owners)):
            together = list(group)
            fits_a_line = sum(map(self._piece_width, together)) <= self.room
            for unit in [together] if fits_a_line else [[piece] for piece in together]:
                width = sum(map(self._piece_width, unit))
                if line and used + width > self.room:
                    yield line
                    line, used = [], 0.0
                line, used = line + unit, used + width
        yield line

    def _piece_width(self, piece: Piece) -> float:
        return min(self._width_of(piece.text), self.room) if piece.owners else SPACE

    def _add_piece(self, piece: Piece) -> None:
        """Where it holds several tokens, they share its width by their numbers of characters."""
        left, share = self.x, self._piece_width(piece) / len(piece.owners)
        for word, characters in groupby(piece.owners[:: -1 if piece.level % 2 else 1]):
            width = share * len(list(characters))
            self._shade(left, width, word.on_white, word.unknown)
            left += width
        self._write(self.x, self._fitted(piece.drawn, self.room), {})

    def _width_of(self, text: str) -> float:
        if text not in self._widths:
            measure = text_to_path.get_text_width_height_descent
            self._widths[text] = max(measure(text, self._font, False)[0], GAP) + GAP
        return self._widths[text]

    def _fitted(self, text: str, room: float) -> str:
        while len(text) > 2 and (width := self._width_of(text)) > room:
            text = text[: max(1, min(len(text) - 2, int(len(text) * room / width)))] + "…"
        return text

    def _write(self, left: float, text: str, style: dict) -> None:
        self._texts.append((left + GAP / 2, self.y + 0.72 * LINE, text, style))

    def _shade(self, left: float, width: float, colour: Sequence[int] | None, dotted: bool) -> None:
        right, top, bottom = left + width, self.y + 1, self.y + LINE - 1
        if colour is not None:
            self._boxes.append([(left, top), (right, top), (right, bottom), (left, bottom)])
            self._colours.append(colour)
        if dotted:
            self.dotted.append([(left + 1, bottom - 1.5), (right - 1, bottom - 1.5)])

    def draw(self, axes: Axes, height: float, scale: float) -> None:
        """`height` is the axes', in the setter's own points, each of which is `scale` real ones."""
        axes.set(xlim=(0, self.width), ylim=(height, 0))
        axes.set_axis_off()
        boxes = PolyCollection(self._boxes, facecolors=np.array(self._colours) / 255, linewidths=0)
        lines = LineCollection(self.dotted, colors=palette.INK, linewidths=0.8, linestyles=":")
        for collection in (boxes, lines):
            axes.add_collection(collection, autolim=False)
        for x, y, text, style in self._texts:
            axes.text(x, y, text, fontfamily=self.families, fontsize=SIZE * scale, **style)
