"""Gradient SHAP (Lundberg and Lee 2017) through Captum: gradients at random points of the path."""

import torch
from numpy.typing import NDArray
from torch import Tensor

from interp import limits
from interp.engine.target import target_values
from interp.methods.protocol import Cases
from interp.seeding import seeded

ROUNDS, SAMPLES = 5, 10  # Captum holds all the samples of a round in memory.


class GradientShap:
    name, signed, costly = "gradient-shap", True, True

    def __call__(self, cases: Cases) -> list[NDArray]:
        return [self._scores(cases, index) for index in range(len(cases.ids))]

    def _scores(self, cases: Cases, index: int) -> NDArray:
        from captum.attr import GradientShap

        from interp.engine.captum_backend import full_precision

        backend, model = cases.backend, cases.backend.model
        batch = model.batch([cases.ids[index]])
        ids, present = batch.tensors(model.device)
        embedded = model.network.embed(ids).detach()
        baseline = embedded.clone()
        baseline[torch.from_numpy(batch.ranked)] = backend.baseline

        def target(inputs: Tensor) -> Tensor:
            logits = model.network.run(inputs, present.expand(len(inputs), -1))
            classes = torch.full((len(inputs),), cases.classes[index], device=model.device)
            return target_values(backend.target, logits, classes)

        seed = int(cases.random(index, self.name).integers(limits.SEED))
        with seeded(seed, model.device), full_precision(model.device):
            rounds = [
                GradientShap(target).attribute(embedded, baseline, SAMPLES) for _ in range(ROUNDS)
            ]
        return torch.cat(rounds).mean(0).sum(1).detach().cpu().numpy()[batch.ranked[0]]
