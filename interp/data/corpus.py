"""Texts with optional labels."""

import hashlib
import json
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
    items: Sequence[Any] = ()

    def __len__(self) -> int:
        return len(self.texts)

    def fair_order(self) -> list[int]:
        """A fixed shuffle, so that any prefix is a fair sample of a file sorted by label."""
        hashes = [text_hash(text) for text in self.texts]
        return sorted(range(len(self)), key=hashes.__getitem__)

    def digest(self) -> str:
        return text_hash(json.dumps([[text_hash(text) for text in self.texts], self.labels]))

    def cells(self, row: int, names: Iterable[str]) -> dict[str, Any]:
        return {name: self.columns[name].iloc[row] for name in names if name in self.columns}

    def select(self, rows: Sequence[int]) -> "Corpus":
        return replace(
            self,
            texts=[self.texts[row] for row in rows],
            labels=[self.labels[row] for row in rows],
            items=[self.items[row] for row in rows] if len(self.items) else (),
            columns=self.columns.iloc[list(rows)] if len(self.columns) else self.columns,
        )
