"""Kernel SHAP (Lundberg and Lee 2017); an absent unit is removed."""

import numpy as np
from numpy.typing import NDArray

from interp.methods.protocol import Cases
from interp.methods.surrogates import draw_masks, require_short, targets_under

SPARE_PAIRS = 250


class KernelShap:
    name, signed, costly = "kernel-shap", True, True

    def __call__(self, cases: Cases) -> list[NDArray]:
        return [self._scores(cases, index) for index in range(len(cases.examples))]

    def _scores(self, cases: Cases, index: int) -> NDArray:
        units, random = cases.examples[index].units, cases.random(index, self.name)
        require_short(self.name, units)
        empty, whole = targets_under(cases, index, np.repeat([[False], [True]], units, axis=1))
        even_share = (whole - empty) / units
        if units == 1:
            return np.array([even_share])
        # Sizes are drawn by the Shapley kernel, so samples weigh alike. Each has its complement.
        sizes = np.arange(1, units)
        kernel = 1 / (sizes * (units - sizes))
        kept = random.choice(sizes, 2 * units + SPARE_PAIRS, p=kernel / kernel.sum())
        halves = draw_masks(random, kept, units)
        masks = np.vstack([halves, ~halves])
        # Scores must add up to the whole change, so only departures from even shares are fitted.
        departures = targets_under(cases, index, masks) - empty - even_share * masks.sum(1)
        centred = masks - masks.mean(1, keepdims=True)
        sums_to_zero = np.ones((units, units))
        return even_share + np.linalg.solve(
            centred.T @ centred + sums_to_zero, centred.T @ departures
        )
