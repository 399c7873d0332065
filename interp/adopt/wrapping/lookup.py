"""Gives a module vectors of our choosing where it looks up its words.

Each token travels under a stand-in id of its own, past the end of any vocabulary. However the
module transposes, sorts or packs its ids, the lookup finds the right vector. Padding keeps its id.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from interp.models.network import BLANK, Frame

FIRST_STAND_IN = 2**23  # It and the 8 million after it are exact in float32 too.
PADDING_CODE = -1.0
_LOOKUPS = {"embedding": (1, 0), "__getitem__": (0, 1)}  # Where the table and the ids stand.
_COMPARISONS = ("eq", "ne", "__eq__", "__ne__", "isin", "lt", "gt", "le", "ge")


def stand_ins(frame: Frame) -> Tensor:
    places = torch.arange(frame.ids.numel(), device=frame.ids.device).view_as(frame.ids)
    return torch.where(frame.present, places + FIRST_STAND_IN, frame.ids.clamp(min=0))


class Lookup:
    """Only watches: `tables` gathers the matrices in which the module looks up whole numbers."""

    def __init__(self, device: torch.device) -> None:
        self.device = device
        self.tables: list[Tensor] = []
        self.ids: list[Tensor] = []

    def intercept(self, name: str, args: tuple, kwargs: dict) -> Any:
        """What the call gives in place of its own result, or None."""
        if found := _table_and_ids(name, args):
            self.tables.append(found[0])
            self.ids.append(found[1])
        return None


class Substitution(Lookup):
    """`embedded` [rows, time, size] has the columns of all `tables`, side by side.

    Each table comes with its width; None is one that the module computes in each call. If
    `is_coded`, `embedded` has a single number for each token, which is spread over every column.
    """

    def __init__(
        self,
        tables: Sequence[tuple[Tensor | None, int]],
        embedded: Tensor,
        frame: Frame,
        pad: int | None,
        is_coded: bool,
    ) -> None:
        super().__init__(embedded.device)
        self._tables, self._rows, self._is_coded = tables, embedded.flatten(0, 1), is_coded
        self._frame, self._pad = frame, pad

    def intercept(self, name: str, args: tuple, kwargs: dict) -> Any:
        if name in _COMPARISONS and _are_ids(args[0]) and len(args) == 2 and not kwargs:
            other = args[1].to(args[0].device) if isinstance(args[1], Tensor) else args[1]
            if name == "isin":
                return torch.isin(self._real(args[0]), other)
            if not isinstance(other, Tensor):
                return getattr(self._real(args[0]), name)(other)
        if not (found := _table_and_ids(name, args)):
            return None
        matrix, ids = found
        first = 0
        for table, width in self._tables:
            is_computed = (
                table is None and not isinstance(matrix, nn.Parameter) and name == "embedding"
            )
            if matrix is table or (is_computed and matrix.shape[1] == width):
                return self._look_up(matrix, ids.to(self.device), first)
            first += width
        return None

    @torch.enable_grad()  # Modules often look up frozen vectors under no_grad.
    def _look_up(self, table: Tensor, ids: Tensor, first: int) -> Tensor:
        places, width = ids - FIRST_STAND_IN, table.shape[1]
        is_ours = places >= 0
        if self._is_coded:
            codes = self._rows[:, 0].take(places.clamp(min=0))
            return torch.where(is_ours, codes, PADDING_CODE)[..., None].expand(*ids.shape, width)
        ours = self._rows[:, first : first + width].index_select(0, places.clamp(min=0).flatten())
        ours = ours.view(*ids.shape, width)
        others = nn.functional.embedding(ids.masked_fill(is_ours, 0), table.detach())
        return torch.where(is_ours[..., None], ours, others)

    def _real(self, ids: Tensor) -> Tensor:
        """For a mask that the module makes from its ids. No token of a text passes for padding."""
        words = self._frame.ids.flatten().to(ids.device)
        real = words[(ids.long() - FIRST_STAND_IN).clamp(0, len(words) - 1)].to(ids.dtype)
        is_word = (real != BLANK) & (real != (BLANK if self._pad is None else self._pad))
        return torch.where((ids >= FIRST_STAND_IN) & is_word, real, ids)


def _are_ids(value: Any) -> bool:
    return (
        isinstance(value, Tensor) and value.dtype in (torch.int64, torch.int32) and value.dim() > 0
    )


def _table_and_ids(name: str, args: tuple) -> tuple[Tensor, Tensor] | None:
    if name not in _LOOKUPS or len(args) < 2:
        return None
    table, ids = (args[at] for at in _LOOKUPS[name])
    if not _are_ids(ids):
        table, ids = ids, table  # torch.embedding takes them the other way round.
    is_table = isinstance(table, Tensor) and table.is_floating_point() and table.dim() == 2
    return (table, ids) if is_table and _are_ids(ids) else None
