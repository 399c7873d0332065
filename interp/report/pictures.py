"""A run's examples, ready to be drawn: texts as passages, and windows as traces."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import pandas as pd
from numpy.typing import NDArray

from interp.data.spans import spans
from interp.report import palette
from interp.report.passages import Passage
from interp.report.traces import Traces
from interp.report.view import View, outcome_of


def _sides(view: View, row: Mapping[str, Any]) -> palette.Sides:
    model = view.summary["model"]
    return palette.sides(model["classes"], row["explained"], model["task"], row.get("against"))


def _title(view: View, example: int, row: Mapping[str, Any]) -> str:
    return f"{view.nouns['Example']} {example}: predicted {outcome_of(row, view.summary['model'])}"


def _methods(view: View) -> tuple[list[str], frozenset[str]]:
    """Attention and the reference, and those of them that are signed."""
    methods = ["attention", view.summary["reference"]]
    return methods, frozenset(name for name in methods if view.summary["methods"][name]["signed"])


def passages(view: View, examples: Sequence[int], most: int, short: bool) -> list[Passage]:
    """Each cut to `most` tokens. A `short` title is only the class."""
    (methods, signed), found = _methods(view), []
    for example, tokens in view.tables.tokens_of(examples).groupby("example"):
        row, shown = view.tables.analysed.loc[example], tokens[:most]
        title, text = _title(view, example, row), row["text"]
        if len(tokens) > most:
            title += f", first {most} of {len(tokens)} {view.nouns['positions']}"
            if places := spans(text, list(shown["token"])):
                text = text[: places[-1][1]] + " …"
        found.append(
            Passage(
                view.summary["model"]["classes"][row["explained"]] if short else title,
                text,
                list(shown["token"]),
                {method: shown[method].to_numpy() for method in methods},
                signed,
                _sides(view, row),
                shown["unknown"].to_numpy(),
                shown["sentence"].to_numpy() if "sentence" in shown else None,
            )
        )
    return found


def stored_windows(
    table: pd.DataFrame, channels: int
) -> Iterator[tuple[int, NDArray, dict[str, NDArray]]]:
    """From rows of the table `windows`: the number, the values and the scores by channel."""
    for row in table.to_dict("records"):
        example, values = row.pop("example"), row.pop("values").reshape(-1, channels)
        yield example, values, {name: each.reshape(values.shape) for name, each in row.items()}


def traces(view: View, examples: Sequence[int]) -> list[Traces]:
    (methods, signed), channels, found = _methods(view), view.summary["model"]["channels"], []
    steps = view.tables.tokens_of(examples).groupby("example")
    windows = stored_windows(view.tables.rows_of("windows", examples), len(channels))
    for example, values, by_channel in windows:
        row, own = view.tables.analysed.loc[example], steps.get_group(example)
        scores = {method: own[method].to_numpy() for method in methods}
        title, sides = _title(view, example, row), _sides(view, row)
        found.append(Traces(title, values, channels, scores, by_channel, signed, sides))
    return found
