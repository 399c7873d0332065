"""Searches for other attention that gives the same prediction (Jain and Wallace 2019)."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.optim.adam import adam

from interp.models.frozen import Frozen
from interp.stats.similarity import jensen_shannon

STARTS, STEPS, LIMIT = 5, 500, 0.01
PATIENCE, PROGRESS = 60, 0.002  # A search ends when so many steps have gained less than this.
_PENALTY = 100.0
_AMSGRAD: dict[str, Any] = {
    "amsgrad": True,
    "lr": 0.1,
    "beta1": 0.9,
    "beta2": 0.999,
    "eps": 1e-8,
    "weight_decay": 0.0,
    "maximize": False,
}
_AS_FAR_AS_POSSIBLE = np.log(2) - 0.002


class Adversaries(NamedTuple):
    divergence: NDArray  # [texts]
    change: NDArray  # [texts]; in the prediction's probability.
    attention: NDArray  # [texts, tokens]


def _starts(frozen: Frozen, randoms: Sequence[np.random.Generator]) -> Tensor:
    """Scores [texts, starts, hops, tokens], from near the model's attention to its opposite."""
    shape = (len(frozen), STARTS, *frozen.attention.shape[1:])
    noise = torch.full(shape, -torch.inf, dtype=torch.float64)
    for row, (random, length) in enumerate(zip(randoms, frozen.lengths, strict=True)):
        noise[row, ..., :length] = torch.from_numpy(random.normal(size=(*shape[1:3], length)))
    nearness = torch.linspace(1, -1, STARTS)[:, None, None]
    return nearness * frozen.attention[:, None].clamp(min=1e-8).log() + noise


@torch.enable_grad()
def find_adversaries(frozen: Frozen, randoms: Sequence[np.random.Generator]) -> Adversaries:
    """The attention farthest from the model's that keeps the probability within the limit.

    Only a distribution that really meets the limit counts; the model's own always does.
    """
    confidence = frozen.confidence(frozen.attention[:, None])
    best, changes = torch.zeros(2, len(frozen), dtype=torch.float64)
    found, searching, steps = frozen.attention.mean(1), torch.arange(len(frozen)), torch.zeros(())
    # The scores and AMSGrad's three averages. An optimizer object would import torch's compiler.
    first = _starts(frozen, randoms)
    state = [first, *(torch.zeros_like(first) for _ in range(3))]
    mark, deadline = best.clone(), torch.full((len(frozen),), 2 * PATIENCE)
    for step in range(STEPS):
        scores = state[0].detach().requires_grad_()
        attention = scores.softmax(3)
        merged = attention.mean(2)
        divergence = jensen_shannon(merged, frozen.attention.mean(1, keepdim=True), torch.log)
        change = (frozen.confidence(attention) - confidence[searching]).abs()
        (slope,) = torch.autograd.grad(
            (_PENALTY * (change - LIMIT).relu() - divergence).sum(), scores
        )
        with torch.no_grad():
            reached, start = (divergence * (change <= LIMIT)).max(1)
            better = (reached > best[searching]).nonzero()[:, 0]
            texts, winners = searching[better], (better, start[better])
            best[texts], changes[texts] = reached[better], change[winners]
            found[texts, : merged.shape[2]] = merged[winners]
            # A start far outside the limit would otherwise leave AMSGrad with tiny steps for good.
            slope /= slope.square().sum((2, 3), keepdim=True).sqrt() + 1e-12
            adam([state[0]], [slope], [state[1]], [state[2]], [state[3]], [steps], **_AMSGRAD)
        advanced = best > mark + PROGRESS
        mark = best.where(advanced, mark)
        deadline[advanced] = max(step + PATIENCE, 2 * PATIENCE)
        goes_on = (best < _AS_FAR_AS_POSSIBLE) & (step < deadline)
        unfinished = goes_on[searching].nonzero()[:, 0]
        if not len(unfinished):
            break
        if len(unfinished) < len(searching):
            frozen, searching = frozen.take(unfinished), searching[unfinished]
            state = [each[unfinished, ..., : frozen.attention.shape[2]] for each in state]
    return Adversaries(best.numpy(), changes.numpy(), found.numpy())
