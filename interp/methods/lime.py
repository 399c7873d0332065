"""LIME (Ribeiro et al. 2016) through Captum: a ridge regression on which tokens were kept."""

from numpy.typing import NDArray

from interp.methods.protocol import Cases
from interp.methods.surrogates import fit_surrogates


class Lime:
    name, signed, costly = "lime", True, True

    def __call__(self, cases: Cases) -> list[NDArray]:
        from captum._utils.models.linear_model import SkLearnRidge
        from captum.attr import Lime

        return fit_surrogates(
            cases, self.name, lambda target: Lime(target, SkLearnRidge(alpha=1.0))
        )
