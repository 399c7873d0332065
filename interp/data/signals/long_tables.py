"""A table with a row for each step, from a file or from memory, at millions of rows."""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from interp.data import containers, tables
from interp.data.cells import SPREADSHEET_ERRORS, is_number
from interp.data.columns import Column, Columns, plain
from interp.data.headers import LOOKED_AT, Grid, width
from interp.errors import InterpError, blaming, listing
from interp.files import decoding, first_lines, kind_of, require_file

_SEPARATORS = ("\t", ";", "|", ",", " ")  # A comma may also stand in numbers, and a space in dates.
_MISSING = {"", "nan", "na", "n/a", "null", "none", "?", "-", *map(str.lower, SPREADSHEET_ERRORS)}
_TOTALS = ("total", "totals", "grand total", "sum")  # A spreadsheet's last row, which is no step.
_THOUSANDS = {
    ",": r"[+-]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?",
    ".": r"[+-]?[1-9]\d{0,2}(\.\d{3})+(,\d*)?",
}


def read_frame(source: Any, encoding: str, wanted: Sequence[Column]) -> pd.DataFrame:
    """Without empty rows. `wanted` are columns that it has, by which a header is known."""
    if isinstance(source, str | Path):
        frame = _from_file(Path(source), encoding, wanted)
    elif hasattr(source, "detach") or (isinstance(source, np.ndarray) and not source.dtype.names):
        frame = _from_array(source.detach().cpu() if hasattr(source, "detach") else source)
    else:
        rows = source.to_frame() if isinstance(source, pd.Series) else containers.unpack(source)
        frame = pd.DataFrame(rows)
    if isinstance(frame.index, pd.DatetimeIndex) or any(frame.index.names):
        times = isinstance(frame.index, pd.DatetimeIndex) and not frame.index.name
        frame = (frame.rename_axis("time") if times else frame).reset_index(allow_duplicates=True)
    frame = frame.set_axis([str(name).strip() for name in frame.columns], axis=1)
    is_filled = frame.notna().any(axis=1)
    if frame.size and str(frame.iat[-1, 0]).strip(" :").casefold() in _TOTALS:
        is_filled.iat[-1] = False
    # In a single column, an empty row is a missing value. To drop it would shift time.
    is_single = frame.shape[1] == 1 and not isinstance(source, str | Path)
    return frame if is_filled.all() or is_single else frame[is_filled]


def _from_array(array: Any) -> pd.DataFrame:
    if np.ndim(array) > 2:
        raise InterpError("The array holds windows that are cut already. Give it as it is.")
    return pd.DataFrame(np.asarray(array), copy=False).rename(columns=lambda at: at + 1)


def _from_file(path: Path, encoding: str, wanted: Sequence[Column]) -> pd.DataFrame:
    require_file(path, "table")
    match kind_of(path):
        case ".parquet" | ".pq":
            with blaming(f"{path} is not a readable Parquet file", "Save it again."):
                return pd.read_parquet(path)
        case ".jsonl" | ".ndjson" | ".json":
            table = tables.read_json(path, encoding, Columns(tuple(wanted)))
            return pd.DataFrame(table.rows, columns=table.names)
        case ".xlsx":
            return _from_sheets(tables.read_sheets(path), path, wanted)
        case ".npy":
            with blaming(f"Could not read {path}", "Save a plain array with numpy.save."):
                return _from_array(np.load(path, mmap_mode="r", allow_pickle=False))
        case ".csv" | ".tsv" | ".tab" | ".txt" | ".dat" | "":
            return _from_delimited(path, encoding, wanted)
    raise InterpError(f"Cannot read {path}. Give .csv, .tsv, .jsonl, .parquet, .xlsx or .txt.")


def _start(rows: Grid, wanted: Sequence[Column]) -> tuple[int, bool]:
    """The table's first row, under any title, and whether it is a header."""
    names = {plain(each) for each in wanted if not str(each).isdecimal()}
    for at, row in enumerate(rows):
        if names and names <= set(map(plain, row)):
            return at, True
    filled = [at for at, row in enumerate(rows) if width(row)]
    usual = Counter(width(rows[at]) for at in filled).most_common(1)[0][0]
    numeric = (at for at in filled if width(rows[at]) >= usual and any(map(is_number, rows[at])))
    first = next(numeric, filled[0])
    if [cell for cell in rows[first] if cell] == [str(at) for at in range(usual)] and usual > 1:
        return first, True  # What pandas writes over columns that have no names.
    above = [at for at in filled if at < first and width(rows[at]) >= usual]
    return (above[-1], True) if above else (first, False)


def _split(lines: Sequence[str], separator: str) -> list[list[str]]:
    if separator == " ":
        return [line.split() for line in lines]
    return [next(csv.reader([line], delimiter=separator), []) for line in lines]


def _separator(lines: Sequence[str]) -> str:
    filled = [line for line in lines if line.strip()]
    for separator in _SEPARATORS:
        rows = _split(filled, separator)
        if 2 * sum(len(row) > 1 for row in rows) > len(rows):
            # One column with decimal commas has a header of one name.
            is_decimal = separator == "," and len(rows[0]) == 1 and re.fullmatch(r"\D+", filled[0])
            if not (is_decimal and all(map(is_number, filled[1:]))):
                return separator
    return ";"


def _from_delimited(path: Path, encoding: str, wanted: Sequence[Column]) -> pd.DataFrame:
    lines = first_lines(path, encoding, LOOKED_AT)
    if not any(line.strip(",;| \t") for line in lines):
        raise InterpError(f"{path} is empty. Give a table with a row for each step.")
    separator = _separator(lines)
    rows = _split(lines, separator)
    start, has_header = _start(rows, wanted)
    remedy = "Give every row as many cells as the header has."
    with blaming(f"Could not read {path}", remedy), decoding(path, encoding):
        frame = pd.read_csv(
            path,
            sep=r"\s+" if separator == " " else separator,
            encoding=encoding,
            skiprows=start + has_header,
            names=range(max(map(len, rows[start:]))),
            index_col=False,
            keep_default_na=False,
            na_values=["", "NaN", "nan"],
            skipinitialspace=True,
            low_memory=False,
        )
    return _named(frame, rows[start] if has_header else None)


def _from_sheets(sheets: dict[str, Any], path: Path, wanted: Sequence[Column]) -> pd.DataFrame:
    found = {}
    for name, rows in sheets.items():
        if any(is_number(cell) for row in rows[:LOOKED_AT] for cell in row):
            start, has_header = _start(rows[:LOOKED_AT], wanted)
            frame = pd.DataFrame(rows[start + has_header :]).replace("", None)
            found[name] = _named(frame, rows[start] if has_header else None)
    names = set(map(plain, wanted))
    fitting = {name: each for name, each in found.items() if names <= set(map(plain, each))}
    if len(chosen := fitting or found) != 1:
        raise InterpError(f"{path} has numbers in {len(chosen)} sheets. Keep one such sheet.")
    return next(iter(chosen.values()))


def _named(frame: pd.DataFrame, header: Sequence[str] | None) -> pd.DataFrame:
    """Without the columns that have no name, as a saved index has not."""
    if header is None:
        return frame.dropna(axis=1, how="all").rename(columns=lambda at: at + 1)
    names = {at: name.strip() for at, name in enumerate(header) if name.strip() and at in frame}
    frame = frame[list(names)]
    if not any(pd.api.types.is_numeric_dtype(kind) for kind in frame.dtypes):
        frame = frame[~frame.eq(pd.Series(names)).all(axis=1)]  # Joined files repeat the header.
    return frame.set_axis(list(names.values()), axis=1)


def find_column(frame: pd.DataFrame, wanted: Column, role: str) -> str:
    """A string is first a name, and then a position counted from 1."""
    found = [name for name in frame if name == wanted]
    found = found or [name for name in frame if plain(name) == plain(wanted)]
    if len(found) > 1:
        raise InterpError(f"The table has {len(found)} columns named {wanted!r}. Rename them.")
    if not found and str(wanted).isdecimal() and 1 <= int(wanted) <= frame.shape[1]:
        return str(frame.columns[int(wanted) - 1])
    if not found:
        raise InterpError(
            f"The table has no column {wanted!r} for `{role}=`. It has {listing(frame, 30)}."
        )
    return str(found[0])


def numbers_in(column: pd.Series) -> NDArray:
    """NaN for an empty cell. Decimal commas and separators of thousands are understood."""
    if pd.api.types.is_numeric_dtype(column):
        return column.to_numpy(
            np.result_type(getattr(column.dtype, "type", float), "f4"), na_value=np.nan
        )
    codes, different = pd.factorize(column)
    cells = pd.Series(different).astype(str).str.replace(r"[\s']", "", regex=True)
    cells = cells.str.replace("−", "-").mask(cells.str.lower().isin(_MISSING))
    cells = cells.str.lower().replace({"true": "1", "false": "0"})
    numbers = pd.to_numeric(_with_decimal_points(cells, str(column.name)), errors="coerce")
    if (is_odd := numbers.isna() & cells.notna()).any():
        row = int(np.flatnonzero(codes == is_odd.argmax())[0])
        raise InterpError(
            f"The column {column.name!r} holds {listing([column.iloc[row]])} in row {row + 1:,} of "
            "the table, which is no number."
        )
    return np.append(numbers.to_numpy(float), np.nan)[codes]


def _with_decimal_points(cells: pd.Series, name: str) -> pd.Series:
    with_commas = cells[cells.str.contains(",", na=False)]
    if with_commas.empty:
        return cells
    if not with_commas.str.fullmatch(_THOUSANDS[","]).all():
        grouped = cells.str.fullmatch(_THOUSANDS["."], na=False)
        return cells.mask(grouped, cells.str.replace(".", "")).str.replace(",", ".")
    if len(with_commas) == cells.count() and not with_commas.str.contains(r"\.|,.*,").any():
        raise InterpError(
            f"In the column {name!r}, the comma of {with_commas.iloc[0]!r} could mark decimals or "
            "thousands. Save the table with decimal points."
        )
    return cells.str.replace(",", "")
