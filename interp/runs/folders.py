"""Takes a folder for writing, and writes the files that go into one."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import filelock
import pandas as pd

from interp.data.corpus import text_hash
from interp.errors import InterpError, listing
from interp.files import replacing, write_text
from interp.outputs import Draft, drafting
from interp.runs.reading import FORMAT_VERSION

LOCK, SOURCES = ".lock", ".sources"
REMEDY = "Change `out=`, or pass `overwrite=True`."


def write_json(path: Path, content: Mapping[str, Any]) -> None:
    versioned = {"format_version": FORMAT_VERSION, **content}
    write_text(path, json.dumps(versioned, indent=1, allow_nan=False) + "\n")


def write_table(path: Path, frame: pd.DataFrame) -> None:
    with replacing(path) as scratch:
        frame.to_parquet(scratch, index=False, write_page_checksum=True)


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
def claimed_for_report(folder: Path, sources: object, overwrite: bool) -> Iterator[Draft]:
    """An empty folder, or one with an earlier report of the same sources. None matches none."""
    marker, stamp = folder / SOURCES, text_hash(json.dumps(sources))
    others = visible_files(folder)
    is_same = sources is not None and marker.exists() and marker.read_bytes() == stamp.encode()
    if others and not (overwrite or is_same):
        raise InterpError(f"{folder} holds other files, such as {listing(others, 3)}. {REMEDY}")
    with locked(folder), drafting(folder, overwrite) as draft:
        write_text(draft.path / SOURCES, stamp)
        yield draft
