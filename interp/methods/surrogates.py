"""Runs Captum's sampling methods on masks of kept tokens, through the fast forward pass."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from interp import limits
from interp.errors import InterpError
from interp.methods.protocol import Cases
from interp.seeding import seeded


def fit_surrogates(cases: Cases, name: str, explainer: Callable[[Callable], Any]) -> list[NDArray]:
    return [_fit(cases, index, name, explainer) for index in range(len(cases.ids))]


def _fit(cases: Cases, index: int, name: str, explainer: Callable[[Callable], Any]) -> NDArray:
    ids = cases.ids[index]
    if len(ids) == 1:  # Nothing to sample: the token accounts for the whole difference.
        return np.diff(cases.target(index, [ids[:0], ids]))
    if len(ids) > limits.SURROGATE_TOKENS:
        raise InterpError(
            f"{name} takes up to {limits.SURROGATE_TOKENS:,} tokens. Pass `max_tokens=`."
        )

    def target(kept: Tensor) -> Tensor:
        return torch.from_numpy(
            cases.target(index, [cases.examples[index].only(row > 0) for row in kept.numpy()])
        )

    seed = int(cases.random(index, name).integers(limits.SEED))
    with seeded(seed, torch.device("cpu")):
        scores = explainer(target).attribute(
            torch.ones(1, len(ids)), n_samples=2 * len(ids) + 500, perturbations_per_eval=500
        )
    return scores[0].numpy()
