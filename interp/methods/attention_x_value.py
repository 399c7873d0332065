"""Each weight times the log-odds' gradient by it, with the states held fixed."""

import torch
from numpy.typing import NDArray

from interp.engine.target import Targets
from interp.methods.protocol import Cases
from interp.models.frozen import Frozen


class AttentionTimesValue:
    name, signed, costly = "attention-x-value", True, False

    def __call__(self, cases: Cases) -> list[NDArray]:
        examples = (each for frozen in cases.frozen() for each in frozen.each())
        margins = cases.targets.margins
        return cases.by_unit(
            cases.examples[index].alignment.from_slots(_scores(each, margins[index]))
            for index, each in enumerate(examples)
        )


@torch.enable_grad()
def _scores(example: Frozen, margin: Targets) -> NDArray:
    weights = example.attention.clone().requires_grad_()
    (gradient,) = torch.autograd.grad(margin(example.readout(weights[:, None])[:, 0]), weights)
    return (example.attention * gradient)[0].sum(0).numpy()
