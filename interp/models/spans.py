"""The stretches of an example that are removed one at a time, to see what each does."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

COVERS = 8  # At most about this many spans cover one unit.


@dataclass(frozen=True)
class Spans:
    """Span i holds the units from `starts[i]` up to `stops[i]`. Those at the ends are cut short."""

    units: int
    width: int = 1

    @cached_property
    def _firsts(self) -> NDArray[np.int64]:
        stride = -(-self.width // COVERS)
        # Counted from the end, so that the last unit always has a span of its own.
        return np.arange(self.units - 1, -self.width, -stride)[::-1]

    @cached_property
    def starts(self) -> NDArray[np.int64]:
        return self._firsts.clip(0)

    @cached_property
    def stops(self) -> NDArray[np.int64]:
        return (self._firsts + self.width).clip(max=self.units)

    def each(self) -> list[NDArray[np.int64]]:
        return list(map(np.arange, self.starts, self.stops, strict=True))

    def sums(self, by_unit: NDArray) -> NDArray:
        """[units] to [spans]."""
        if self.width == 1:
            return by_unit
        totals = np.append(0, np.cumsum(by_unit, dtype=np.float64))
        return totals[self.stops] - totals[self.starts]

    def means(self, by_span: NDArray) -> NDArray:
        """[spans] to [units]: the mean over the spans that cover each."""
        if self.width == 1:
            return by_span
        first = np.searchsorted(self.stops, np.arange(self.units), side="right")
        last = np.searchsorted(self.starts, np.arange(self.units), side="right")
        totals = np.append(0, np.cumsum(by_span, dtype=np.float64))
        return (totals[last] - totals[first]) / (last - first)

    def covered_by(self, chosen: NDArray) -> NDArray[np.int64]:
        """The units of these spans."""
        if self.width == 1 or not len(chosen):
            return chosen
        return np.concatenate(
            list(map(np.arange, self.starts[chosen], self.stops[chosen], strict=True))
        )

    def spread(self, by_span: NDArray, chosen: NDArray) -> NDArray:
        """[spans] to [units]: the value of the chosen span that covers each, and else 0."""
        by_unit = np.zeros(self.units, by_span.dtype)
        sizes = (self.stops - self.starts)[chosen]
        by_unit[self.covered_by(chosen)] = np.repeat(by_span[chosen], sizes)
        return by_unit

    def apart(self, order: NDArray, most: int) -> NDArray:
        """The first `most` of these spans that overlap no earlier one."""
        if self.width == 1:
            return order[:most]
        taken, starts, stops = np.zeros(self.units, bool), self.starts, self.stops
        found: list[int] = []
        for span in order:
            if len(found) < most and not taken[starts[span] : stops[span]].any():
                taken[starts[span] : stops[span]] = True
                found.append(span)
        return np.array(found, int)
