"""Watches where a module looks up its words, and can give it other vectors there."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn

from interp.adopt.tracing.origins import FIRST, Origins, VectorOrigins
from interp.data.vocabulary import Vocabulary
from interp.errors import InterpError

LOOKUPS = ("embedding", "__getitem__", "index_select")
FIRST_LETTER = 2 * FIRST


class Lookup:
    """`ids` [rows, time] are what the module is given, and a position counts through all of them.

    With `embedded` [rows, time, size], each token gets its vector from there. That holds the
    columns of `tables` side by side. A table is None if the module computes it, beside its width.
    """

    def __init__(
        self,
        ids: Tensor,
        vocabulary: Vocabulary,
        embedded: Tensor | None = None,
        tables: Sequence[tuple[Tensor | None, int]] = (),
    ) -> None:
        self.ids, self.vocabulary, self.embedded, self._tables = ids, vocabulary, embedded, tables
        self.id_origins, self.vector_origins = Origins(), VectorOrigins()
        self.seen: list[Tensor] = []  # The matrices that were asked for words of the text.
        self.word_inputs: set[int] = set()  # The further inputs that hold words too.
        self.positions: list[Tensor] = []  # Those that each lookup asked for.
        self.letter_tables: list[Tensor] = []  # The matrices that were asked for letters.

    @cached_property
    def added(self) -> Tensor:
        """Zeros in the vector of each token that the module adds, to take its gradient."""
        assert self.embedded is not None
        return torch.zeros_like(self.embedded[0, 0], requires_grad=self.embedded.requires_grad)

    def watch(self, inputs: Sequence[Tensor]) -> tuple[Tensor, tuple[Tensor, ...]]:
        """Copies of the ids and of the further inputs, for the module."""
        ids, copies = self.ids.clone(), tuple(each.clone() for each in inputs)
        self.id_origins.mark(ids, self._numbers())
        for index, each in enumerate(copies):
            self.id_origins.mark(each, torch.tensor(-FIRST - index))
        return ids, copies

    def watch_letters(self, letters: Tensor) -> Tensor:
        """[rows, time, letters]. Their vectors follow the word's in `embedded`."""
        numbers = torch.arange(letters.numel(), device=letters.device).view_as(letters)
        self.id_origins.mark(letters, FIRST_LETTER + numbers)
        return letters

    def order(self, slots: int | None = None) -> Tensor:
        """The positions whose words were looked up, in that order, and each once.

        For so many `slots`, it has -1 for a token that the module added, or lacks the padding that
        unpacking leaves out, whichever fits them.
        """
        looked_up = torch.cat(self.positions).tolist() if self.positions else []
        once, ids = [at for at in dict.fromkeys(looked_up) if at >= 0], self.ids.flatten().tolist()
        options = [once]
        if slots is not None:
            with_added = self.positions[0].tolist() if self.positions else []
            is_whole = [at for at in with_added if at >= 0] == once
            unpadded = [at for at in once if ids[at] != self.vocabulary.pad]
            options = [with_added if is_whole else once] + ([unpadded] if unpadded != once else [])
        fitting = (each for each in options if len(each) == slots)
        return torch.tensor(next(fitting, options[0]), dtype=torch.long)

    def asked(self, name: str, args: tuple) -> tuple[Tensor, Tensor] | None:
        """The table and the ids, if the operation looks up words."""
        if name == "index_select":
            args = (args[0], args[2]) if len(args) == 3 and args[1] == 0 else ()
        if len(args) < 2:
            return None
        table, ids = args[1::-1] if name == "embedding" and _are_ids(args[0]) else args[:2]
        if not (_are_ids(ids) and table.dim() == 2 and table.is_floating_point()):
            return None
        if self.id_origins.of(ids) is None and not self.seen:
            self._recognise(ids)
        return None if self.id_origins.of(ids) is None else (table, ids)

    def vectors(self, table: Tensor, ids: Tensor) -> Tensor | None:
        """None leaves the lookup to the module."""
        numbers = self.id_origins.of(ids)
        assert numbers is not None
        if (numbers >= FIRST_LETTER).any():
            return self._letter_vectors(table, ids, numbers - FIRST_LETTER)
        is_word_table = len(table) == len(self.vocabulary)
        if is_word_table:
            self.word_inputs.update((-FIRST - numbers[numbers <= -FIRST]).tolist())
        if not (numbers >= FIRST).any():
            return None
        self.seen.append(table)
        columns = self._columns(table)
        if not is_word_table or (self._tables and columns is None):
            return None
        ids = ids.to(self.ids.device)
        positions = self._unchanged(numbers.to(ids.device) - FIRST, ids)
        self.positions.append(positions.flatten())
        if self.embedded is None:
            return None
        own = self.embedded.flatten(0, 1)[:, columns]
        vectors = nn.functional.embedding(positions.clamp(min=0), own)
        added = positions < 0  # By the module, as padding for instance.
        if added.any():
            constants = table.detach()[ids.long()] + self.added[columns]
            vectors = torch.where(added[..., None], constants, vectors)
        is_whole = own.shape[1] == self.embedded.shape[2] and len(self._tables) == 1
        if is_whole and set(ids[added].tolist()) <= {self.vocabulary.pad}:
            self.vector_origins.mark(vectors, positions)
        return vectors

    def _letter_vectors(self, table: Tensor, ids: Tensor, places: Tensor) -> Tensor | None:
        self.letter_tables.append(table)
        if self.embedded is None:
            return None
        words = sum(width for _, width in self._tables)
        own = self.embedded[..., words:].reshape(-1, table.shape[1])
        vectors = nn.functional.embedding(places.clamp(min=0), own)
        return torch.where(places[..., None] < 0, table.detach()[ids.long()], vectors)

    def _numbers(self) -> Tensor:
        return FIRST + torch.arange(self.ids.numel(), device=self.ids.device).view_as(self.ids)

    def _recognise(self, ids: Tensor) -> None:
        """Ids that went through NumPy or a list, and came back as they were."""
        for own, numbers in ((self.ids, self._numbers()), (self.ids.T, self._numbers().T)):
            if own.shape == ids.shape and (own == ids.to(own.device)).all():
                self.id_origins.mark(ids, numbers)
                return

    def _columns(self, table: Tensor) -> slice | None:
        first = 0
        for known, width in self._tables:
            is_computed = known is None and not isinstance(table, nn.Parameter)
            if table is known or (is_computed and table.shape[1] == width):
                return slice(first, first + width)
            first += width
        return None

    def _unchanged(self, positions: Tensor, ids: Tensor) -> Tensor:
        """-1 for a token that is not the text's, or that the module turned into padding."""
        given = self.ids.flatten()[positions.clamp(min=0)]
        changed = (positions >= 0) & (given != ids)
        if changed.any():
            for old, new in zip(given[changed].tolist(), ids[changed].tolist(), strict=True):
                if new != self.vocabulary.pad:
                    raise InterpError(
                        f"The module changes token ids before it looks them up ({old} to {new}), "
                        "so a word's embedding does not explain it. Do that in the tokenizer."
                    )
        return positions.clamp(min=-1).masked_fill(changed, -1)


class NoLookup(Lookup):
    """For a module that is given its vectors: every position counts as looked up, in order."""

    def __init__(self, ids: Tensor, vocabulary: Vocabulary, embedded: Tensor | None) -> None:
        super().__init__(ids, vocabulary, embedded)
        self.positions = [torch.arange(ids.numel())]

    def watch(self, inputs: Sequence[Tensor]) -> tuple[Tensor, tuple[Tensor, ...]]:
        return self.ids, tuple(each.clone() for each in inputs)

    def asked(self, name: str, args: tuple) -> None:
        return None


def _are_ids(value: Any) -> bool:
    return isinstance(value, Tensor) and value.dtype in (torch.int64, torch.int32)
