"""One input as a network reads it."""

import hashlib
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from interp.data.alignment import Alignment


@dataclass(frozen=True, eq=False, slots=True)
class Example:
    """`values` has an entry for each position: a token's id, or a vector. `len` counts those.

    `groups` numbers each position's sentence, for a model that reads sentences apart. `inputs` are
    the model's further arguments, which outlast any change to the values.
    """

    values: NDArray
    groups: NDArray[np.int64] | None = None
    inputs: tuple[NDArray, ...] = ()
    alignment: Alignment = field(default_factory=Alignment)

    def __len__(self) -> int:
        return len(self.values)

    @property
    def units(self) -> int:
        return self.alignment.count_units(len(self))

    def digest(self) -> bytes:
        """The same for two examples exactly if a network reads the same in them."""
        arrays = [self.values, *self.inputs] + ([] if self.groups is None else [self.groups])
        return hashlib.sha256(b"|".join(array.tobytes() for array in arrays)).digest()

    def only(self, positions: NDArray | slice) -> Example:
        groups = None if self.groups is None else self.groups[positions]
        return Example(self.values[positions], groups, self.inputs, self.alignment.only(positions))

    def with_values(self, values: NDArray) -> Example:
        """An altered copy. In one of another length, each token joins its original's sentence."""
        if len(values) == len(self):
            return replace(self, values=values)
        if self.groups is None:
            return Example(values, None, self.inputs)
        originals, start = [], 0
        for token in values:
            later = np.flatnonzero(self.values[start:] == token)
            originals.append(start + later[0] if len(later) else min(start, len(self) - 1))
            start = originals[-1] + 1
        return Example(values, self.groups[originals], self.inputs)
