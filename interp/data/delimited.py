"""CSV and TSV files, and text files with a text on each line."""

import csv
import io
import re
from collections import Counter
from itertools import islice
from pathlib import Path

from interp.data.cells import is_number, without_errors
from interp.data.columns import NO_COLUMN, Columns, Table
from interp.data.headers import LOOKED_AT, named_header, under_header, width
from interp.errors import InterpError
from interp.files import kind_of, read_text

SEPARATORS = ",;\t|"
_FASTTEXT_LABEL = re.compile(r"(?:^|\s)__label__(\S+)")
_USUAL_LABEL = re.compile(
    r"[+-]?\d|pos(itive)?|neg(ative)?|neutral|spam|ham|true|false", re.IGNORECASE
)


def read_delimited(path: Path, encoding: str, columns: Columns) -> Table:
    text = read_text(path, encoding)
    csv.field_size_limit(max(csv.field_size_limit(), 2**31 - 1))
    usual = "\t" if kind_of(path) in (".tsv", ".tab") else ","
    separator = max(usual + SEPARATORS, key=lambda each: _fit(text, each, columns))
    rows = without_errors(_rows(text, separator, path))
    header = named_header(rows, columns)
    if header is not None and len(rows[header]) == 1:  # Then no separator separates anything.
        rows = [[separator.join(row)] for row in rows]
    return under_header(rows, columns, path)


def _fit(text: str, separator: str, columns: Columns) -> tuple[int, float]:
    """How many names the header has under this separator, and how many rows are equally wide."""
    rows = list(islice(csv.reader(io.StringIO(text), delimiter=separator), LOOKED_AT))
    if (header := named_header(rows, columns)) is not None and width(rows[header]) > 1:
        return width(rows[header]), 1.0
    widths = Counter(width(row) for row in rows if width(row))
    share = max((count for cells, count in widths.items() if cells > 1), default=0) / (
        widths.total() or 1
    )
    # Texts are full of commas, but seldom all have the same number of any other separator.
    return 0, share * (0.9 if separator == "," else 1) if share > 0.5 else 0.0


def _rows(text: str, separator: str, path: Path) -> list[list[str]]:
    """Many TSV files use no quoting, and a text's own quotation marks must not swallow rows."""
    lines = text.removesuffix("\n").split("\n")
    reader = csv.reader(io.StringIO(text), delimiter=separator, strict=True)
    rows, ends, doubt = [], [0], None
    try:
        for row in reader:
            rows.append(row)
            ends.append(reader.line_num)
    except csv.Error:
        doubt = ends[-1] + 1
    for row, start, end in zip(rows, ends, ends[1:], strict=False):
        if end - start > 1 and _look_like_rows(lines[start:end], row, separator):
            doubt = start + 1
            break
    if doubt is None:
        return rows
    if separator == "\t" and ("\t" in text or doubt == ends[-1] + 1):
        return [line.split("\t") for line in lines]
    raise InterpError(
        f"{path} has a stray quotation mark in line {doubt}, which would join several rows. Quote "
        "the whole text and double the marks inside it, or for a text a line, name the file .txt."
    )


def _look_like_rows(lines: list[str], row: list[str], separator: str) -> bool:
    """Whether the lines of one quoted row could each be a row of their own."""
    split = [line.split(separator) for line in lines if line.strip()]
    if separator == "\t":
        return all(len(cells) == len(row) for cells in split)
    ends = [at for at in (0, -1) if len(row) > 1 and "\n" not in row[at]]
    return bool(ends) and all(
        len(cells) >= len(row) and _is_label(cells[at]) for cells in split for at in ends
    )


def _is_label(cell: str) -> bool:
    return cell == cell.strip() and (is_number(cell) or bool(_USUAL_LABEL.fullmatch(cell)))


def read_lines(path: Path, encoding: str, columns: Columns) -> Table:
    """A text a line, perhaps with its label. Spreadsheets save tables as .txt too."""
    # Not splitlines(): a review may hold U+0085 or a form feed.
    lines = read_text(path, encoding).removesuffix("\n").split("\n")
    filled = [line.strip() for line in lines if line.strip()]
    if columns.text or _starts_with_header(filled, columns):
        return read_delimited(path, encoding, columns)
    if any(map(_FASTTEXT_LABEL.search, filled)):
        return Table(["text", "label"], [*map(_fasttext_row, lines)])
    if columns.label != NO_COLUMN and len(filled) > 1:
        if all("\t" in line for line in filled):
            return read_delimited(path, encoding, columns)
        for pattern in _labelled_lines():
            if (labels := _labels_by(pattern, filled)) and len(labels) <= max(3, len(filled) / 2):
                found = (pattern.fullmatch(line.strip()) for line in lines)
                rows = [[each["text"], each["label"]] if each else ["", ""] for each in found]
                return Table(["text", "label"], rows)
    return Table(["text"], [[line] for line in lines])


def _starts_with_header(lines: list[str], columns: Columns) -> bool:
    for line in lines[:5]:
        names = [name.strip('"') for name in re.split(f"[{SEPARATORS}]", line)]
        has_more = "\t" in line or any(map(columns.names_label, names))
        if has_more and any(map(columns.names_text, names)):
            return True
    return False


def _fasttext_row(line: str) -> list[object]:
    labels = _FASTTEXT_LABEL.findall(line)
    return [_FASTTEXT_LABEL.sub("", line).strip(), labels if len(labels) > 1 else "".join(labels)]


def _labelled_lines() -> list[re.Pattern[str]]:
    """Beside a space, only a digit or a usual name is a label; beside a separator, any word."""
    usual, word = f"(?P<label>{_USUAL_LABEL.pattern})", r"(?P<label>[\w+-]+)"
    forms = [
        rf"(?P<text>.+)[,;|]{word}",
        rf"{word}[,;|](?P<text>\S.*)",
        rf"{usual}[,;|:]?\s+(?P<text>.+)",
        rf"(?P<text>.*[^\s,;|])[,;|]?\s{{1,4}}{usual}",
    ]
    return [re.compile(form, re.IGNORECASE) for form in forms]


def _labels_by(pattern: re.Pattern[str], lines: list[str]) -> set[str]:
    """Empty unless every line has one."""
    labels = set()
    for line in lines:
        if not (match := pattern.fullmatch(line)):
            return set()
        labels.add(match["label"])
    return labels
