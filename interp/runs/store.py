"""Writes a run folder block by block, so that an interrupted run can carry on."""

import json
import shutil
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from interp.errors import InterpError, listing
from interp.files import UNFINISHED, replacing, require_apart, write_text
from interp.measures.tables import Tables
from interp.outputs import Draft, drafting
from interp.runs import behaviour
from interp.runs.folders import REMEDY, locked, visible_files, write_json, write_table
from interp.runs.reading import MANIFEST, SUMMARY, read_summary, read_versioned

PARTS, NEXT = ".parts", ".next"


class Store:
    """`identity` holds everything that decides the results. `inputs` must never be replaced."""

    def __init__(
        self, folder: Path, identity: Mapping[str, Any], inputs: Sequence[Path | None] = ()
    ) -> None:
        self.folder, self.parts, self.inputs = folder, folder / PARTS, inputs
        self.identity = json.loads(json.dumps(identity))

    def _differences(self) -> list[str]:
        stored = read_versioned(self.folder / MANIFEST)
        wanted = dict(self.identity)
        signatures = wanted.pop("behaviour")
        changed = [key for key, value in wanted.items() if stored.get(key) != value]
        return changed or behaviour.differences(stored.get("behaviour", {}), signatures)

    def require_usable(self) -> None:
        if (self.folder / MANIFEST).exists():
            changed = self._differences()
            problem = f"holds a run that differs in {listing(changed)}" if changed else None
        else:
            others = visible_files(self.folder)
            problem = f"holds other files, such as {listing(others, 3)}" if others else None
        if problem:
            raise InterpError(f"{self.folder} {problem}. {REMEDY}")

    @contextmanager
    def claimed(self, overwrite: bool) -> Iterator[None]:
        visible_files(self.folder)
        require_apart(self._own_files("examples", "tokens"), self.inputs)
        if not overwrite:
            self.require_usable()  # Before the lock file is put into somebody's folder.
        with locked(self.folder):
            if not overwrite:
                self.require_usable()
            yield

    @contextmanager
    def writing(self, overwrite: bool, reuse: bool) -> Iterator[tuple[Store, Draft]]:
        """Yield the store for the blocks, and the draft for the results and the page.

        An earlier run is replaced only once its successor is complete. Without `reuse`, nothing
        that was computed before is kept.
        """
        replaces = visible_files(self.folder) if overwrite else not reuse and self.is_finished()
        store = Store(self.folder / NEXT, self.identity) if replaces else self
        if not reuse:
            store.drop_blocks()
        with store._begun(), drafting(self.folder, overwrite, self.inputs, SUMMARY) as draft:
            yield store, draft
            if (draft.path / SUMMARY).exists():
                write_json(draft.path / MANIFEST, self.identity)
                draft.obsolete |= set(self._own_files())
        self.drop_blocks()
        if replaces:
            shutil.rmtree(store.folder)

    @contextmanager
    def _begun(self) -> Iterator[None]:
        is_this_run = False
        with suppress(InterpError):
            is_this_run = not self._differences()
        if not is_this_run:
            self.clear()
            write_json(self.folder / MANIFEST, self.identity)
        for scratch in self.folder.glob(f".*{UNFINISHED}"):
            scratch.unlink()
        try:
            yield
        except Exception:
            if not ((self.folder / SUMMARY).exists() or self.has_block(0)):
                self.clear()  # Nothing is lost, and the corrected command may use the folder.
            raise

    def _own_files(self, *further_tables: str) -> list[Path]:
        tables = [*further_tables, *self._tables_in_blocks()]
        with suppress(InterpError):
            tables += read_summary(self.folder)["tables"]
        names = (MANIFEST, SUMMARY, "report.html", *(f"{table}.parquet" for table in tables))
        return [self.folder / name for name in names]

    def clear(self) -> None:
        """Only a run's own files go, the manifest first, so that no half of a run stays valid."""
        for path in self._own_files():
            path.unlink(missing_ok=True)
        self.drop_blocks()

    def drop_blocks(self) -> None:
        if self.parts.exists():
            shutil.rmtree(self.parts)

    def is_finished(self) -> bool:
        """A damaged run is not, and so is computed again."""
        try:
            for table in read_summary(self.folder)["tables"]:
                Tables(self.folder).verify(table)
        except InterpError:
            return False
        return True

    def _block_checksums(self, block: int) -> str:
        parts = sorted(self.parts.glob(f"{block:07d}.*.parquet"))
        return "".join(f"{part.name} {zlib.crc32(part.read_bytes())}\n" for part in parts)

    def _seal(self, block: int) -> Path:
        return self.parts / f"{block:07d}.checksums"

    def has_block(self, block: int) -> bool:
        seal = self._seal(block)
        return seal.exists() and seal.read_bytes() == self._block_checksums(block).encode() != b""

    def add_block(self, block: int, tables: Mapping[str, pd.DataFrame]) -> None:
        for name, table in tables.items():
            write_table(self.parts / f"{block:07d}.{name}.parquet", table)
        write_text(self._seal(block), self._block_checksums(block))

    def rows_so_far(self, table: str, blocks: int) -> pd.DataFrame:
        """Of a table, in the first `blocks` blocks. Empty if none of them has it."""
        paths = (self.parts / f"{block:07d}.{table}.parquet" for block in range(blocks))
        parts = [pd.read_parquet(path) for path in paths if path.exists()]
        return pd.concat(parts, ignore_index=True) if parts else pd.DataFrame()

    def _tables_in_blocks(self) -> list[str]:
        return sorted({part.name.split(".")[1] for part in self.parts.glob("*.*.parquet")})

    def merge_blocks(self, folder: Path) -> list[str]:
        """Returns the tables' names. Columns that only the sample has are null for other texts."""
        for table in self._tables_in_blocks():
            parts = sorted(self.parts.glob(f"*.{table}.parquet"))
            schemas = [pq.read_schema(part) for part in parts]
            schema = pa.unify_schemas(
                sorted(schemas, key=len, reverse=True), promote_options="permissive"
            )
            with (
                replacing(folder / f"{table}.parquet") as scratch,
                pq.ParquetWriter(scratch, schema, write_page_checksum=True) as writer,
            ):
                for part in parts:
                    both = [schema.empty_table(), pq.read_table(part)]
                    writer.write_table(pa.concat_tables(both, promote_options="permissive"))
        return self._tables_in_blocks()
