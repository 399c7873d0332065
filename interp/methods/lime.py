"""LIME as Ribeiro et al. (2016) apply it to text: a weighted ridge regression on kept tokens."""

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
        tokens, random = len(cases.examples[index]), cases.random(index, self.name)
        require_short(self.name, tokens)
        if tokens == 1:  # The only other text is the empty one, which the kernel gives no weight.
            return np.diff(targets_under(cases, index, np.array([[False], [True]])))
        # First the text itself. After it, any number of deletions is as likely as any other.
        kept = np.append(tokens, random.integers(tokens, size=max(SAMPLES, 3 * tokens) - 1))
        masks = draw_masks(random, kept, tokens)
        cosine_distance = 1 - np.sqrt(kept / tokens)
        weights = np.exp(-((cosine_distance / KERNEL_WIDTH) ** 2) / 2)
        centred = masks - np.average(masks, axis=0, weights=weights)
        weighted = centred.T * weights
        return np.linalg.solve(
            weighted @ centred + RIDGE * np.eye(tokens),
            weighted @ targets_under(cases, index, masks),
        )
