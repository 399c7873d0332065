"""Texts with optional labels."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

Label = str | tuple[str, ...] | None
"""As spelled in the source: one label, a list of them, or nothing."""


def text_hash(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()


def short_hashes(texts: Iterable[str]) -> NDArray[np.uint64]:
    """Enough to know a text again, and too little to read it."""
    return np.array([int(text_hash(text)[-12:], 16) for text in texts], np.uint64)


@dataclass(frozen=True)
class Corpus:
    """`classes` is set when the source fixes the classes' names and order; labels are then indices.

    Where the inputs are no texts, `texts` names each, and `items` has what the domain reads.
    `columns` are the source's other columns, and `taken_from` says where texts and labels stood.
    """

    name: str
    texts: Sequence[str]
    labels: Sequence[Label]
    classes: tuple[str, ...] | None = None
    blank_rows: int = 0
    columns: pd.DataFrame = field(default_factory=pd.DataFrame)
    taken_from: str = ""
    label_column: str = ""
    outputs: tuple[str, ...] = ()  # Names for the values of a label, where the source implies any.
    items: Sequence[Any] = ()
    clusters: NDArray | None = None  # Rows that depend on each other have the same number.
    naive: Sequence[Label] = ()  # A forecast of each row's labels that takes no model.
    rescaled: Corpus | None = None  # The same with scaled labels, which a model may predict.

    def __len__(self) -> int:
        return len(self.texts)

    def fair_order(self, limit: int | None = None) -> list[int]:
        """A fixed shuffle, so that any prefix is a fair sample of a file sorted by label."""
        hashes = [text_hash(text) for text in self.texts]
        return sorted(range(len(self)), key=hashes.__getitem__)[:limit]

    def with_clusters_whole(self, rows: Sequence[int]) -> list[int]:
        """The rows, each beside those that it depends on, so that a cut parts few of them."""
        if self.clusters is None:
            return list(rows)
        order = np.argsort(pd.factorize(self.clusters[list(rows)])[0], kind="stable")
        return [rows[at] for at in order]

    def hashes(self, rows: Iterable[int]) -> NDArray[np.uint64]:
        """By which these rows are known again in other data."""
        return short_hashes(self.texts[row] for row in rows)

    def size(self, row: int) -> int:
        """A rough measure of the memory that a row's results take."""
        return len(self.texts[row])

    def cells(self, row: int, names: Iterable[str]) -> dict[str, Any]:
        return {name: self.columns[name].iloc[row] for name in names if name in self.columns}

    def columns_of(self, rows: Sequence[int]) -> pd.DataFrame:
        return self.columns.iloc[list(rows)] if len(self.columns) else self.columns

    def select(self, rows: Sequence[int]) -> Corpus:
        """Of texts."""
        texts, labels = [self.texts[row] for row in rows], [self.labels[row] for row in rows]
        return replace(self, texts=texts, labels=labels, columns=self.columns_of(rows))
