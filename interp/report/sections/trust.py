"""What the explorer says of how a text was read."""

from collections.abc import Mapping
from typing import Any

from interp.records import Convergence, Nouns, Reading
from interp.runs.wording import details


def facts(row: Mapping[str, Any], nouns: Nouns) -> list[str]:
    return details(reading_of(row), nouns)


def reading_of(row: Mapping[str, Any]) -> Reading:
    convergence = None
    if "ig_nodes" in row:
        convergence = Convergence(*(row[f"ig_{name}"] for name in Convergence.__annotations__))
    counts = row["length"], row["truncated"], row["unknown"], row["padding_attention"]
    return Reading(*counts, convergence)
