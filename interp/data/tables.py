"""Files as tables of strings: CSV, TSV, JSON Lines, Parquet and xlsx."""

import csv
import io
import json
import zipfile
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from interp import limits
from interp.errors import InterpError, blaming, listing
from interp.files import read_text

IsTextColumn = Callable[[str], bool]

_SEPARATORS = ",;\t|"
_HEADER_WITHIN = 30  # Rows; a title may stand above the header.


class Table(NamedTuple):
    """An empty cell is "". Every row has as many cells as there are columns."""

    columns: list[str]
    rows: list[list[str]]


def cell_text(value: Any) -> str:
    if isinstance(value, str):
        return value
    if not pd.api.types.is_scalar(value):
        return json.dumps(value, default=str)
    return "" if pd.isna(value) else str(value)


def from_frame(frame: pd.DataFrame) -> Table:
    rows = [[cell_text(value) for value in row] for row in frame.itertuples(index=False, name=None)]
    return Table([str(name) for name in frame.columns], rows)


def read_parquet(path: Path) -> Table:
    with blaming(f"{path} is not a readable Parquet file", "Save it again."):
        return from_frame(pd.read_parquet(path))


def read_json(path: Path, encoding: str) -> Table:
    """JSON Lines, or one JSON list; of objects or of strings."""
    text = read_text(path, encoding)
    remedy = "Give one JSON object a line."
    if text.lstrip().startswith("["):
        with blaming(f"{path} is not valid JSON", remedy):
            records = json.loads(text)
    else:
        records = []
        for number, line in enumerate(text.rstrip().split("\n"), 1):
            with blaming(f"Line {number} of {path} is not valid JSON", remedy):
                records.append(json.loads(line) if line.strip() else {})
    records = [{"text": record} if isinstance(record, str) else record for record in records]
    if not all(isinstance(record, dict) for record in records):
        raise InterpError(f"{path} holds values that are not objects. {remedy}")
    columns = list(dict.fromkeys(key for record in records for key in record))
    return Table(columns, [[cell_text(record.get(key)) for key in columns] for record in records])


def read_xlsx(path: Path, is_text: IsTextColumn) -> Table:
    """The one sheet that has a text column."""
    with blaming(f"{path} is not a readable xlsx file", "Save it again, as xlsx or CSV."):
        with zipfile.ZipFile(path) as archive:
            unpacked = sum(member.file_size for member in archive.infolist())
        limits.require_range(f"The unpacked size of {path}", unpacked, 0, limits.WORKBOOK_BYTES)
        frames = pd.read_excel(
            path, sheet_name=None, header=None, dtype=object, na_filter=False, engine="openpyxl"
        )
    sheets = {name: from_frame(frame).rows for name, frame in frames.items()}
    sheets = {name: rows for name, rows in sheets.items() if rows}
    headed = {name: rows for name, rows in sheets.items() if _header_row(rows, is_text) is not None}
    if len(headed) > 1:
        raise InterpError(f"The sheets {listing(headed)} of {path} all hold texts. Keep one.")
    return _under_header(next(iter((headed or sheets).values()), []), is_text, path)


def read_delimited(path: Path, encoding: str, is_text: IsTextColumn) -> Table:
    """The separator is the one under which the header has a text column."""
    text = read_text(path, encoding)
    csv.field_size_limit(max(csv.field_size_limit(), 2**31 - 1))

    def header_quality(separator: str) -> tuple[bool, int]:
        start = list(islice(csv.reader(io.StringIO(text), delimiter=separator), _HEADER_WITHIN))
        header = _header_row(start, is_text)
        return header is not None, len(start[header or 0]) if start else 0

    usual = "\t" if path.suffix.lower() in (".tsv", ".tab") else ","
    separator = max(usual + _SEPARATORS, key=header_quality)
    reader = csv.reader(io.StringIO(text), delimiter=separator, strict=True)
    try:
        rows = list(reader)
    except csv.Error as error:
        if separator != "\t":
            raise InterpError(
                f"{path} has a stray quotation mark near line {reader.line_num} ({error}). "
                "Quote the whole text, and double the marks inside it."
            ) from error
        rows = None
    if separator == "\t":
        rows = _tab_rows(text, rows)
    return _under_header(rows or [], is_text, path)


def _tab_rows(text: str, quoted: list[list[str]] | None) -> list[list[str]]:
    """Many TSV files use no quoting, and a text's own quotation marks must not swallow rows."""
    plain = [line.split("\t") for line in text.removesuffix("\n").split("\n")]
    if quoted is None:
        return plain
    tabs_inside = any("\t" in cell and "\n" in cell for row in quoted for cell in row)
    return plain if tabs_inside and len({len(row) for row in plain if any(row)}) == 1 else quoted


def _filled(row: Sequence[str]) -> int:
    return sum(bool(cell.strip()) for cell in row)


def _header_row(rows: Sequence[Sequence[str]], is_text: IsTextColumn) -> int | None:
    """A title such as "Reviews" names a text column too, but is narrower, or stands alone above."""
    filled = [index for index, row in enumerate(rows[:_HEADER_WITHIN]) if _filled(row)]
    widths = {
        index: max(at for at, cell in enumerate(rows[index]) if cell.strip())
        for index in filled
        if any(map(is_text, rows[index]))
    }
    if len(filled) > 2 and all(at in widths and _filled(rows[at]) == 1 for at in filled[:2]):
        del widths[filled[0]]
    return max(widths, key=widths.__getitem__, default=None)


def _under_header(rows: list[list[str]], is_text: IsTextColumn, path: Path) -> Table:
    start = _header_row(rows, is_text)
    if start is None:  # The caller lists the likely header's names as candidates.
        widths = [_filled(row) for row in rows[:_HEADER_WITHIN]]
        usual = Counter(filter(None, widths)).most_common(1)
        if not usual:
            raise InterpError(f"{path} is empty. Give a file with a header and texts.")
        return Table(rows[widths.index(usual[0][0])], [])
    columns = rows[start]
    while not columns[-1].strip():
        columns = columns[:-1]
    body = []
    for number, row in enumerate(rows[start + 1 :], start + 2):
        if len(row) > len(rows[start]) and _filled(row[len(columns) :]):
            raise InterpError(
                f"Row {number} of {path} has {len(row)} cells, and the header {len(columns)}. "
                "Put quotation marks around texts that hold the separator."
            )
        row = row[: len(columns)] + [""] * (len(columns) - len(row))
        body.append([""] * len(columns) if row == columns else row)  # Joined files repeat it.
    return Table(columns, body)
