"""Integrated gradients (Sundararajan et al. 2017), summed over embedding dimensions."""

from numpy.typing import NDArray

from interp.methods.protocol import Cases


class IntegratedGradients:
    name, signed, costly = "ig", True, False

    def __call__(self, cases: Cases) -> list[NDArray]:
        return cases.by_unit(integral.scores for integral in cases.integrals)
