"""A window of signals with its scores, as pages, figures and the terminal all draw it."""

import base64
import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from interp.report import palette
from interp.report.palette import Colour, Sides
from interp.report.passages import legend_of

MOST_COLUMNS, MOST_ROWS, TOP_CHANNELS = 400, 12, 4


class Row(NamedTuple):
    """A channel, or all those that have no row of their own."""

    name: str
    channels: list[int]


@dataclass(frozen=True)
class Traces:
    """A long window is drawn with several steps to a column."""

    title: str
    values: NDArray  # [steps, channels]
    channels: Sequence[str]
    scores: Mapping[str, NDArray]  # [steps]
    channel_scores: Mapping[str, NDArray]  # [steps, channels], of the methods that have such.
    signed: frozenset[str]
    sides: Sides
    answer: str = ""
    most_columns: int = MOST_COLUMNS
    marked: int | None = None  # A step to point out.

    kind = "traces"

    @property
    def steps_a_column(self) -> int:
        return -(-len(self.values) // self.most_columns)

    @cached_property
    def column_starts(self) -> NDArray:
        return np.arange(0, len(self.values), self.steps_a_column)

    def by_column(self, scores: NDArray) -> NDArray:
        return np.add.reduceat(scores, self.column_starts)

    @cached_property
    def shares(self) -> NDArray | None:
        """Each channel's part of the scores' size."""
        for scores in self.channel_scores.values():
            sizes = np.abs(scores).sum(0)
            return sizes / max(sizes.sum(), 1e-38)
        return None

    @cached_property
    def _ranking(self) -> list[int]:
        shares = np.zeros(len(self.channels)) if self.shares is None else self.shares
        return list(np.argsort(-shares, kind="stable").tolist())

    @cached_property
    def rows(self) -> list[Row]:
        """Of many channels, those with the largest scores keep a row."""
        shown = MOST_ROWS if len(self.channels) <= MOST_ROWS else MOST_ROWS - 1
        own = [Row(self.channels[at], [at]) for at in sorted(self._ranking[:shown])]
        rest = self._ranking[shown:]
        return [*own, Row(f"{len(rest)} others, mean", rest)] if rest else own

    def top_channels(self) -> list[tuple[str, float]]:
        if self.shares is None or len(self.channels) == 1:
            return []
        return [(self.channels[at], self.shares[at]) for at in self._ranking[:TOP_CHANNELS]]

    @cached_property
    def ranges(self) -> list[tuple[float, float] | None]:
        """Of each row's values. A row of several channels has no trace."""
        traces = [self.values[:, row.channels] for row in self.rows]
        return [(float(x.min()), float(x.max())) if x.shape[1] == 1 else None for x in traces]

    @cached_property
    def heights(self) -> NDArray:
        """[rows, columns, 2]: each column's lowest and highest value, from 0 to 1 in its row."""
        values = self.values[:, [row.channels[0] for row in self.rows]].astype(np.float64)
        spread = np.ptp(values, axis=0)
        scaled = np.where(spread > 0, (values - values.min(0)) / spread.clip(1e-300), 0.5)
        ends = [each.reduceat(scaled, self.column_starts) for each in (np.minimum, np.maximum)]
        return np.stack(ends, 2).swapaxes(0, 1)

    def lines(self) -> list[NDArray]:
        """Points [n, 2], with a column 1 wide and a row 1 high, from the top left."""
        ends = 1 if self.steps_a_column == 1 else 2
        across = np.repeat(np.arange(len(self.column_starts)) + 0.5, ends)
        return [
            np.column_stack([across, at + 0.88 - 0.76 * self.heights[at, :, :ends].ravel()])
            for at, own in enumerate(self.ranges)
            if own
        ]

    def cells(self, method: str) -> NDArray:
        """[rows, columns]. A method that scores whole steps has one row, which covers them all."""
        if method not in self.channel_scores:
            return self.by_column(self.scores[method])[None]
        scores = self.by_column(self.channel_scores[method])
        return np.array([scores[:, row.channels].mean(1) for row in self.rows])

    def shades(self, method: str) -> NDArray[np.uint8]:
        """[rows, columns, RGBA], opaque at the largest score."""
        cells = self.cells(method)
        colours = np.array(self.sides.colours if method in self.signed else (palette.PURPLE,) * 2)
        opacity = 255 * np.abs(cells) / max(float(np.abs(cells).max()), 1e-38)
        return np.dstack([colours[(cells < 0).astype(int)], opacity.round()]).astype(np.uint8)

    def legend(self, method: str) -> list[tuple[str, Colour]]:
        peak = float(np.abs(self.cells(method)).max())
        return legend_of(peak, self.sides if method in self.signed else None)

    def steps_of(self, column: int) -> str:
        first = int(self.column_starts[column])
        last = min(first + self.steps_a_column, len(self.values)) - 1
        return f"step {first:,}" if first == last else f"steps {first:,} to {last:,}"

    def peak(self, method: str) -> str:
        return self.steps_of(int(np.abs(self.cells(method)).sum(0).argmax()))

    def image(self, method: str) -> str:
        """The shades as a PNG of a pixel each, in base 64."""
        from PIL import Image

        Image.fromarray(self.shades(method)).save(buffer := io.BytesIO(), "png")
        return base64.b64encode(buffer.getvalue()).decode()

    @cached_property
    def outline(self) -> str:
        """The lines as an SVG path."""
        return "".join("M" + " ".join(f"{x:g},{y:.2f}" for x, y in each) for each in self.lines())
