"""From the positions that a network reads to the units that a reader sees, and to the slots of
its attention."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True, eq=False)
class Alignment:
    """By default each position is a unit and a slot of its own, as a token is.

    With `unit_of`, several positions make one unit, as pieces make a word. With `slot_of`, several
    share one weight of the attention, as after pooling; -1 is a position that is not read. Both
    have an entry for each position, and count from 0.
    """

    unit_of: NDArray[np.int64] | None = None
    slot_of: NDArray[np.int64] | None = None

    def count_units(self, positions: int) -> int:
        return positions if self.unit_of is None else int(self.unit_of.max(initial=-1)) + 1

    def to_units(self, values: NDArray) -> NDArray:
        """[positions] to [units]. A unit gets the sum over its positions."""
        if self.unit_of is None:
            return values
        return np.bincount(self.unit_of, values).astype(values.dtype)

    def to_positions(self, flags: NDArray) -> NDArray:
        """[units] to [positions]. A position gets its unit's flag."""
        return flags if self.unit_of is None else flags[self.unit_of]

    def to_slots(self, values: NDArray) -> NDArray:
        """[positions] to [slots]. A slot gets the sum over its positions."""
        return values if self.slot_of is None else np.bincount(self.slot_of + 1, values)[1:]

    def from_slots(self, values: NDArray) -> NDArray:
        """[slots] to [positions]. Those of a slot share its value evenly."""
        if self.slot_of is None:
            return values
        return np.append(values / self.to_slots(np.ones(len(self.slot_of))), 0)[self.slot_of]

    def blocks(self) -> NDArray[np.int64] | None:
        """For each unit, the number of the stretch of units that share a slot. None if none do."""
        if self.slot_of is None:
            return None
        slots = self.slot_of
        if self.unit_of is not None:  # A word goes with its first piece.
            slots = slots[np.unique(self.unit_of, return_index=True)[1]]
        return np.cumsum(np.diff(slots, prepend=slots[0]) != 0)

    def only(self, positions: NDArray | slice) -> Alignment:
        """Of an example that keeps only these positions. Its slots would have to be found anew."""
        if self.unit_of is None:
            return self if self.slot_of is None else Alignment()
        return Alignment(np.unique(self.unit_of[positions], return_inverse=True)[1])
