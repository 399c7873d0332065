"""Kernel SHAP (Lundberg and Lee 2017); an absent token is deleted."""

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
        tokens, random = len(cases.examples[index]), cases.random(index, self.name)
        require_short(self.name, tokens)
        empty, whole = targets_under(cases, index, np.repeat([[False], [True]], tokens, axis=1))
        even_share = (whole - empty) / tokens
        if tokens == 1:
            return np.array([even_share])
        # Sizes are drawn by the Shapley kernel, so samples weigh alike. Each has its complement.
        sizes = np.arange(1, tokens)
        kernel = 1 / (sizes * (tokens - sizes))
        kept = random.choice(sizes, 2 * tokens + SPARE_PAIRS, p=kernel / kernel.sum())
        halves = draw_masks(random, kept, tokens)
        masks = np.vstack([halves, ~halves])
        # Scores must add up to the whole change, so only departures from even shares are fitted.
        departures = targets_under(cases, index, masks) - empty - even_share * masks.sum(1)
        centred = masks - masks.mean(1, keepdims=True)
        sums_to_zero = np.ones((tokens, tokens))
        return even_share + np.linalg.solve(
            centred.T @ centred + sums_to_zero, centred.T @ departures
        )
