"""Tests that try other attention on frozen states. p is the predicted class's probability."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.optim.adam import adam

from interp.engine.frozen import Frozen

PERMUTATIONS = 100
ADVERSARIES, ADVERSARIAL_STEPS, ADVERSARIAL_LIMIT = 5, 500, 0.01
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


def _outcome(frozen: Frozen, attention: Tensor, predicted: Tensor) -> Tensor:
    probabilities = frozen.logits(attention).softmax(2)
    return probabilities[torch.arange(len(predicted)), :, predicted]


def _original(frozen: Frozen) -> tuple[Tensor, Tensor]:
    """Each text's predicted class [texts], and its p [texts, 1]."""
    p, predicted = frozen.logits(frozen.attention[:, None]).softmax(2).max(2)
    return predicted[:, 0], p


def permutation(text: Frozen, random: np.random.Generator) -> float:
    """The median change in p when one text's weights are shuffled (Jain and Wallace 2019)."""
    predicted, p = _original(text)
    orders = random.permuted(np.tile(np.arange(text.real.shape[1]), (PERMUTATIONS, 1)), axis=1)
    shuffled = text.attention[:, :, torch.from_numpy(orders)].transpose(1, 2)
    return float(np.median((_outcome(text, shuffled, predicted) - p).abs().numpy()))


def uniform_swap(text: Frozen) -> tuple[float, int]:
    """The change in p, and the prediction, with equal weights in place of the trained ones."""
    predicted, p = _original(text)
    even = torch.full_like(text.attention, 1 / text.real.shape[1])[:, None]
    return (_outcome(text, even, predicted) - p).abs().item(), int(text.logits(even).argmax())


def erasure(text: Frozen, order: NDArray) -> float:
    """The share of weights zeroed, in `order`, at the first flip (Serrano and Smith 2019).

    NaN if the prediction holds until one token is left.
    """
    predicted, _ = _original(text)
    # Summing from the last token to be erased gives every remainder at once, without cancelling.
    last_first = torch.from_numpy(order[::-1].copy())
    weights = text.attention[0][:, last_first, None]
    kept = (weights * text.values[0][:, last_first]).cumsum(1) / weights.cumsum(1)
    contexts = kept.transpose(0, 1).flip(0)[None] + text.rest[:, None]
    flips = (text.head(contexts, text.query[:, None])[0].argmax(1) != predicted).nonzero()
    return flips[0].item() / len(order) if len(flips) else np.nan


def _divergence(first: Tensor, second: Tensor) -> Tensor:
    """Jensen-Shannon, as `agreement.jensen_shannon` but differentiable."""

    def entropy(weights: Tensor) -> Tensor:
        return -(weights * (weights + 1e-300).log()).sum(-1)

    return entropy((first + second) / 2) - (entropy(first) + entropy(second)) / 2


@torch.enable_grad()
def adversarial(
    frozen: Frozen, randoms: Sequence[np.random.Generator]
) -> tuple[NDArray, NDArray, NDArray]:
    """The attention farthest from the model's that keeps p within the limit (Jain and Wallace).

    Returns each text's divergence, its change in p, and the distribution [texts, tokens]. Only a
    distribution that really meets the limit counts; the model's own always does.
    """
    predicted, p = _original(frozen)
    original, rows = frozen.attention.mean(1, keepdim=True), torch.arange(len(p))
    noise = torch.zeros(len(p), ADVERSARIES, *frozen.attention.shape[1:], dtype=torch.float64)
    for row, (random, length) in enumerate(zip(randoms, frozen.real.sum(1), strict=True)):
        noise[row, ..., :length] = torch.from_numpy(random.normal(size=(*noise.shape[1:3], length)))
    # The starts range from near the model's attention to its opposite.
    nearness = torch.linspace(1, -1, ADVERSARIES)[:, None, None]
    scores = (nearness * frozen.attention[:, None].clamp(min=1e-8).log() + noise).requires_grad_()
    hidden = torch.zeros_like(noise).masked_fill(~frozen.real[:, None, None], -torch.inf)
    # The functional form, since building an optimizer object imports torch's compiler.
    (mean, square, largest), steps = torch.zeros(3, *noise.shape).double(), torch.zeros(())
    best, changes = torch.zeros(2, len(p), dtype=torch.float64)
    found = original[:, 0].clone()
    for _ in range(ADVERSARIAL_STEPS):
        attention = (scores + hidden).softmax(3)
        merged = attention.mean(2)
        divergence = _divergence(merged, original)
        change = (_outcome(frozen, attention, predicted) - p).abs()
        with torch.no_grad():
            reached, which = (divergence * (change <= ADVERSARIAL_LIMIT)).max(1)
            better = (reached > best) & (best < _AS_FAR_AS_POSSIBLE)
            best, changes = reached.where(better, best), change[rows, which].where(better, changes)
            found = merged[rows, which].where(better[:, None], found)
        if (best >= _AS_FAR_AS_POSSIBLE).all():
            break
        excess = (change - ADVERSARIAL_LIMIT).relu()
        (slope,) = torch.autograd.grad((_PENALTY * excess - divergence).sum(), scores)
        # A start far outside the limit would otherwise leave AMSGrad with tiny steps for good.
        slope /= slope.square().sum((2, 3), keepdim=True).sqrt() + 1e-12
        adam([scores.detach()], [slope], [mean], [square], [largest], [steps], **_AMSGRAD)
    return best.numpy(), changes.numpy(), found.numpy()
