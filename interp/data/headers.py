"""Finds the header, if there is one, among the rows of a spreadsheet or a CSV file."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from interp.data.cells import is_number
from interp.data.columns import Columns, Table, is_prose
from interp.errors import InterpError

Grid = Sequence[Sequence[str]]

HEADER_WITHIN = 30  # Rows; a title may stand above the header.
LOOKED_AT = 200


def width(row: Sequence[str]) -> int:
    """Up to its last filled cell."""
    return max((at + 1 for at, cell in enumerate(row) if cell.strip()), default=0)


def _below(rows: Grid, index: int) -> Grid:
    return [row for row in rows[index + 1 : index + LOOKED_AT] if width(row) and row != rows[index]]


def _column(rows: Grid, at: int) -> list[str]:
    return [row[at].strip() for row in rows if at < len(row) and row[at].strip()]


def _heads_numbers(row: Sequence[str], body: Grid) -> bool | None:
    """Whether a word, or else a number, stands over a column of numbers, if there is one."""
    tops = [
        cell
        for at, cell in enumerate(row)
        if cell.strip() and (column := _column(body, at)) and all(map(is_number, column))
    ]
    return not all(map(is_number, tops)) if tops else None


def _is_like(row: Sequence[str], others: Grid, columns: Columns) -> bool:
    """Whether it has numbers where the other rows have, or repeats one of their labels."""
    rest = [(at, cell.strip()) for at, cell in enumerate(row) if not columns.names_text(cell)]
    return _heads_numbers(row, others) is False or any(
        cell in _column(others, at) for at, cell in rest
    )


def named_header(rows: Grid, columns: Columns) -> int | None:
    """The row that names a text column. A title, such as "Reviews, March", can name one too."""
    filled = [index for index, row in enumerate(rows[:HEADER_WITHIN]) if width(row)]
    named = [index for index in filled if any(map(columns.names_text, rows[index]))]
    if both := [index for index in named if any(map(columns.names_label, rows[index]))]:
        return both[0]
    for index in named:
        body = _below(rows, index)
        if _is_like(rows[index], body or rows[:index], columns):
            continue  # A text that happens to be such a word.
        later = [other for other in named if other > index]
        is_title = bool(body) and (
            _heads_numbers(body[0], body[1:])
            or (len(body) > 1 and any(map(columns.names_text, body[0])))
            or any(width(rows[other]) > width(rows[index]) for other in later[:1])
            or (width(rows[index]) == 1 and _has_labels(body))
        )
        if not is_title:
            return index
    return None


def _has_labels(body: Grid) -> bool:
    """Whether the rows are of one width, and start or end with a single word."""
    widths = {width(row) for row in body}
    return (
        len(body) > 1
        and len(widths) == 1 < min(widths)
        and any(all(len(row[at].split(" ")) == 1 for row in body) for at in (0, min(widths) - 1))
    )


def _unnamed_start(rows: Grid, path: Path) -> tuple[int, bool]:
    """The first row of the table, and whether it is a header."""
    widths = [width(row) for row in rows[:LOOKED_AT]]
    if not any(widths):
        raise InterpError(f"{path} is empty. Give a file with texts.")
    usual = Counter(filter(None, widths)).most_common(1)[0][0]
    start = next(index for index, each in enumerate(widths) if each >= min(usual, 2))
    first, body = [cell.strip() for cell in rows[start]], _below(rows, start)
    if len(body) > 1 and _heads_numbers(body[0], body[1:]):
        return start + 1 + list(rows[start + 1 :]).index(body[0]), True  # Under a title as wide.
    if [cell for cell in first if cell] == [str(at) for at in range(sum(map(bool, first)))]:
        return start, True  # What pandas writes over columns that have no names.
    if (heads := _heads_numbers(first, body)) is not None:
        return start, heads
    below = [_column(body, at) for at in range(len(first))]
    repeats = [
        cell in column for cell, column in zip(first, below, strict=True) if not is_prose(column)
    ]
    return start, all(len(cell.split()) < 3 for cell in first) and not any(repeats)


def under_header(rows: list[list[str]], columns: Columns, path: Path) -> Table:
    start, has_header = named_header(rows, columns), True
    if start is None:
        start, has_header = _unnamed_start(rows, path)
    header, body = rows[start], []
    count = width(header)
    if not has_header:
        count = Counter(map(width, filter(width, rows[start:]))).most_common(1)[0][0]
    # Under an empty name, a cell is a note beside the table, unless it may be the end of a text.
    room = count if not has_header or columns.names_text(header[count - 1]) else len(header)
    for number, row in enumerate(rows[start + has_header :], start + has_header + 1):
        if width(row) > room and path.suffix.lower() != ".xlsx":
            raise InterpError(
                f"Row {number} of {path} has {width(row)} cells, and the table {count} columns. "
                "Put quotation marks around texts that hold the separator."
            )
        is_header_again = has_header and row == header  # Joined files repeat it.
        body.append([""] * count if is_header_again else (row + [""] * count)[:count])
    if has_header and not all(name.strip().isdecimal() for name in header[:count] if name.strip()):
        return Table(header[:count], body)
    return Table([str(at + 1) for at in range(count)], body, has_header=False)
