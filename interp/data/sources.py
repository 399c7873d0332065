"""Turns whatever a user gives as data into a `Corpus`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

from interp import defaults
from interp.data import builtin, containers, delimited, downloads, tables
from interp.data.cells import as_text, is_list
from interp.data.columns import NO_COLUMN, Column, Columns
from interp.data.corpus import Corpus
from interp.data.signals.windows import Windows
from interp.data.tokenizers import Tokenizer
from interp.errors import InterpError, require_choice
from interp.files import kind_of, read_text

BUILT_IN, EVENTS = ("toy", "imdb", "aclimdb"), "events"
_COLUMNS = ("text_column", "label_column")


@dataclass(frozen=True)
class Data:
    """A source of texts or of windows, and how to read it.

    A column is a name, or a position counted from 1; several text columns are joined.
    `labels` are the data's labels for the model's classes, in the classes' order.
    `shorter_than` keeps only texts of fewer words and punctuation marks than that.
    """

    source: Any
    text_column: Column | Sequence[Column] | None = None
    label_column: Column | None = None
    labels: Sequence[object] | None = None
    encoding: str = defaults.ENCODING
    split: builtin.Split | None = None
    shorter_than: int | None = None

    @property
    def columns(self) -> Columns:
        text = () if self.text_column is None else self.text_column
        return Columns((text,) if isinstance(text, str | int) else tuple(text), self.label_column)

    @property
    def path(self) -> Path | None:
        if not isinstance(self.source, str | PathLike):
            return self.source.path if isinstance(self.source, Windows) else None
        return None if self.source in (*BUILT_IN, EVENTS) else Path(self.source)

    @property
    def has_splits(self) -> bool:
        if self.path:
            return builtin.is_aclimdb(self.path)
        return isinstance(self.source, str) and self.source != "toy"

    def allow_only(self, what: object, *options: str) -> None:
        """An option that cannot apply is more likely a mistake than one to pass over."""
        for option in {*_COLUMNS, "encoding", "split"} - {*options}:
            if getattr(self, option) not in (getattr(Data, option), NO_COLUMN):
                raise InterpError(f"`{option}=` does not apply to {what}. Leave it out.")


def as_data(source: Any) -> Data:
    if isinstance(source, Windows):
        return Data(source, labels=source.labels)
    return source if isinstance(source, Data) else Data(source)


def read_corpus(data: Data, usual_split: builtin.Split) -> Corpus:
    source, split = data.source, data.split or usual_split
    require_choice("split", split, ("train", "test"))
    is_events = isinstance(source, str) and source == EVENTS
    is_array_file = data.path and data.path.suffix.lower() in (".npy", ".npz")
    if is_events or is_array_file or isinstance(source, Windows):
        raise InterpError("This model reads texts, and the data holds signals.")
    if isinstance(source, Corpus):
        corpus = source
    elif data.path:
        corpus = _from_path(data.path, data, split)
    elif isinstance(source, str):
        data.allow_only(source, *([] if source == "toy" else ["split"]))
        corpus = _named(source, split)
    else:
        corpus = _from_memory(data)
    if data.label_column == NO_COLUMN:
        corpus = replace(corpus, labels=[None] * len(corpus))
    if data.shorter_than is not None:
        lengths = map(len, map(Tokenizer("words"), corpus.texts))
        corpus = corpus.select([row for row, n in enumerate(lengths) if n < data.shorter_than])
        corpus = replace(corpus, name=f"{corpus.name}, under {data.shorter_than} tokens")
    if not len(corpus):
        raise InterpError(f"{corpus.name} holds no texts. Check the data.")
    return corpus


def read_texts(texts: Any) -> Corpus:
    """A string is a text here, and never a file's name."""
    if isinstance(texts, str):
        texts = [texts]
    elif isinstance(texts, Mapping) and isinstance(texts.get("text"), str):
        texts = [dict(texts)]
    elif not isinstance(texts, Data):
        texts = containers.unpack(texts)
    if not isinstance(texts, list) or any(isinstance(each, dict) for each in texts):
        return read_corpus(as_data(texts), "test")
    try:
        texts = [as_text(each) if is_list(each) else each for each in texts]
    except InterpError as reason:
        raise InterpError(f"Cannot read a text: {reason}. Give texts, or their tokens.") from None
    return Corpus("texts", texts, [None] * len(texts))


def _named(name: str, split: builtin.Split) -> Corpus:
    if name == "aclimdb":
        return builtin.aclimdb(downloads.fetch(downloads.ACLIMDB), split)
    return builtin.toy() if name == "toy" else builtin.imdb(split)


def _from_memory(data: Data) -> Corpus:
    rows = containers.unpack(data.source)
    if isinstance(rows, list):
        data.allow_only("a list", *_COLUMNS)
        return _from_items(rows, data.columns)
    data.allow_only("a table in memory", *_COLUMNS)
    corpus = data.columns.corpus("DataFrame", tables.from_frame(rows))
    return replace(corpus, classes=containers.class_names(data.source, corpus.label_column))


def _from_items(items: list[Any], columns: Columns) -> Corpus:
    """An empty item keeps its place, so that a text's number is its index in the list."""
    table = tables.from_items(items, columns)
    numbered = table._replace(names=[*table.names, ""], rows=[[*row, 0] for row in table.rows])
    corpus = columns.corpus("list", numbered if items else table)
    return (
        corpus if any(isinstance(item, dict) for item in items) else replace(corpus, taken_from="")
    )


def _from_path(path: Path, data: Data, split: builtin.Split) -> Corpus:
    if not path.exists():
        raise InterpError(f"{path} does not exist. Give toy, imdb, aclimdb, a file or a folder.")
    if builtin.is_aclimdb(path):
        data.allow_only(path, "split")
        return builtin.aclimdb(path, split)
    if path.is_dir():
        data.allow_only(path, "encoding")
        return _from_folder(path, data.encoding)
    kind, columns = kind_of(path), data.columns
    is_binary = kind in (".parquet", ".pq", ".xlsx")
    data.allow_only(path, *_COLUMNS, *([] if is_binary else ["encoding"]))
    match kind:
        case ".txt" | ".text" | "":
            table = delimited.read_lines(path, data.encoding, columns)
        case ".csv" | ".tsv" | ".tab":
            table = delimited.read_delimited(path, data.encoding, columns)
        case ".jsonl" | ".ndjson" | ".json":
            table = tables.read_json(path, data.encoding, columns)
        case ".parquet" | ".pq":
            table = tables.read_parquet(path)
        case ".xlsx":
            table = tables.read_xlsx(path, columns)
        case _:
            raise InterpError(
                f"Cannot read {path}. Give .csv, .tsv, .jsonl, .parquet, .xlsx or .txt."
            )
    return columns.corpus(path.name, table)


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
