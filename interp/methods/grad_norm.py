"""The L2 norm of the target's gradient by the embedding."""

import numpy as np
from numpy.typing import NDArray

from interp.methods.protocol import Cases


class GradientNorm:
    name, signed, costly = "grad-norm", False, False

    def __call__(self, cases: Cases) -> list[NDArray]:
        return [np.linalg.norm(gradient, axis=1) for gradient in cases.gradients]
