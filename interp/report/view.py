"""A run as its report reads it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, cast

import pandas as pd

from interp.measures.tables import Tables
from interp.report import palette
from interp.report.text import one_line
from interp.runs.summary import ModelFacts, Summary
from interp.runs.wording import has_values, nouns_of, outcome, ranking_name, value_outcome


@dataclass(frozen=True)
class View:
    summary: Summary
    tables: Tables

    @property
    def nouns(self) -> dict[str, str]:
        return nouns_of(self.summary).forms

    @property
    def has_values(self) -> bool:
        return has_values(self.summary)

    @property
    def has_signals(self) -> bool:
        return bool(self.summary["model"]["channels"])

    @property
    def change(self) -> str:
        """What an axis calls a change in the answer."""
        unit = self.summary["model"]["unit"]
        if self.has_values:
            return f"Change in the value ({one_line(unit)})" if unit else "Change in the value"
        return "Change in the prediction's probability"

    @property
    def scored_examples(self) -> pd.DataFrame:
        """Those that have scores by the reference method."""
        texts = self.tables.analysed
        is_costly = self.summary["methods"][self.summary["reference"]]["costly"]
        return texts[texts["sampled"]] if is_costly else texts

    def entry(self, key: str) -> Any:
        """A measure's own entry in the summary."""
        return cast(dict[str, Any], self.summary)[key]

    def is_by_size(self, ranking: str) -> bool:
        return ranking == self.summary["yardstick"] != self.summary["reference"]

    def name(self, ranking: str) -> str:
        return ranking_name(self.summary, ranking)

    def colour(self, ranking: str) -> str:
        method = self.summary["reference"] if self.is_by_size(ranking) else ranking
        return palette.method_colours(list(self.summary["methods"]))[method]


def predictions_of(row: Mapping[str, Any]) -> dict[int, float]:
    """From a row of the examples: each predicted class with its probability."""
    if "values" in row:
        return {}
    if "predictions" not in row:
        return {row["prediction"]: row["confidence"]}
    return {int(index): row["probabilities"][index] for index in row["predictions"]}


def outcome_of(row: Mapping[str, Any], model: ModelFacts) -> str:
    """From a row of the examples: the prediction in words."""
    if not model["deviations"]:
        return outcome(model["classes"], predictions_of(row))
    output = row["explained"]
    return value_outcome(model["classes"][output], row["values"][output], model["unit"])
