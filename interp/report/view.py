"""A run as its report reads it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, cast

from interp.measures.tables import Tables
from interp.report import palette
from interp.runs.summary import Summary
from interp.runs.wording import ranking_name


@dataclass(frozen=True)
class View:
    summary: Summary
    tables: Tables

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
    if "predictions" not in row:
        return {row["prediction"]: row["confidence"]}
    return {int(index): row["probabilities"][index] for index in row["predictions"]}
