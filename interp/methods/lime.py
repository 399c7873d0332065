"""LIME as Ribeiro et al. (2016) apply it to text: a weighted ridge regression on kept units."""

import numpy as np
from numpy.typing import NDArray

from interp.methods.protocol import Cases
from interp.methods.surrogates import draw_masks, require_short, targets_under

SAMPLES, KERNEL_WIDTH, RIDGE = 5_000, 0.25, 1.0


class Lime:
    name, signed, costly = "lime", True, True

    def __call__(self, cases: Cases) -> list[NDArray]:
        return [self._scores(cases, index) for index in range(len(cases.examples))]

    def _scores(self, cases: Cases, index: int) -> NDArray:
        units, random = cases.examples[index].units, cases.random(index, self.name)
        require_short(self.name, units)
        if units == 1:  # The only other text is the empty one, which the kernel gives no weight.
            return np.diff(targets_under(cases, index, np.array([[False], [True]])))
        # First the text itself. After it, any number of removals is as likely as any other.
        kept = np.append(units, random.integers(units, size=max(SAMPLES, 3 * units) - 1))
        masks = draw_masks(random, kept, units)
        cosine_distance = 1 - np.sqrt(kept / units)
        weights = np.exp(-((cosine_distance / KERNEL_WIDTH) ** 2) / 2)
        centred = masks - np.average(masks, axis=0, weights=weights)
        weighted = centred.T * weights
        return np.linalg.solve(
            weighted @ centred + RIDGE * np.eye(units),
            weighted @ targets_under(cases, index, masks),
        )
