"""Gradient SHAP (Lundberg and Lee 2017) through Captum: gradients at random points of the path."""

import torch
from numpy.typing import NDArray

from interp import limits
from interp.engine.devices import full_precision
from interp.engine.plain import pose
from interp.methods.protocol import Cases
from interp.seeding import seeded

ROUNDS, SAMPLES = 5, 10  # Captum holds all the samples of a round in memory.


class GradientShap:
    name, signed, costly = "gradient-shap", True, True

    def __call__(self, cases: Cases) -> list[NDArray]:
        return [self._scores(cases, index) for index in range(len(cases.ids))]

    def _scores(self, cases: Cases, index: int) -> NDArray:
        from captum.attr import GradientShap

        backend, model = cases.backend, cases.backend.model
        text, explained = cases.examples[index], int(cases.classes[index])
        problem = pose(model, text, explained, backend.target, backend.baseline)
        explainer = GradientShap(problem.target)
        seed = int(cases.random(index, self.name).integers(limits.SEED))
        with seeded(seed, model.device), full_precision(model.device):
            rounds = [
                explainer.attribute(problem.embedded, problem.baseline, SAMPLES)
                for _ in range(ROUNDS)
            ]
        return problem.per_token(torch.cat(rounds).mean(0))
