"""What the explorer shows of one example: a text's pieces, or a window's traces."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from interp.report import palette
from interp.report.pictures import stored_windows
from interp.report.text import one_line, pieces, visible
from interp.report.traces import MOST_COLUMNS, MOST_ROWS, Traces

LEVELS = 32_767


class Shown(NamedTuple):
    record: dict[str, Any]
    scores: NDArray  # [tracks, units as they are drawn]
    numbers: NDArray  # Further ones, already as levels.


class Content(Protocol):
    kind: str

    def numbers_held(self, lengths: pd.Series, tracks: Any) -> pd.Series:
        """For each example that has so many tracks of scores."""

    def load(self, examples: pd.Index) -> None:
        """Before those examples are shown."""

    def show(self, example: int, text: str, tokens: pd.DataFrame, scores: NDArray) -> Shown: ...


def as_levels(scores: NDArray, peaks: Any) -> NDArray:
    """Cube roots keep three digits down to a millionth of the peak."""
    return np.cbrt(scores / np.maximum(peaks, 1e-38)).ravel() * LEVELS


class Texts:
    kind = "texts"

    def numbers_held(self, lengths: pd.Series, tracks: Any) -> pd.Series:
        return tracks * lengths

    def load(self, examples: pd.Index) -> None:
        """The tokens are all that it needs."""

    def show(self, example: int, text: str, tokens: pd.DataFrame, scores: NDArray) -> Shown:
        shown = pieces(text, tokens["token"].tolist(), tail=len(text))
        sentence = tokens["sentence"].to_numpy() if "sentence" in tokens else np.zeros(1)
        record = {
            "pieces": "\x1f".join(shown),
            # Where the tokens stand for the text, a search still reads the text.
            "typed": None if "".join(shown) == visible(text) else visible(text),
            "sentences": (np.flatnonzero(np.diff(sentence)) + 1).tolist(),
        }
        return Shown(record, scores, np.empty(0))


class WindowSource(NamedTuple):
    """A run's tables, its own number for each example, and the track of its IG, if it has one."""

    tables: Any
    numbers: pd.Series
    track: int | None


class Windows:
    """The traces are those that the first run read."""

    kind = "windows"

    def __init__(self, channels: Sequence[str], sources: Sequence[WindowSource]) -> None:
        self._channels, self._sources = channels, sources
        self._stored: list[Mapping[int, tuple[NDArray, dict[str, NDArray]]]] = []

    def numbers_held(self, lengths: pd.Series, tracks: Any) -> pd.Series:
        rows = min(len(self._channels), MOST_ROWS) * (2 + len(self._sources))
        # A long window is drawn small, but all of it must be read first.
        read = lengths * len(self._channels) * len(self._sources) / 10
        return np.maximum((tracks + rows) * lengths.clip(upper=MOST_COLUMNS), read)

    def load(self, examples: pd.Index) -> None:
        for source in self._sources:
            table = source.tables.rows_of("windows", source.numbers[examples])
            windows = stored_windows(table, len(self._channels))
            self._stored.append({number: (values, maps) for number, values, maps in windows})

    def show(self, example: int, text: str, tokens: pd.DataFrame, scores: NDArray) -> Shown:
        own = [x[s.numbers[example]] for x, s in zip(self._stored, self._sources, strict=True)]
        by_channel = {
            str(source.track): maps["ig"]
            for source, (_, maps) in zip(self._sources, own, strict=True)
            if source.track is not None
        }
        sides = palette.Sides(("", ""))
        traces = Traces("", own[0][0], self._channels, {}, by_channel, frozenset(), sides)
        cells = {track: traces.cells(track) for track in by_channel}
        peaks = {track: float(np.abs(each).max()) for track, each in cells.items()}
        record = {
            "pieces": one_line(text),
            "steps": len(traces.values),
            "stepsAColumn": traces.steps_a_column,
            "rows": [one_line(row.name) for row in traces.rows],
            "ranges": [each and [float(f"{end:.6g}") for end in each] for each in traces.ranges],
            "maps": [[int(track), float(f"{peak:.5g}")] for track, peak in peaks.items()],
        }
        maps = [as_levels(cells[track], peak) for track, peak in peaks.items()]
        numbers = np.concatenate([traces.heights.ravel() * LEVELS, *maps])
        return Shown(record, traces.by_column(scores.T).T, numbers)
