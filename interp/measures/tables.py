"""Reads the tables in a run folder. docs/formats.md describes them."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.compute as pc
import pyarrow.dataset
import pyarrow.parquet as pq

from interp.errors import blaming

REMEDY = "Run the analysis again, with `overwrite=True`."


class Tables:
    """`tables[name]` is read when it is first used, and sorted by example."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._read_before: dict[str, pd.DataFrame] = {}

    def path(self, name: str) -> Path:
        return self.folder / f"{name}.parquet"

    def __getitem__(self, name: str) -> pd.DataFrame:
        if name not in self._read_before:
            self._read_before[name] = self._read(name)
        return self._read_before[name]

    def _read(self, name: str, examples: Sequence[int] | None = None) -> pd.DataFrame:
        chosen = (
            None if examples is None else pc.field("example").isin(np.array(examples, np.int64))
        )
        with blaming(f"Could not read {self.path(name)}", REMEDY):
            source = pyarrow.dataset.dataset(self.path(name))
            frame = source.to_table(filter=chosen, use_threads=False).to_pandas()
        if "example" not in frame:
            return frame
        return frame.sort_values("example", kind="stable", ignore_index=True)

    def tokens_of(self, examples: Sequence[int]) -> pd.DataFrame:
        """Some texts' tokens, without holding the whole table in memory."""
        return self._read("tokens", examples)

    def token_blocks(self, columns: Sequence[str]) -> Iterator[pd.DataFrame]:
        """All the tokens, in pieces that hold whole texts."""
        with pq.ParquetFile(self.path("tokens")) as file:
            for group in range(file.num_row_groups):
                yield file.read_row_group(group, list(columns)).to_pandas()

    @cached_property
    def analysed(self) -> pd.DataFrame:
        """The texts that did not fail, indexed by example."""
        examples = self["examples"]
        return examples[examples["failure"].isna()].set_index("example")

    @cached_property
    def distinct(self) -> pd.DataFrame:
        """Those of them that repeat no other text and its label. Every mean is over these."""
        return self.analysed[~self.analysed["copy"]] if "copy" in self.analysed else self.analysed

    def pair(self, first: str, second: str) -> pd.DataFrame:
        """Two methods' agreement, in the order in which the run lists them, indexed by example."""
        table = self["agreement"]
        return table[(table["first"] == first) & (table["second"] == second)].set_index("example")
