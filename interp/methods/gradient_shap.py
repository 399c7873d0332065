"""Gradient SHAP (Lundberg and Lee 2017): gradients at random points of the path."""

import numpy as np
from numpy.typing import NDArray

from interp.methods.protocol import Cases

POINTS = 50


class GradientShap:
    name, signed, costly = "gradient-shap", True, True

    def __call__(self, cases: Cases) -> list[NDArray]:
        indices = range(len(cases.examples))
        alphas = [cases.random(index, self.name).random(POINTS) for index in indices]
        copies = [example for example in cases.examples for _ in range(POINTS)]
        targets = cases.targets[np.repeat(indices, POINTS)]
        _, rows = cases.backend.gradients(copies, targets, np.concatenate(alphas))
        starts = range(0, len(rows), POINTS)
        return cases.by_unit(np.mean(rows[start : start + POINTS], axis=0) for start in starts)
