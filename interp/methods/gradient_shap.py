"""Gradient SHAP (Lundberg and Lee 2017): gradients at random points of the path."""

import numpy as np
from numpy.typing import NDArray

from interp.methods.protocol import Cases

POINTS = 50


class GradientShap:
    name, signed, costly = "gradient-shap", True, True

    def __call__(self, cases: Cases) -> list[NDArray]:
        texts = [text for text in cases.examples for _ in range(POINTS)]
        alphas = [cases.random(index, self.name).random(POINTS) for index in range(len(cases.ids))]
        _, rows = cases.backend.gradients(
            texts, cases.targets.repeat(POINTS), np.concatenate(alphas)
        )
        return [
            np.mean(rows[start : start + POINTS], axis=0) for start in range(0, len(rows), POINTS)
        ]
