"""Reads the tables in a run folder. docs/formats.md describes them."""

import json
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset
import pyarrow.parquet as pq

from interp.errors import blaming
from interp.files import replacing

REMEDY = "Run the analysis again, with `overwrite=True`."
DATA_COLUMNS = b"data_columns"
_CHECKED = pyarrow.dataset.ParquetFragmentScanOptions(page_checksum_verification=True)


class Tables:
    """`tables[name]` is read when it is first used, and sorted by example.

    It lacks the data's own columns, so that none of them is taken for a measure's. `migrate`
    completes the examples of a stored run.
    """

    def __init__(
        self, folder: Path, migrate: Callable[[pd.DataFrame], pd.DataFrame] | None = None
    ) -> None:
        self.folder, self._migrate = folder, migrate
        self._read_before: dict[str, pd.DataFrame] = {}

    def path(self, name: str) -> Path:
        return self.folder / f"{name}.parquet"

    def __getitem__(self, name: str) -> pd.DataFrame:
        if name not in self._read_before:
            self._read_before[name] = self._read(name)
        return self._read_before[name]

    def whole(self, name: str) -> pd.DataFrame:
        """With the data's own columns."""
        return self._read(name, with_data=True) if name == "examples" else self[name]

    def _read(
        self, name: str, examples: Sequence[int] | None = None, with_data: bool = False
    ) -> pd.DataFrame:
        chosen = (
            None if examples is None else pc.field("example").isin(np.array(examples, np.int64))
        )
        with blaming(f"Could not read {self.path(name)}", REMEDY):
            source = pyarrow.dataset.dataset(self.path(name))
            table = source.to_table(
                filter=chosen, use_threads=False, fragment_scan_options=_CHECKED
            )
            of_data = json.loads((table.schema.metadata or {}).get(DATA_COLUMNS, "[]"))
            frame = (table if with_data else table.drop_columns(of_data)).to_pandas()
        if "example" not in frame:
            return frame
        return frame.sort_values("example", kind="stable", ignore_index=True)

    def verify(self, name: str) -> None:
        with blaming(f"Could not read {self.path(name)}", REMEDY):
            source = pyarrow.dataset.dataset(self.path(name))
            for _ in source.to_batches(fragment_scan_options=_CHECKED):
                pass

    def add_data_columns(self, columns: pd.DataFrame) -> None:
        """To the examples. A name that is taken gets `data_` before it."""
        if columns.empty:
            return
        table, names = pq.read_table(self.path("examples")), []
        for column, cells in columns.iloc[table["example"].to_numpy()].items():
            name = str(column)
            while name in table.column_names:
                name = f"data_{name}"
            table = table.append_column(name, _storable(cells))
            names.append(name)
        metadata = {**table.schema.metadata, DATA_COLUMNS: json.dumps(names)}
        with replacing(self.path("examples")) as scratch:
            table = table.replace_schema_metadata(metadata)
            pq.write_table(table, scratch, write_page_checksum=True)

    def rows_of(self, name: str, examples: Sequence[int]) -> pd.DataFrame:
        """Some examples' rows, without holding the whole table in memory."""
        return self._read(name, examples)

    def tokens_of(self, examples: Sequence[int]) -> pd.DataFrame:
        return self.rows_of("tokens", examples)

    def blocks(self, name: str, columns: Sequence[str]) -> Iterator[pd.DataFrame]:
        """A whole table, in pieces that hold whole examples."""
        with pq.ParquetFile(self.path(name), page_checksum_verification=True) as file:
            for group in range(file.num_row_groups):
                yield file.read_row_group(group, list(columns)).to_pandas()

    @property
    def clusters(self) -> pd.Series | None:
        """By example, where some depend on each other. Intervals resample these."""
        return self.analysed.get("cluster")

    @cached_property
    def analysed(self) -> pd.DataFrame:
        """The texts that did not fail, indexed by example."""
        examples = self["examples"]
        examples = self._migrate(examples) if self._migrate else examples
        return examples[examples["failure"].isna()].set_index("example")

    @cached_property
    def distinct(self) -> pd.DataFrame:
        """Those of them that repeat no other text and its label. Every mean is over these."""
        return self.analysed[~self.analysed["copy"]] if "copy" in self.analysed else self.analysed

    def pair(self, first: str, second: str) -> pd.DataFrame:
        """Two methods' agreement, in the order in which the run lists them, indexed by example."""
        table = self["agreement"]
        return table[(table["first"] == first) & (table["second"] == second)].set_index("example")


def _storable(cells: pd.Series) -> pa.Array:
    """Cells of several types, which Parquet has no column for, become text."""
    try:
        array = pa.array(cells, from_pandas=True)
        pq.write_table(pa.table({"cells": array}), pa.MockOutputStream())
    except pa.ArrowException, OverflowError, UnicodeError:
        texts = cells.map(lambda cell: str(cell).encode(errors="replace"), na_action="ignore")
        return pa.array(texts, pa.string(), from_pandas=True)
    return array
