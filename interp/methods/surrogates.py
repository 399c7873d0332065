"""What LIME and Kernel SHAP share: copies of an example with some of its units removed."""

import numpy as np
from numpy.typing import NDArray

from interp import limits
from interp.errors import InterpError
from interp.methods.protocol import Cases

Masks = NDArray[np.bool_]
"""[samples, units]; True where a unit is kept."""


def require_short(name: str, units: int) -> None:
    if units > limits.SURROGATE_TOKENS:
        raise InterpError(
            f"{name} takes up to {limits.SURROGATE_TOKENS:,} tokens or steps. Leave it out, or for "
            "texts pass `max_tokens=`."
        )


def draw_masks(random: np.random.Generator, kept: NDArray, units: int) -> Masks:
    """Each keeps so many units, chosen at random."""
    return random.permuted(np.arange(units) < kept[:, None], axis=1)


def targets_under(cases: Cases, index: int, masks: Masks) -> NDArray:
    """A short text has few subsets, and each is run once."""
    packed = np.packbits(masks, axis=1)
    keys = packed.view(f"V{packed.shape[1]}")[:, 0]
    _, firsts, copies = np.unique(keys, return_index=True, return_inverse=True)
    return cases.target(index, [cases.without(index, ~mask) for mask in masks[firsts]])[copies]
