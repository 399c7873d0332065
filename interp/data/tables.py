"""Files as tables: JSON, Parquet and xlsx. `delimited.py` has CSV and TSV."""

import json
import zipfile
from pathlib import Path
from typing import Any

import pandas as pd

from interp import limits
from interp.data.cells import is_list, without_errors
from interp.data.columns import Columns, Table, is_prose
from interp.data.headers import named_header, under_header
from interp.errors import InterpError, blaming, listing
from interp.files import read_text

_JSON_REMEDY = "Give one JSON object a line."


def from_frame(frame: pd.DataFrame) -> Table:
    return Table([str(name) for name in frame.columns], frame.astype(object).to_numpy().tolist())


def from_records(records: list[Any]) -> Table:
    """Of mappings; anything else is a text."""
    records = [each if isinstance(each, dict) else {"text": each} for each in records]
    names = list(dict.fromkeys(key for record in records for key in record))
    return Table([*map(str, names)], [[record.get(key) for key in names] for record in records])


def read_parquet(path: Path) -> Table:
    with blaming(f"{path} is not a readable Parquet file", "Save it again."):
        return from_frame(pd.read_parquet(path))


def read_json(path: Path, encoding: str, columns: Columns) -> Table:
    """JSON Lines, one list, or one object in any of the forms that pandas writes."""
    text = read_text(path, encoding)
    try:
        content = json.loads(text)
    except ValueError, RecursionError:
        content = []
        for number, line in enumerate(text.rstrip().split("\n"), 1):
            with blaming(f"Line {number} of {path} is not valid JSON", _JSON_REMEDY):
                content.append(json.loads(line) if line.strip() else {})
    if isinstance(content, list):
        return from_items(content, columns)
    is_one_line = ".jsonl" in path.name.lower() or ".ndjson" in path.name.lower()
    if not isinstance(content, dict) or is_one_line:
        return from_records([content])
    with blaming(f"{path} is not a table", _JSON_REMEDY):
        return _from_object(content, columns)


def _from_object(content: dict[str, Any], columns: Columns) -> Table:
    values = list(content.values())
    if content.keys() >= {"columns", "data"}:
        return from_frame(pd.DataFrame(content["data"], columns=content["columns"], dtype=object))
    if any(map(columns.names_text, content)):
        by_column = all(isinstance(value, list | dict) for value in values)
        return (
            from_frame(pd.DataFrame(content, dtype=object))
            if by_column
            else from_records([content])
        )
    lists = [value for value in values if isinstance(value, list)]
    if len(lists) == 1:
        return from_records(lists[0])
    return from_records(values if all(isinstance(value, dict) for value in values) else [content])


def from_items(items: list[Any], columns: Columns) -> Table:
    """Texts, lists of tokens, mappings, (text, label) pairs, or rows whose columns are named."""
    listed = [item for item in items if is_list(item)]
    widths = {len(item) for item in listed}
    if widths == {2}:
        pairs = [[item, None] if isinstance(item, str) else list(item) for item in items]
        texts, labels = zip(*pairs, strict=True)
        if not columns.text and is_prose(labels) and not is_prose(texts) and len(pairs) > 2:
            raise InterpError(
                "The pairs seem to be (label, text). Swap them, or pass `text_column=2` and "
                "`label_column=1`."
            )
        return Table(["text", "label"], pairs)
    if len(widths) == 1 and len(listed) == len(items) and str(*columns.text[:1]).isdecimal():
        names = [str(at + 1) for at in range(len(listed[0]))]
        return Table(names, [list(item) for item in items], has_header=False)
    is_table = len(widths) == 1 < len(listed) and any(map(is_prose, zip(*listed, strict=True)))
    if is_table or any(isinstance(item, tuple) and len(item) > 2 for item in listed):
        raise InterpError(
            "Each item of the data must be a text or a (text, label) pair. For wider rows, pass "
            "`text_column=` with a number counted from 1."
        )
    return from_records(items)


def read_sheets(path: Path) -> dict[str, list[list[str]]]:
    with blaming(f"{path} is not a readable xlsx file", "Save it again, as xlsx or CSV."):
        with zipfile.ZipFile(path) as archive:
            unpacked = sum(member.file_size for member in archive.infolist())
        limits.require_range(f"The unpacked size of {path}", unpacked, 0, limits.UNPACKED_BYTES)
        frames = pd.read_excel(
            path, sheet_name=None, header=None, dtype=str, na_filter=False, engine="openpyxl"
        )
    return {
        name: without_errors(frame.fillna("").to_numpy().tolist())
        for name, frame in frames.items()
        if len(frame)
    }


def read_xlsx(path: Path, columns: Columns) -> Table:
    """The one sheet that has a text column."""
    sheets = read_sheets(path)
    headed = {
        name: rows for name, rows in sheets.items() if named_header(rows, columns) is not None
    }
    if len(chosen := headed or sheets) > 1:
        raise InterpError(f"The sheets {listing(chosen)} of {path} could all hold texts. Keep one.")
    return under_header(next(iter(chosen.values()), []), columns, path)
