"""Gradient times input with the attention held constant (Jain and Wallace 2019)."""

from numpy.typing import NDArray

from interp.errors import Unsupported
from interp.methods.protocol import Cases


class GradientWithFixedAttention:
    name, signed, costly = "grad-fixed-attention", True, False

    def __call__(self, cases: Cases) -> list[NDArray]:
        if obstacle := cases.backend.model.network.attention_obstacle:
            raise Unsupported(obstacle)
        _, gradients = cases.backend.gradients(cases.examples, cases.targets, hold=True)
        return cases.times_input(gradients)
