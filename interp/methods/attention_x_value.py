"""Each weight times the head's log-odds direction applied to the token's state."""

import torch
from numpy.typing import NDArray

from interp.engine.frozen import double_head
from interp.engine.target import target_values
from interp.methods.protocol import Cases


class AttentionTimesValue:
    name, signed, costly = "attention-x-value", True, False

    def __call__(self, cases: Cases) -> list[NDArray]:
        head, scores = double_head(cases.backend.model), []
        for text, explained in zip(cases.backend.pooled(cases.ids), cases.classes, strict=True):
            states, weights, query = (torch.tensor(part, dtype=torch.float64) for part in text[:3])
            with torch.enable_grad():
                contexts = (weights @ states).requires_grad_()
                logits = head(contexts, query)[None]
                log_odds = target_values("log-odds", logits, torch.tensor([explained]))
                (direction,) = torch.autograd.grad(log_odds, contexts)
            scores.append((weights * (direction @ states.T)).sum(0).numpy()[text.ranked])
        return scores
