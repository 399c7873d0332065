"""Seeded random scores: the floor for every measure."""

from numpy.typing import NDArray

from interp.methods.protocol import Cases


class RandomScores:
    name, signed, costly = "random", False, False

    def __call__(self, cases: Cases) -> list[NDArray]:
        return [
            cases.random(index, self.name).random(len(ids)) for index, ids in enumerate(cases.ids)
        ]
