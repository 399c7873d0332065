"""One text as a model reads it."""

import hashlib
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from interp.data.vocabulary import Ids


@dataclass(frozen=True, eq=False, slots=True)
class Example:
    """`groups` numbers each token's sentence, for a model that reads sentences apart.

    `inputs` are the model's further arguments. They belong to the text, and outlast any deletion.
    """

    ids: Ids
    groups: Ids | None = None
    inputs: tuple[NDArray, ...] = ()

    def __len__(self) -> int:
        return len(self.ids)

    def digest(self) -> bytes:
        """The same for two texts exactly if a model reads the same in them."""
        arrays = [self.ids, *self.inputs] + ([] if self.groups is None else [self.groups])
        return hashlib.sha256(b"|".join(array.tobytes() for array in arrays)).digest()

    def only(self, kept: NDArray | slice) -> "Example":
        groups = None if self.groups is None else self.groups[kept]
        return Example(self.ids[kept], groups, self.inputs)

    def without(self, deleted: NDArray[np.bool_]) -> "Example":
        return self.only(~deleted)

    def without_token(self, position: int) -> "Example":
        return self.without(np.arange(len(self)) == position)

    def with_ids(self, ids: Ids) -> "Example":
        """An altered copy. Each token joins the sentence of the original that it stands for."""
        if self.groups is None or len(ids) == len(self):
            return Example(ids, self.groups, self.inputs)
        originals, start = [], 0
        for token in ids:
            later = np.flatnonzero(self.ids[start:] == token)
            originals.append(start + later[0] if len(later) else min(start, len(self) - 1))
            start = originals[-1] + 1
        return Example(ids, self.groups[originals], self.inputs)
