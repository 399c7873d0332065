"""A list whose items are made when they are asked for, so that millions cost no memory."""

from collections.abc import Callable, Sequence
from typing import Any


class Lazy[Item](Sequence[Item]):
    def __init__(self, length: int, item_at: Callable[[int], Item]) -> None:
        self._rows, self._item_at = range(length), item_at

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return [self._item_at(row) for row in self._rows[index]]
        return self._item_at(self._rows[index])
