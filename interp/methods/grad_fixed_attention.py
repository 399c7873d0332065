"""Gradient times input with the attention held constant (Jain and Wallace 2019)."""

from numpy.typing import NDArray

from interp.errors import Unsupported
from interp.methods.protocol import Cases


class GradientWithFixedAttention:
    name, signed, costly = "grad-fixed-attention", True, False

    def __call__(self, cases: Cases) -> list[NDArray]:
        if not cases.backend.model.network.can_hold:
            raise Unsupported("the module returns its attention, but where it uses it is unknown")
        return cases.times_input(cases.backend.gradients(cases.ids, cases.classes, hold=True)[1])
