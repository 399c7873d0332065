"""Turns whatever a user gives as data into a `Corpus`."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from interp import defaults
from interp.data import builtin, downloads, tables
from interp.data.corpus import Corpus
from interp.data.tokenizers import TOKENIZERS
from interp.errors import InterpError, listing, require_choice
from interp.files import read_text

TEXT_COLUMNS = frozenset(
    "text texts review reviews review_text sentence sentences content document comment "
    "comment_text body message tweet phrase".split()
)
LABEL_COLUMNS = frozenset("label labels sentiment class target category polarity y".split())
NO_COLUMN = "none"


@dataclass(frozen=True)
class Data:
    """A source of texts, and how to read it.

    `labels` are the data's labels for the model's classes, in the classes' order.
    `shorter_than` keeps only texts of fewer words and punctuation marks than that.
    """

    source: Any
    text_column: str | None = None
    label_column: str | None = None
    labels: Sequence[str] | None = None
    encoding: str = defaults.ENCODING
    split: builtin.Split | None = None
    shorter_than: int | None = None

    def is_text_column(self, name: str) -> bool:
        return _key(name) in ({_key(self.text_column)} if self.text_column else TEXT_COLUMNS)


def as_data(source: Any) -> Data:
    return source if isinstance(source, Data) else Data(source)


def read_corpus(data: Data, usual_split: builtin.Split) -> Corpus:
    source, split = data.source, data.split or usual_split
    require_choice("split", split, ("train", "test"))
    if isinstance(source, Corpus):
        corpus = source
    elif isinstance(source, pd.DataFrame | Mapping):
        corpus = _from_table("DataFrame", tables.from_frame(pd.DataFrame(source)), data)
    elif isinstance(source, str) and source in ("toy", "imdb", "aclimdb"):
        corpus = _named(source, split)
    elif isinstance(source, str | PathLike):
        corpus = _from_path(Path(source), data, split)
    elif isinstance(source, Iterable):
        corpus = _from_items(source)
    else:
        raise InterpError("Data must be a name, a path, a DataFrame, or a list of texts or pairs.")
    if data.shorter_than is not None:
        lengths = (len(TOKENIZERS["words"](text)) for text in corpus.texts)
        corpus = corpus.select([row for row, n in enumerate(lengths) if n < data.shorter_than])
        corpus = replace(corpus, name=f"{corpus.name}, under {data.shorter_than} tokens")
    if not len(corpus):
        raise InterpError(f"{corpus.name} holds no texts. Check the data.")
    return corpus


def _named(name: str, split: builtin.Split) -> Corpus:
    if name == "aclimdb":
        return builtin.aclimdb(downloads.fetch(downloads.ACLIMDB), split)
    return builtin.toy() if name == "toy" else builtin.imdb(split)


def _from_path(path: Path, data: Data, split: builtin.Split) -> Corpus:
    if not path.exists():
        raise InterpError(f"{path} does not exist. Give toy, imdb, aclimdb, a file or a folder.")
    if builtin.is_aclimdb(path):
        return builtin.aclimdb(path, split)
    if path.is_dir():
        return _from_folder(path, data.encoding)
    match path.suffix.lower():
        case ".txt" | ".text" | "" if not data.text_column:
            return _from_lines(path, data)
        case ".csv" | ".tsv" | ".tab" | ".txt":
            table = tables.read_delimited(path, data.encoding, data.is_text_column)
        case ".jsonl" | ".ndjson" | ".json":
            table = tables.read_json(path, data.encoding)
        case ".parquet" | ".pq":
            table = tables.read_parquet(path)
        case ".xlsx":
            table = tables.read_xlsx(path, data.is_text_column)
        case _:
            raise InterpError(
                f"Cannot read {path}. Give .csv, .tsv, .jsonl, .parquet, .xlsx or .txt."
            )
    return _from_table(path.name, table, data)


def _from_lines(path: Path, data: Data) -> Corpus:
    # Not splitlines(): a review may hold U+0085 or a form feed.
    lines = read_text(path, data.encoding).removesuffix("\n").split("\n")
    texts = [line for line in lines if line.strip()]
    cells = re.split("[\t,;|]", texts[0]) if texts else []
    if any(map(data.is_text_column, cells)) and (
        "\t" in texts[0] or LABEL_COLUMNS & {*map(_key, cells)}
    ):
        # Spreadsheets save tables as .txt too.
        table = tables.read_delimited(path, data.encoding, data.is_text_column)
        return _from_table(path.name, table, data)
    if len(texts) > 1 and all("\t" in text.strip() for text in texts):
        raise InterpError(
            f"Every line of {path} holds a tab, so it may be a table. Add a header line that "
            "names its text and label columns."
        )
    return Corpus(path.name, texts, [None] * len(texts), blank_rows=len(lines) - len(texts))


def _from_folder(path: Path, encoding: str) -> Corpus:
    """A file a text, in a folder a class. Files beside the class folders are no texts."""

    def visible(folder: Path) -> list[Path]:
        entries = (entry for entry in folder.iterdir() if not entry.name.startswith((".", "__")))
        return sorted(entry for entry in entries if entry.name not in ("Thumbs.db", "desktop.ini"))

    folders = [entry for entry in visible(path) if entry.is_dir() and entry.name != "unsup"]
    files = [file for folder in folders or [path] for file in visible(folder)]
    if odd := [file for file in files if file.is_dir() or file.suffix.lower() not in ("", ".txt")]:
        raise InterpError(
            f"{odd[0]} is not a .txt file. Give a folder with a folder of texts for each class."
        )
    labels = [file.parent.name if folders else None for file in files]
    return Corpus(path.resolve().name, [read_text(file, encoding) for file in files], labels)


def _from_items(items: Iterable[Any]) -> Corpus:
    pairs = [item if isinstance(item, tuple | list) else (item, None) for item in items]
    if any(len(pair) != 2 or isinstance(pair[0], Mapping) for pair in pairs):
        raise InterpError("Each item of the data must be a text or a (text, label) pair.")
    labels = [tables.cell_text(label).strip() or None for _, label in pairs]
    return Corpus("list", [tables.cell_text(text) for text, _ in pairs], labels)


def _key(name: str) -> str:
    return re.sub(r"[\s_-]+", "_", name.strip().casefold())


def _from_table(name: str, table: tables.Table, data: Data) -> Corpus:
    if not table.columns:
        return Corpus(name, [], [])
    text = _column(name, table, "text", data.text_column, TEXT_COLUMNS)
    label = None
    if data.label_column != NO_COLUMN:
        label = _column(name, table, "label", data.label_column, LABEL_COLUMNS)
    assert text is not None
    rows = [row for row in table.rows if any(cell.strip() for cell in row)]
    labels = [None if label is None else row[label].strip() or None for row in rows]
    return Corpus(name, [row[text] for row in rows], labels, blank_rows=len(table.rows) - len(rows))


def _column(
    name: str, table: tables.Table, role: str, chosen: str | None, usual: frozenset[str]
) -> int | None:
    wanted = {_key(chosen)} if chosen else usual
    found = [index for index, column in enumerate(table.columns) if _key(column) in wanted]
    found = [index for index in found if table.columns[index] == chosen] or found
    if len(found) > 1:
        candidates = listing(table.columns[index] for index in found)
        raise InterpError(
            f"In {name}, {candidates} could each be the {role}. Pass `{role}_column=`."
        )
    if not found and (chosen or role == "text"):
        raise InterpError(
            f"{name} has no column {repr(chosen) if chosen else 'with a usual name for texts'}; "
            f"its header has {listing(table.columns)}. Name one with `{role}_column=`."
        )
    return found[0] if found else None
