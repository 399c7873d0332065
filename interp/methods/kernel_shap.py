"""Kernel SHAP (Lundberg and Lee 2017) through Captum; an absent token is deleted."""

from numpy.typing import NDArray

from interp.methods.protocol import Cases
from interp.methods.surrogates import fit_surrogates


class KernelShap:
    name, signed, costly = "kernel-shap", True, True

    def __call__(self, cases: Cases) -> list[NDArray]:
        from captum.attr import KernelShap

        return fit_surrogates(cases, self.name, KernelShap)
