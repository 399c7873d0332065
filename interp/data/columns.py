"""Which columns of a table hold the texts and the labels."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import pandas as pd

from interp.data import cells
from interp.data.corpus import Corpus
from interp.data.tokenizers import Tokens
from interp.errors import InterpError, listing

Column = str | int
"""A name, or a position counted from 1."""


TEXT_NAMES = frozenset(
    "text texts review reviews review_text sentence sentences content document comment "
    "comment_text body message tweet phrase".split()
)
LABEL_NAMES = frozenset("label labels sentiment class target category polarity y".split())
NO_COLUMN = "none"


class Table(NamedTuple):
    """Every row has a cell for each column. Without a header, the names are 1, 2 and so on."""

    names: list[str]
    rows: list[list[Any]]
    has_header: bool = True


def plain(name: object) -> str:
    return re.sub(r"[\s_-]+", "_", str(name).strip().casefold())


def is_prose(column: Sequence[Any]) -> bool:
    """Whether most of its cells have several words, or are long."""
    filled = [cell for cell in column if isinstance(cell, str) and cell.strip()]
    wordy = sum(len(cell.split()) > 1 or (len(cell) > 4 and not cell.isascii()) for cell in filled)
    return wordy > len(filled) / 2 and len(set(filled)) > min(len(filled), 40) / 2


@dataclass(frozen=True)
class Columns:
    """What the user said of them. Several text columns are joined, with a space between."""

    text: tuple[Column, ...] = ()
    label: Column | None = None

    def names_text(self, name: str) -> bool:
        named = {plain(part) for each in self.text for part in (each, *str(each).split(","))}
        return plain(name) in ({each for each in named if not each.isdecimal()} or TEXT_NAMES)

    def names_label(self, name: str) -> bool:
        return plain(name) in LABEL_NAMES | {plain(self.label)} - {NO_COLUMN}

    def corpus(self, name: str, table: Table) -> Corpus:
        rows = [row for row in table.rows if not all(map(cells.is_empty, row))]
        if not table.names:
            return Corpus(name, [], [])
        by_column = [[row[at] for row in rows] for at in range(len(table.names))]
        texts = self._text_columns(name, table, by_column)
        label = self._label_column(name, table, by_column, texts)

        def read[Value](at: int, convert: Callable[[Any], Value]) -> list[Value]:
            values = []
            for number, cell in enumerate(cells.with_lists(by_column[at]), 1):
                try:
                    values.append(convert(cell))
                except InterpError as reason:
                    raise InterpError(
                        f"Cannot read {table.names[at]!r} in row {number} of {name}: {reason}. "
                        "Give strings, or lists of them."
                    ) from None
            return values

        def said(chosen: Sequence[int]) -> str:
            return " and ".join(
                f"{table.names[at]!r}" if table.has_header else f"{at + 1}" for at in chosen
            )

        others = {
            table.names[at].strip(): cells.typed(column)
            for at, column in enumerate(by_column)
            if at not in (*texts, label) and table.names[at].strip()
        }
        labelled = "" if label is None else f", labels from column {said([label])}"
        return Corpus(
            name,
            [*map(_joined, zip(*(read(at, cells.as_text) for at in texts), strict=True))],
            [None] * len(rows) if label is None else read(label, cells.as_label),
            blank_rows=len(table.rows) - len(rows),
            columns=pd.DataFrame(others),
            taken_from=f"column {said(texts)}{labelled}",
            label_column="" if label is None else table.names[label],
        )

    def _text_columns(self, name: str, table: Table, by_column: list[list[Any]]) -> list[int]:
        if self.text:
            parts: list[Column] = []
            for each in self.text:
                is_list = isinstance(each, str) and each not in table.names
                parts += str(each).split(",") if is_list else [each]
            return [_chosen(name, table, "text", part) for part in parts]
        if table.has_header:
            found = [at for at, each in enumerate(table.names) if plain(each) in TEXT_NAMES]
        else:
            found = [at for at, column in enumerate(by_column) if is_prose(column)]
        if not found:
            lack = "with a usual name for" if table.has_header else "that plainly holds"
            raise InterpError(
                f"{name} has no column {lack} texts; it has "
                f"{_shown(table, range(len(table.names)))}. Name one with `text_column=`."
            )
        return [_only(name, table, "text", found)]

    def _label_column(
        self, name: str, table: Table, by_column: list[list[Any]], texts: list[int]
    ) -> int | None:
        if self.label is not None:
            return None if self.label == NO_COLUMN else _chosen(name, table, "label", self.label)
        free = [at for at in range(len(table.names)) if at not in texts]
        if table.has_header:
            found = [at for at in free if plain(table.names[at]) in LABEL_NAMES]
        else:
            found = [at for at in free if _could_be_labels(by_column[at])]
        return _only(name, table, "label", found) if found else None


def _joined(parts: Sequence[str]) -> str:
    if all(isinstance(part, Tokens) for part in parts):
        return Tokens.of(token for part in parts for token in getattr(part, "tokens", ()))
    return " ".join(filter(None, parts))


def _could_be_labels(column: Sequence[Any]) -> bool:
    """In more than a few rows, labels repeat and ids do not."""
    distinct = set(column) - {""}
    return (
        bool(distinct) and not is_prose(column) and (len(column) < 6 or len(distinct) < len(column))
    )


def _shown(table: Table, columns: Sequence[int]) -> str:
    if table.has_header:
        return listing(table.names[at] for at in columns)
    return ", ".join(
        f"column {at + 1} ({listing([str(table.rows[0][at])[:24]])})" for at in columns[:12]
    )


def _only(name: str, table: Table, role: str, found: list[int]) -> int:
    if len(found) > 1:
        joining = "; several, between commas, are joined" if role == "text" else ""
        raise InterpError(
            f"In {name}, {_shown(table, found)} could each be the {role}. "
            f"Pass `{role}_column=` with a name or a number{joining}."
        )
    return found[0]


def _chosen(name: str, table: Table, role: str, chosen: Column) -> int:
    """A string is first a name, and then a position."""
    if isinstance(chosen, str):
        found = [at for at, each in enumerate(table.names) if each == chosen]
        found = found or [at for at, each in enumerate(table.names) if plain(each) == plain(chosen)]
        if found:
            return _only(name, table, role, found)
    if str(chosen).strip().isdecimal() and 1 <= int(chosen) <= len(table.names):
        return int(chosen) - 1
    raise InterpError(
        f"{name} has no column {chosen!r}; it has {_shown(table, range(len(table.names)))}. "
        f"Pass `{role}_column=` with a name, or a number counted from 1."
    )
