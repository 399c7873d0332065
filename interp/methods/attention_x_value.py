"""Each weight times the log-odds' gradient by it, with the states held fixed."""

import torch
from numpy.typing import NDArray

from interp.engine.frozen import Frozen
from interp.engine.target import Target
from interp.methods.protocol import Cases


class AttentionTimesValue:
    name, signed, costly = "attention-x-value", True, False

    def __call__(self, cases: Cases) -> list[NDArray]:
        texts = (text for frozen in cases.frozen() for text in frozen.each())
        target = Target(cases.backend.model, "log-odds")
        return [
            _scores(text, target, code) for text, code in zip(texts, cases.targets, strict=True)
        ]


@torch.enable_grad()
def _scores(text: Frozen, target: Target, code: int) -> NDArray:
    weights = text.attention.clone().requires_grad_()
    log_odds = target(
        text.readout(weights[:, None])[:, 0], torch.full_like(text.explained, int(code))
    )
    (gradient,) = torch.autograd.grad(log_odds, weights)
    return (text.attention * gradient)[0].sum(0).numpy()
