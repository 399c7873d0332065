"""Each weight times the log-odds' gradient by it, with the states held fixed."""

import torch
from numpy.typing import NDArray

from interp.engine.frozen import Frozen
from interp.methods.protocol import Cases


class AttentionTimesValue:
    name, signed, costly = "attention-x-value", True, False

    def __call__(self, cases: Cases) -> list[NDArray]:
        return [_scores(text) for frozen in cases.frozen() for text in frozen.each()]


@torch.enable_grad()
def _scores(text: Frozen) -> NDArray:
    weights = text.attention.clone().requires_grad_()
    log_odds = text.task.log_odds(text.readout(weights[:, None])[:, 0], text.explained)
    (gradient,) = torch.autograd.grad(log_odds, weights)
    return (text.attention * gradient)[0].sum(0).numpy()
