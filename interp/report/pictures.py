"""A run's examples, ready to be drawn: texts as passages, and windows as traces."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from interp.report import palette
from interp.report.passages import Passage
from interp.report.traces import Traces
from interp.report.view import View, outcome_of
from interp.runs.wording import REPAIRED_MODEL, is_repaired


def _sides(view: View, row: Mapping[str, Any]) -> palette.Sides:
    model = view.summary["model"]
    return palette.sides(model["classes"], row["explained"], model["task"], row.get("against"))


def _title(view: View, example: int, row: Mapping[str, Any]) -> str:
    title = f"{view.nouns['Example']} {example}: predicted {outcome_of(row, view.summary['model'])}"
    return f"{REPAIRED_MODEL}. {title}" if is_repaired(view.summary) else title


def _methods(view: View) -> tuple[list[str], frozenset[str]]:
    """Attention and the reference, and those of them that are signed."""
    methods = ["attention", view.summary["reference"]]
    return methods, frozenset(name for name in methods if view.summary["methods"][name]["signed"])


def passages(
    view: View, examples: Sequence[int], most: int, marked: int | None = None
) -> list[Passage]:
    """Each shows `most` tokens: around the `marked` one, or else where its shades are strongest."""
    (methods, signed), found = _methods(view), []
    for example, tokens in view.tables.tokens_of(examples).groupby("example"):
        row = view.tables.analysed.loc[example]
        scores = {method: tokens[method].to_numpy() for method in methods}
        passage = Passage(
            _title(view, example, row),
            row["text"],
            list(tokens["token"]),
            scores,
            signed,
            _sides(view, row),
            tokens["unknown"].to_numpy(),
            tokens["sentence"].to_numpy() if "sentence" in tokens else None,
            excerpt=_excerpt(list(scores.values()), most, marked),
            marked=marked,
        )
        found.append(passage)
    return found


def _excerpt(scores: Sequence[NDArray], most: int, marked: int | None) -> range:
    length = len(scores[0])
    if length <= most:
        return range(length)
    if marked is None:
        shades = np.square([each / max(np.abs(each).max(), 1e-38) for each in scores]).sum(0)
        # Tokens in the middle count a little more, so that a peak keeps its context.
        start = int(np.convolve(shades, 4 + np.hanning(most), "valid").argmax())
    else:
        start = min(max(marked - most // 2, 0), length - most)
    return range(start, start + most)


def stored_windows(
    table: pd.DataFrame, channels: int
) -> Iterator[tuple[int, NDArray, dict[str, NDArray]]]:
    """From rows of the table `windows`: the number, the values and the scores by channel."""
    for row in table.to_dict("records"):
        example, values = row.pop("example"), row.pop("values").reshape(-1, channels)
        yield example, values, {name: each.reshape(values.shape) for name, each in row.items()}


def traces(view: View, examples: Sequence[int], marked: int | None = None) -> list[Traces]:
    (methods, signed), channels, found = _methods(view), view.summary["model"]["channels"], []
    steps = view.tables.tokens_of(examples).groupby("example")
    windows = stored_windows(view.tables.rows_of("windows", examples), len(channels))
    for example, values, by_channel in windows:
        row, own = view.tables.analysed.loc[example], steps.get_group(example)
        scores = {method: own[method].to_numpy() for method in methods}
        title, sides = _title(view, example, row), _sides(view, row)
        found.append(
            Traces(title, values, channels, scores, by_channel, signed, sides, marked=marked)
        )
    return found
