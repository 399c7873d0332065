"""Reads a finished run folder. docs/formats.md describes its files."""

import json
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow.compute as pc
import pyarrow.dataset

from interp.errors import InterpError, blaming
from interp.files import PathLike

FORMAT_VERSION = 1
MANIFEST, SUMMARY = "run.json", "summary.json"
TABLES = ("examples", "tokens", "agreement", "faithfulness", "randomisation", "words")


def find(records: list[dict[str, Any]], **keys: Any) -> dict[str, Any] | None:
    """The first of a summary's records that has these values."""
    return next((each for each in records if all(each[k] == v for k, v in keys.items())), None)


def yardstick(reference: str, signed: bool) -> str:
    """The name of the ranking by the size of a method's scores."""
    return f"|{reference}|" if signed else reference


def read_versioned(path: Path) -> dict[str, Any]:
    with blaming(f"{path} is damaged", "Run the analysis again, with --overwrite."):
        content = json.loads(path.read_text(encoding="utf-8"))
        if content["format_version"] > FORMAT_VERSION:
            raise InterpError(
                f"{path.parent} has format version {content['format_version']}, and this release "
                f"reads up to {FORMAT_VERSION}. Upgrade attn-interp."
            )
    return content


class RunTables:
    """Each table is read when it is first used. One that the run did not make is empty."""

    def __init__(self, folder: PathLike) -> None:
        self.folder = Path(folder)

    @cached_property
    def summary(self) -> dict[str, Any]:
        if (self.folder / SUMMARY).is_file():
            return read_versioned(self.folder / SUMMARY)
        if (self.folder / MANIFEST).is_file():
            raise InterpError(f"The run in {self.folder} is unfinished. Repeat its command first.")
        raise InterpError(f"{self.folder} is not a run folder. Make one with `interp analyze`.")

    def _read(self, name: str, examples: Sequence[int] | None = None) -> pd.DataFrame:
        path = self.folder / f"{name}.parquet"
        if name in ("faithfulness", "randomisation") and not path.exists():
            return pd.DataFrame()
        with blaming(f"Could not read {path}", "Run the analysis again, with --overwrite."):
            chosen = None if examples is None else pc.field("example").isin(list(examples))
            table = pyarrow.dataset.dataset(path).to_table(filter=chosen, use_threads=False)
        frame = table.to_pandas()
        return (
            frame
            if name == "words"
            else frame.sort_values("example", kind="stable", ignore_index=True)
        )

    @cached_property
    def examples(self) -> pd.DataFrame:
        """A row a text, those that failed included."""
        return self._read("examples")

    @cached_property
    def tokens(self) -> pd.DataFrame:
        return self._read("tokens")

    @cached_property
    def agreement(self) -> pd.DataFrame:
        return self._read("agreement")

    @cached_property
    def faithfulness(self) -> pd.DataFrame:
        return self._read("faithfulness")

    @cached_property
    def randomisation(self) -> pd.DataFrame:
        return self._read("randomisation")

    @cached_property
    def words(self) -> pd.DataFrame:
        return self._read("words")

    def tokens_of(self, examples: Sequence[int]) -> pd.DataFrame:
        """Some texts' tokens, without holding the whole table in memory."""
        return self._read("tokens", examples)

    @cached_property
    def analysed(self) -> pd.DataFrame:
        """The texts that did not fail, indexed by example."""
        return self.examples[self.examples["failure"].isna()].set_index("example")

    def pair(self, first: str, second: str) -> pd.DataFrame:
        """Two methods' agreement, in the order in which the run lists them, indexed by example."""
        rows = (self.agreement["first"] == first) & (self.agreement["second"] == second)
        return self.agreement[rows].set_index("example")
