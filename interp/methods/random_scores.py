"""Seeded random scores: the floor for every measure."""

from numpy.typing import NDArray

from interp.methods.protocol import Cases


class RandomScores:
    name, signed, costly = "random", False, False

    def __call__(self, cases: Cases) -> list[NDArray]:
        examples = enumerate(cases.examples)
        return [cases.random(index, self.name).random(each.units) for index, each in examples]
