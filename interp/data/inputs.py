"""A module's further arguments, filled from the data's columns."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from interp.data import cells
from interp.data.labels import canonical
from interp.data.tokenizers import Tokenize
from interp.data.vocabulary import Vocabulary
from interp.errors import InterpError


@dataclass(frozen=True)
class Input:
    """`holds_words`: the module looks it up in its vocabulary, so a cell gives its tokens' ids."""

    name: str
    columns: tuple[str, ...]
    holds_words: bool = False

    def value(
        self, row: Mapping[str, Any], vocabulary: Vocabulary, tokenize: Tokenize
    ) -> NDArray[np.float32]:
        parts: list[Any] = []
        for column in self.columns:
            if column not in row or cells.is_empty(row[column]):
                raise InterpError(
                    f"The model's input {self.name!r} needs a value for {column!r} beside each "
                    "text. Give texts as rows of a table that has that column."
                )
            (cell,) = cells.with_lists([row[column]])
            is_ids = cells.is_list(cell) and not any(isinstance(each, str) for each in cell)
            if self.holds_words and not is_ids:
                parts.append(vocabulary.encode(tokenize(_as_words(cell, column, vocabulary))))
                continue
            try:
                parts.append(np.ravel(np.asarray(cell, np.float32)))
            except TypeError, ValueError:
                raise InterpError(f"{column!r} must hold numbers, not {cell!r}.") from None
        return np.concatenate(parts, dtype=np.float32)


def _as_words(cell: Any, column: str, vocabulary: Vocabulary) -> str:
    """A column of nothing but numbers may hold words such as "7", or else token ids."""
    if not isinstance(cell, np.number):
        return cells.as_text(cell)
    if canonical(cell) not in vocabulary.ids:
        raise InterpError(
            f"{column!r} holds {cell}, which is no word of the vocabulary. Give words, or token "
            f"ids as a list, such as [{canonical(cell)}]."
        )
    return canonical(cell)
