"""The embedding times the target's gradient by it."""

from numpy.typing import NDArray

from interp.methods.protocol import Cases


class GradientTimesInput:
    name, signed, costly = "grad-x-input", True, False

    def __call__(self, cases: Cases) -> list[NDArray]:
        return cases.times_input(cases.gradients)
