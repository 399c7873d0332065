"""The L2 norm of the target's gradient by the embedding."""

import numpy as np
from numpy.typing import NDArray

from interp.methods.protocol import Cases


class GradientNorm:
    name, signed, costly = "grad-norm", False, False

    def __call__(self, cases: Cases) -> list[NDArray]:
        squares = cases.by_unit(np.square(gradient).sum(1) for gradient in cases.gradients)
        return [np.sqrt(each) for each in squares]
