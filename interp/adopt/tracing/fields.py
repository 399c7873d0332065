"""Measures which positions each slot of an attention stands for, where there are fewer slots.

A slot's receptive field is the stretch of positions that reach it. Fields overlap, so a position
is given to the slot in the middle of whose field it lies.
"""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

MEASURED_SLOTS = 5  # Convolutions and pooling are regular, so a line through these gives the rest.
_REACHES = 1e-7  # Of the gradient at the field's strongest position.


def slot_of_each_position(
    slots: Tensor, embedded: Tensor, is_known: bool
) -> NDArray[np.int64] | None:
    """-1 for a position that reaches no slot. None unless the fields follow each other evenly.

    `slots` are one example's weights, from a call with the routes `WHOLE_FIELDS`. `is_known`
    says that longer examples have shown them to be pooled.
    """
    fields = _fields(slots, embedded)
    if len(fields) < 2:
        return None
    numbers, firsts, lasts = np.array(fields).T
    reach = (lasts - firsts).max() / 2
    # A hand-written cell widens each field to an end of the input, or as far as it remembers.
    inner = (lasts - firsts)[(firsts > firsts.min()) & (lasts < lasts.max())]
    if not (is_known or (len(inner) and inner.min() >= 2 * reach - 1)):
        return None
    # The ends of the input cut some fields short.
    middles = np.where(firsts == firsts.min(), lasts - reach, (firsts + lasts) / 2)
    middles = np.where(lasts == lasts.max(), firsts + reach, middles)
    stride, first = np.polyfit(numbers, middles, 1)
    if not reach or abs(stride) < 0.99 or np.abs(first + stride * numbers - middles).max() > 1:
        return None
    positions = np.arange(embedded.shape[1])
    nearest = np.ceil(((positions - first) / stride).round(4) - 0.5).clip(0, len(slots) - 1)
    is_read = np.abs(positions - first - stride * nearest) < max(reach, abs(stride) / 2) + 0.25
    found = np.where(is_read, nearest, -1).astype(np.int64)
    # With padding on one side alone, the first middles lie outside the input.
    is_whole = len(np.unique(found[is_read])) == len(slots)
    return found if is_whole else evenly(len(positions), len(slots))[:: int(np.sign(stride))].copy()


def evenly(positions: int, slots: int) -> NDArray[np.int64]:
    return np.arange(positions) * slots // positions


def _fields(slots: Tensor, embedded: Tensor) -> list[tuple[int, int, int]]:
    """For some slots that are not masked: the number, and the first and last position."""
    live = slots.detach().cpu().nonzero()[:, 0].numpy()
    if not (slots.requires_grad and len(live)):
        return []
    found = []
    for number in np.unique(live[np.linspace(0, len(live) - 1, MEASURED_SLOTS, dtype=int)]):
        (gradient,) = torch.autograd.grad(
            slots[number], embedded, retain_graph=True, materialize_grads=True
        )
        sizes = gradient[0].double().norm(dim=1).nan_to_num(0).cpu().numpy()
        if len(reached := np.flatnonzero(sizes > _REACHES * sizes.max())):
            found.append((number, reached[0], reached[-1]))
    return found
