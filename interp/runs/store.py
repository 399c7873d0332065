"""Writes a run folder block by block, so that an interrupted run can carry on."""

import json
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import filelock
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from interp.data.corpus import text_hash
from interp.errors import InterpError, listing
from interp.files import UNFINISHED, replacing, write_text
from interp.runs.reading import FORMAT_VERSION, MANIFEST, SUMMARY, read_summary, read_versioned

LOCK, PARTS, SOURCES = ".lock", ".parts", ".sources"
_REMEDY = "Change `out=`, or pass `overwrite=True`."


def write_json(path: Path, content: Mapping[str, Any]) -> None:
    versioned = {"format_version": FORMAT_VERSION, **content}
    write_text(path, json.dumps(versioned, indent=1, allow_nan=False) + "\n")


def write_table(path: Path, frame: pd.DataFrame) -> None:
    with replacing(path) as scratch:
        frame.to_parquet(scratch, index=False)


def visible_files(folder: Path) -> list[str]:
    if folder.exists() and not folder.is_dir():
        raise InterpError(f"{folder} is a file. Give a folder for `out=`.")
    return sorted(entry.name for entry in folder.glob("*") if not entry.name.startswith("."))


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """The system releases the lock when its process ends, however it ends."""
    folder.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(folder / LOCK)
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout as error:
        raise InterpError(
            f"Another process is writing {folder}. Wait, or change `out=`."
        ) from error
    try:
        yield
    finally:
        lock.release()


@contextmanager
def claimed_for_report(folder: Path, sources: object, overwrite: bool) -> Iterator[None]:
    """A folder that is empty, or holds an earlier report of the same sources."""
    marker, stamp = folder / SOURCES, text_hash(json.dumps(sources))
    others = visible_files(folder)
    if others and not overwrite and not (marker.exists() and marker.read_text() == stamp):
        raise InterpError(f"{folder} holds other files, such as {listing(others, 3)}. {_REMEDY}")
    with locked(folder):
        write_text(marker, stamp)
        yield


class Store:
    """`identity` holds everything that decides the results."""

    def __init__(self, folder: Path, identity: Mapping[str, Any]) -> None:
        self.folder, self.parts = folder, folder / PARTS
        self.identity = json.loads(json.dumps(identity))

    def require_usable(self) -> None:
        if (self.folder / MANIFEST).exists():
            stored = read_versioned(self.folder / MANIFEST)
            changed = [key for key, value in self.identity.items() if stored.get(key) != value]
            problem = f"holds a run that differs in {listing(changed)}" if changed else None
        else:
            others = visible_files(self.folder)
            problem = f"holds other files, such as {listing(others, 3)}" if others else None
        if problem:
            raise InterpError(f"{self.folder} {problem}. {_REMEDY}")

    @contextmanager
    def claimed(self, overwrite: bool) -> Iterator[None]:
        if not overwrite:
            self.require_usable()  # Before the lock file is put into somebody's folder.
        with locked(self.folder):
            if not overwrite:
                self.require_usable()
            if overwrite or not (self.folder / MANIFEST).exists():
                self.clear()
                write_json(self.folder / MANIFEST, self.identity)
            for scratch in self.folder.glob(f".*{UNFINISHED}"):
                scratch.unlink()
            try:
                yield
            except InterpError:
                if not (self.finished or self.has_block(0)):
                    self.clear()  # Nothing is lost, and the corrected command may use the folder.
                raise

    def clear(self) -> None:
        """Only a run's own files go, the manifest first, so that no half of a run stays valid."""
        tables = self._tables_in_blocks()
        with suppress(InterpError):
            tables += read_summary(self.folder)["tables"]
        for name in (MANIFEST, SUMMARY, "report.html", *(f"{table}.parquet" for table in tables)):
            (self.folder / name).unlink(missing_ok=True)
        self.drop_blocks()

    def drop_blocks(self) -> None:
        if self.parts.exists():
            shutil.rmtree(self.parts)

    @property
    def finished(self) -> bool:
        return (self.folder / SUMMARY).exists()

    def _part(self, block: int, table: str) -> Path:
        return self.parts / f"{block:07d}.{table}.parquet"

    def has_block(self, block: int) -> bool:
        return self._part(block, "examples").exists()

    def add_block(self, block: int, tables: Mapping[str, pd.DataFrame]) -> None:
        """The examples go last: their file marks the block as complete."""
        for name in sorted(tables, key=lambda name: name == "examples"):
            write_table(self._part(block, name), tables[name])

    def _tables_in_blocks(self) -> list[str]:
        return sorted({part.name.split(".")[1] for part in self.parts.glob("*.*.parquet")})

    def merge_blocks(self) -> list[str]:
        """Returns the tables' names. Columns that only the sample has are null for other texts."""
        for table in self._tables_in_blocks():
            parts = sorted(self.parts.glob(f"*.{table}.parquet"))
            schemas = [pq.read_schema(part) for part in parts]
            schema = pa.unify_schemas(
                sorted(schemas, key=len, reverse=True), promote_options="permissive"
            )
            with (
                replacing(self.folder / f"{table}.parquet") as scratch,
                pq.ParquetWriter(scratch, schema) as writer,
            ):
                for part in parts:
                    both = [schema.empty_table(), pq.read_table(part)]
                    writer.write_table(pa.concat_tables(both, promote_options="permissive"))
        return self._tables_in_blocks()
