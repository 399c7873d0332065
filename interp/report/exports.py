"""A page's tables as CSV and LaTeX. They are read off the page, so that none is left out."""

import re
from dataclasses import dataclass
from html.parser import HTMLParser

import pandas as pd

from interp.report.text import as_csv, one_line

_SMALL_PRINT = re.compile(r"(?:(?P<low>\S+) to (?P<high>[^\s,]+))?(?:, )?(?:n = (?P<n>[\d,]+))?")
_LATEX = {character: "\\" + character for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\textasciigrave{}",
    "-": "-{}",
    "−": "$-$",
    "×": r"$\times$",
    "τ": r"$\tau$",
}


@dataclass
class Cell:
    """`note` is its small print: an interval and a count or, in a heading, an explanation."""

    is_heading: bool
    text: str = ""
    note: str = ""

    def details(self) -> dict[str, str]:
        """Those of `low`, `high` and `n` that it has."""
        found = not self.is_heading and _SMALL_PRINT.fullmatch(self.note.strip())
        return {key: value for key, value in found.groupdict().items() if value} if found else {}

    def value(self) -> str:
        return " ".join((self.text.strip() or self.note).split())


Table = list[list[Cell]]


class _Reader(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.tables: dict[str, Table] = {}
        self._section, self._count = "table", 0
        self._rows: Table = []
        self._cell: Cell | None = None
        self._is_small = False

    def handle_starttag(self, tag: str, attributes: list[tuple[str, str | None]]) -> None:
        if tag == "section" and (name := dict(attributes).get("id")):
            self._section, self._count = re.sub(r"\W", "-", name), 0
        elif tag == "table":
            self._rows, self._count = [], self._count + 1
            name = self._section if self._count == 1 else f"{self._section}-{self._count}"
            self.tables[name] = self._rows
        elif tag == "tr":
            self._rows.append([])
        elif tag in ("th", "td"):
            self._cell = Cell(tag == "th")
            self._rows[-1].append(self._cell)
        self._is_small |= tag == "small"

    def handle_endtag(self, tag: str) -> None:
        self._is_small &= tag != "small"
        if tag in ("th", "td"):
            self._cell = None

    def handle_data(self, data: str) -> None:
        if self._cell and self._is_small:
            self._cell.note += data
        elif self._cell:
            self._cell.text += data


def tables_of(page: str) -> dict[str, Table]:
    """By the names of their sections."""
    reader = _Reader()
    reader.feed(page)
    return reader.tables


def _plain_number(text: str) -> str:
    is_number = re.fullmatch(r"−?\d[\d,]*\.?\d*%?", text)
    return text.replace("−", "-").replace(",", "") if is_number else text


def csv_of(table: Table) -> str:
    """The ends of an interval, and a count, get columns of their own."""
    names, columns = [], []
    for heading, *cells in zip(*table, strict=False):
        names.append(heading.value())
        columns.append(
            [each.value() if each.is_heading else _plain_number(each.value()) for each in cells]
        )
        for key in _SMALL_PRINT.groupindex:
            if any(values := [cell.details().get(key, "") for cell in cells]):
                names.append(f"{heading.value()}, {key}")
                columns.append(list(map(_plain_number, values)))
    return as_csv(pd.DataFrame(list(zip(*columns, strict=True)), columns=names, dtype=object))


def latex_text(text: str) -> str:
    return "".join(_LATEX.get(character, character) for character in one_line(text))


def latex_of(table: Table) -> str:
    """A tabular that needs no package."""

    def line(row: list[Cell]) -> str:
        cells = [
            f"{each.value()} ({each.note.strip()})" if each.details() else each.value()
            for each in row
        ]
        # The braces keep a [ or a * from being read as part of the line break before it.
        return " & ".join("{" + latex_text(cell) + "}" for cell in cells) + r" \\"

    heading, *rows = map(line, table)
    begin = r"\begin{tabular}{l" + "r" * (max(map(len, table)) - 1) + "}"
    return "\n".join([begin, r"\hline", heading, r"\hline", *rows, r"\hline", r"\end{tabular}", ""])
