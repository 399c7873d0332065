"""A module's further arguments, filled from the data's columns."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from interp.data import cells
from interp.data.vocabulary import Ids
from interp.errors import InterpError


@dataclass(frozen=True)
class Input:
    """`takes_ids`: the module wants whole numbers, so a cell of text gives its tokens' ids."""

    name: str
    columns: tuple[str, ...]
    takes_ids: bool = False

    def value(self, row: Mapping[str, Any], ids_of: Callable[[str], Ids]) -> NDArray[np.float32]:
        parts: list[Any] = []
        for column in self.columns:
            if column not in row or cells.is_empty(row[column]):
                raise InterpError(
                    f"The model's input {self.name!r} needs a value for {column!r} beside each "
                    "text. Give texts as rows of a table that has that column."
                )
            (cell,) = cells.with_lists([row[column]])
            try:
                parts.append(np.ravel(np.asarray(cell, np.float32)))
            except (TypeError, ValueError):
                if not self.takes_ids:
                    raise InterpError(f"{column!r} must hold numbers, not {cell!r}.") from None
                parts.append(ids_of(cells.as_text(cell)))
        return np.concatenate(parts, dtype=np.float32)
