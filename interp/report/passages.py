"""A text with its scores, as pages, figures and the terminal all shade it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from interp.report import palette
from interp.report.palette import Colour, Sides
from interp.report.text import pieces

TOP_WORDS = 5


def background(colour: Colour, strength: float = 1) -> str:
    """As CSS. The dark theme sets the variable, to keep light type legible."""
    red, green, blue = colour
    return f"background:rgb({red} {green} {blue}/calc({strength:.2f}*var(--shade,1)))"


class Word(NamedTuple):
    """A token as it was typed, after its `gap`. `strength` is 1 at the text's largest score."""

    gap: str
    text: str
    score: float
    colour: Colour
    strength: float
    unknown: bool
    opens_sentence: bool
    is_marked: bool

    @property
    def css(self) -> str:
        return background(self.colour, self.strength)

    @property
    def on_white(self) -> list[int]:
        """Its shade, where a colour cannot be transparent."""
        return [round(255 + (part - 255) * self.strength) for part in self.colour]


@dataclass(frozen=True)
class Passage:
    title: str
    text: str
    tokens: Sequence[str]
    scores: Mapping[str, NDArray]
    signed: frozenset[str]
    sides: Sides
    unknown: NDArray[np.bool_]
    sentences: NDArray | None = None
    answer: str = ""  # Whether its attention map can be printed, if that was judged.
    excerpt: range | None = None  # The tokens to show. Shades stay relative to the whole text.
    marked: int | None = None  # A token to point out.

    kind = "passage"

    @cached_property
    def pieces(self) -> list[str]:
        """Gap, token, gap, and so on. The last is what the model did not read."""
        return pieces(self.text, self.tokens)

    def words(self, method: str) -> list[Word]:
        scores = self.scores[method]
        strengths = np.abs(scores) / max(float(np.abs(scores).max()), 1e-38)
        colours = self.sides.colours if method in self.signed else (palette.PURPLE,) * 2
        sentences = np.zeros(len(scores)) if self.sentences is None else self.sentences
        columns = (
            self.pieces[:-1:2],
            self.pieces[1::2],
            scores.tolist(),
            [colours[score < 0] for score in scores.tolist()],
            strengths.tolist(),
            self.unknown.tolist(),
            (np.diff(sentences, prepend=sentences[0]) != 0).tolist(),
            [at == self.marked for at in range(len(scores))],
        )
        return [Word(*fields) for fields in zip(*columns, strict=True)]

    def shown_words(self, method: str) -> list[Word]:
        words = self.words(method)
        if self.excerpt is None:
            return words
        first, *rest = words[self.excerpt.start : self.excerpt.stop]
        return [first._replace(gap="… " if self.excerpt.start else first.gap), *rest]

    @property
    def ending(self) -> str:
        """What follows the last word that is shown."""
        is_cut = self.excerpt is not None and self.excerpt.stop < len(self.tokens)
        is_long = self.excerpt is not None and len(self.pieces[-1]) > 20  # Text that was not read.
        return " …" if is_cut or is_long else self.pieces[-1]

    def top_words(self, method: str) -> list[Word]:
        return sorted(self.words(method), key=lambda word: -word.strength)[:TOP_WORDS]

    def legend(self, method: str) -> list[tuple[str, Colour]]:
        peak = float(np.abs(self.scores[method]).max())
        return legend_of(peak, self.sides if method in self.signed else None)


def legend_of(peak: float, sides: Sides | None) -> list[tuple[str, Colour]]:
    """Each full colour with the score that it stands for. Without `sides`, scores have no sign."""
    if sides is None:
        return [(f"largest: {peak:.2g}", palette.PURPLE)]
    keys = zip("+−", *sides, strict=True)
    return [(f"{sign}{peak:.2g} {label}", colour) for sign, label, colour in keys]
