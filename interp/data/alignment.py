"""From the positions that a network reads to the units that a reader sees."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


class Alignment:
    """Each position is a unit of its own, as a token is."""

    def count_units(self, positions: int) -> int:
        return positions

    def to_units(self, values: NDArray) -> NDArray:
        """[positions] to [units]. A unit gets the sum over its positions."""
        return values

    def to_positions(self, flags: NDArray) -> NDArray:
        """[units] to [positions]. A position gets its unit's flag."""
        return flags

    def only(self, positions: NDArray | slice) -> "Alignment":
        """Of an example that keeps only these positions."""
        return self


@dataclass(frozen=True, eq=False)
class Grouped(Alignment):
    """Several positions make one unit, as pieces make a word. Units are numbered from 0."""

    unit_of: NDArray[np.int64]  # [positions]

    def count_units(self, positions: int) -> int:
        return int(self.unit_of.max(initial=-1)) + 1

    def to_units(self, values: NDArray) -> NDArray:
        return np.bincount(self.unit_of, values).astype(values.dtype)

    def to_positions(self, flags: NDArray) -> NDArray:
        return flags[self.unit_of]

    def only(self, positions: NDArray | slice) -> "Grouped":
        return Grouped(np.unique(self.unit_of[positions], return_inverse=True)[1])
