"""Measures which token each slot of an attention belongs to, with backward passes."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import scipy
import torch
from numpy.typing import NDArray
from torch import Tensor

from interp.adopt.tracing.lookup import Lookup
from interp.adopt.tracing.trace import Trace
from interp.errors import InterpError

NOTHING = np.log(1e-6)  # The reach of a token that has none, where a slot's strongest has 0.
MOST_TOKENS, MOST_SINGLE_PASSES = 8_000, 2_000
_BASE = 8
_CLEAR = np.log(100)


def reach(slots: Tensor, lookup: Lookup, order: Tensor) -> NDArray:
    """How much each slot depends on the token at each position of `order`, as logarithms."""
    if not slots.requires_grad:
        return np.full((len(slots), len(order)), NOTHING)
    _require_at_most(len(slots) * len(order), MOST_TOKENS)
    strength = _in_shared_passes(slots, lookup, order, _BASE)
    # Shared passes tell slots apart only if each token reaches a single one.
    if len(slots) > _BASE and (strength[:, order.numpy() >= 0] > NOTHING).sum(0).max() > 1:
        _require_at_most(len(slots) ** 2, MOST_SINGLE_PASSES)
        return _in_shared_passes(slots, lookup, order, len(slots))
    return strength


def _require_at_most(pairs: int, tokens: int) -> None:
    if pairs > tokens**2:
        raise InterpError(
            f"This module's attention is matched to each input, for up to {tokens:,} tokens or "
            "steps. Give shorter ones, as with `max_tokens=`."
        )


def _in_shared_passes(slots: Tensor, lookup: Lookup, order: Tensor, base: int) -> NDArray:
    """There is a pass for each value of each digit of a slot's number.

    A token reaches a slot as much as it does in the weakest of that slot's passes.
    """
    signs = np.random.default_rng(0).choice([-1, 1], len(slots))  # Nothing cancels by design.
    digits, found = np.arange(len(slots)), None
    while found is None or digits.any():
        passes = []
        for value in range(min(base, int(digits.max()) + 1)):
            seed = torch.from_numpy(signs * (digits % base == value)).to(slots)
            inputs: Any = lookup.embedded, lookup.added
            own, added = torch.autograd.grad(slots, inputs, seed, True, materialize_grads=True)
            sizes = torch.cat([own[0], added[None]]).cpu().double().norm(dim=1)
            passes.append(sizes[order].nan_to_num(0, 0, 0).float().numpy())
        of_slots = np.stack(passes)[digits % base]
        found, digits = of_slots if found is None else np.minimum(found, of_slots), digits // base
    shares = found / found.max(1, keepdims=True).clip(min=1e-37)
    return np.log(shares.clip(min=1e-7)).clip(min=NOTHING)


def _contrast(strength: NDArray) -> NDArray:
    """How far each pair stands out from what is usual for its slot and for its token."""
    for axis in (1, 0):
        if strength.shape[axis] > 1:
            strength = strength - np.quantile(strength, 0.4, axis, method="lower", keepdims=True)
    return strength


def is_over_tokens(strength: NDArray) -> bool:
    """Whether the slots have tokens of their own. Constant weights do if the numbers agree."""
    slots, tokens = strength.shape
    if (strength == NOTHING).all():
        return slots == tokens
    contrast = _contrast(strength)
    in_order = contrast[np.arange(slots), _best_run(strength, [0, tokens - slots])].mean()
    is_in_order = slots > 3 and in_order > np.log(1.5 if slots == tokens else 3)
    return is_in_order or contrast.max(1).mean() > _CLEAR


def is_pooled(strength: NDArray, columns: NDArray) -> bool:
    """Whether most slots are also reached by tokens that got no slot."""
    others = np.setdiff1d(np.arange(strength.shape[1]), columns)
    is_strong = (_contrast(strength) > _CLEAR) & (strength > -_CLEAR)
    return is_strong[:, others].any(1).mean() > 0.5


def _own(strength: NDArray, columns: NDArray) -> NDArray:
    return np.where(columns >= 0, strength[np.arange(len(columns)), columns], NOTHING)


def _best_run(strength: NDArray, offsets: Iterable[int], reversible: bool = True) -> NDArray:
    """Slots that follow the tokens one by one from some offset, forwards or backwards."""
    slots, tokens = strength.shape
    runs = [(np.arange(slots) + offset) % max(slots, tokens) for offset in offsets]
    runs = [np.where(run < tokens, run, -1) for run in runs]
    runs += [run[::-1] for run in runs if reversible]
    return max(runs, key=lambda run: _own(strength, run).sum())


def _is_unique(strength: NDArray, columns: NDArray) -> bool:
    """Whether no two slots could change tokens with little loss."""
    paired = np.flatnonzero(columns >= 0)
    losses = _own(strength, columns)[paired, None] - strength[paired][:, columns[paired]]
    losses = losses + losses.T  # It is exactly zero between tokens that the module added.
    return bool(((losses > np.log(4)) | (losses == 0)).all())


def match(strength: NDArray, trace: Trace) -> NDArray | None:
    """For each slot the column of its token in `strength`, or -1. None if that is in doubt.

    Self-attention and hand-written cells blur the reach. So the usual order, or its reverse, gives
    way to another only where that is clearly better.
    """
    (slots, tokens), reaches = strength.shape, strength > NOTHING
    if reaches.sum(0).max() == reaches.sum(1).max() == 1:  # Nothing is blurred.
        return np.where(reaches.any(1), reaches.argmax(1), -1)
    if slots != tokens and not reaches.any():
        return None
    may_reverse = "flip" in trace.counts or not trace.has_rnn
    found, anyhow = _best_run(strength, [0, tokens - slots], may_reverse), np.full(slots, -1)
    rows, columns = scipy.optimize.linear_sum_assignment(strength, maximize=True)
    anyhow[rows] = np.where(strength[rows, columns] > NOTHING, columns, -1)

    def gain(rival: NDArray) -> float:
        gains = (_own(strength, rival) - _own(strength, found))[rival != found]
        return gains.mean() if len(gains) else 0.0

    def gaps(columns: NDArray) -> int:
        return int((_own(strength, columns) < NOTHING / 2).sum())

    caution, shifted = 1 if trace.has_rnn else 10, _best_run(strength, range(max(slots, tokens)))
    if gain(shifted) > np.log(1.5 * caution) or gaps(shifted) < gaps(found):
        found = shifted
    if gain(anyhow) > np.log(4 * caution) and _is_unique(strength, anyhow):
        found = anyhow
    # Where tokens are known to have moved or gone, the usual order has no benefit of the doubt.
    if gain(anyhow) > (1e-3 if trace.shuffles or slots != tokens else np.log(4 * caution)):
        return None
    if reaches.any():
        found = np.where(_own(strength, found) > NOTHING, found, -1)
    # A module may read a token twice.
    has_one_token = (reaches.sum(1) == 1) & trace.has_rnn
    is_clear = has_one_token | (_contrast(strength).max(1) > _CLEAR)
    return np.where((found < 0) & is_clear, strength.argmax(1), found)
