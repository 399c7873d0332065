"""A page's tables as CSV and LaTeX. They are read off the page, so that none is left out."""

import re
import textwrap
from dataclasses import dataclass, field
from html.parser import HTMLParser

import pandas as pd

from interp.report.text import as_csv, one_line

_SMALL_PRINT = re.compile(r"(?:(?P<low>\S+) to (?P<high>[^\s,]+))?(?:, )?(?:n = (?P<n>[\d,]+))?")
LONG_LABEL, TITLE_WIDTH = 30, 14  # Characters. Longer ones are wrapped.
_STACKED = r"\begin{tabular}[%s]{@{}r@{}}%s\end{tabular}"
# With the star it spans both columns of a paper that has two.
_FLOAT = r"""\begin{table*}[tbp]
\centering\small\setlength{\tabcolsep}{4pt}
\caption{%s}
\label{tab:attention-%s}
\medskip
%s
\end{table*}
"""
_LATEX = {character: "\\" + character for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\textasciigrave{}",
    "−": "$-$",
    "×": r"$\times$",
    "±": r"$\pm$",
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


@dataclass
class Table:
    """With a `caption` it stands alone, as a float. A `note` goes under its last row."""

    name: str
    rows: list[list[Cell]] = field(default_factory=list)
    caption: Cell = field(default_factory=lambda: Cell(True))
    note: Cell = field(default_factory=lambda: Cell(True))


class _Reader(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.tables: dict[str, Table] = {}
        self._section, self._count = "table", 0
        self._table = Table("")
        self._cell: Cell | None = None
        self._is_small = False
        self._disclosure = Cell(True)

    def handle_starttag(self, tag: str, attributes: list[tuple[str, str | None]]) -> None:
        if tag == "section" and (name := dict(attributes).get("id")):
            self._section, self._count = re.sub(r"\W", "-", name), 0
        elif ("class", "repaired") in attributes:
            self._cell = self._disclosure
        elif tag == "table":
            self._count += 1
            name = self._section if self._count == 1 else f"{self._section}-{self._count}"
            self._table = self.tables[name] = Table(name)
        elif tag == "caption":
            self._cell = (
                self._table.note if ("class", "note") in attributes else self._table.caption
            )
        elif tag == "tr":
            self._table.rows.append([])
        elif tag in ("th", "td"):
            self._cell = Cell(tag == "th")
            self._table.rows[-1].append(self._cell)
        self._is_small |= tag == "small"

    def handle_endtag(self, tag: str) -> None:
        self._is_small &= tag != "small"
        if tag == "table" and not self._table.caption.text:  # A caption says it itself.
            self._table.note.text += f" {self._disclosure.text}"
        if tag in ("th", "td", "caption", "p"):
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
    for heading, *cells in zip(*table.rows, strict=False):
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
    escaped = "".join(_LATEX.get(character, character) for character in one_line(text))
    return re.sub("-(?=-)", "-{}", escaped)  # Two hyphens would become a dash.


def _latex_cell(cell: Cell, is_title: bool) -> str:
    """Small print and long titles take more lines, so that the table fits a page."""
    if is_title:
        lines = [*map(latex_text, textwrap.wrap(cell.value(), TITLE_WIDTH, break_long_words=False))]
    else:
        details = re.split(", (?=n = )", cell.note.strip()) if cell.details() else []
        lines = [latex_text(cell.value()), *(rf"\scriptsize {latex_text(x)}" for x in details)]
    # The braces keep a [ or a * from being read as part of the line break before it.
    stacked = r"\\".join(f"{{{line}}}" for line in lines)
    return _STACKED % ("b" if is_title else "t", stacked) if len(lines) > 1 else stacked


def latex_of(table: Table) -> str:
    """It needs no package."""
    width, caption, note = max(map(len, table.rows)), table.caption.value(), table.note.value()
    heading, *rows = (
        " & ".join(_latex_cell(cell, number == 0) for cell in row) + r" \\"
        for number, row in enumerate(table.rows)
    )
    is_wordy = max(len(row[0].value()) for row in table.rows) > LONG_LABEL
    columns = (r"p{0.25\linewidth}" if is_wordy else "l") + "r" * (width - 1)
    lines = [rf"\begin{{tabular}}{{{columns}}}", r"\hline", heading, r"\hline", *rows, r"\hline"]
    if note:
        lines.append(rf"\multicolumn{{{width}}}{{p{{0.7\linewidth}}}}{{\small {latex_text(note)}}}")
    tabular = "\n".join([*lines, r"\end{tabular}"])
    return _FLOAT % (latex_text(caption), table.name, tabular) if caption else tabular + "\n"
