"""Where a module's padding was only assumed, the user's own texts show whether that matters."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from numpy.typing import NDArray

from interp.adopt.wrapping.module_network import ModuleNetwork
from interp.adopt.wrapping.padding import assumption, other_side
from interp.adopt.wrapping.wiring import Padding
from interp.data.example import Example
from interp.errors import InterpError
from interp.models.checkpoint import assemble
from interp.models.model import Model
from interp.models.network import Network

MOST_TEXTS = 100
# A prediction that changes was a toss-up, unless its probability moves by this much. Among only a
# few texts, it must also have been confident under one of the two paddings.
CLEAR_CHANGE, FEW_TEXTS, CONFIDENT = 0.25, 10, 0.95


def padding_of(model: Model) -> Padding:
    if model.wiring:
        return model.wiring.padding
    return Padding(model.network.pad_to, is_assumed="assumed_padding" in model.origin)


def check_padding(model: Model, texts: Sequence[Example], is_any_cut: bool) -> list[str]:
    """Asks how texts were padded, if that changes a prediction. Else says what it does change."""
    padding, task, is_few = padding_of(model), model.task, len(texts) < FEW_TEXTS
    if not ((padding.is_assumed or padding.is_side_assumed) and texts):
        return []
    question = assumption(padding, model.text.sentences is not None)
    question += "" if model.wrapped else " Make the checkpoint again with that option."
    if (
        padding.is_assumed
        and padding.length
        and is_any_cut
        and model.text.token_limit(model.network) != model.text.max_tokens
    ):
        raise InterpError(f"Some of these texts would be cut. {question}")
    texts = texts[:MOST_TEXTS]
    if padding.is_side_assumed:
        other, size = replace(padding, side=other_side(padding)), f"on the {other_side(padding)}"
    elif padding.length:
        other, size = replace(padding, length=0), f"to {padding.length} tokens"
    elif sentences := [np.bincount(text.groups) for text in texts if text.groups is not None]:
        grid = max(map(len, sentences)) + 2, max(int(each.max()) for each in sentences) + 2
        other, size = replace(padding, grid=grid), "to {} sentences of {} words".format(*grid)
    else:  # A fixed length is usually one that most texts fit into.
        most = int(np.quantile([len(text) for text in texts], 0.8, method="higher"))
        texts = [text for text in texts if len(text) <= most]
        other = replace(padding, length=most + max(5, most // 10) + model.vocabulary.markers)
        size = f"to {other.length} tokens"
    try:
        both = _logits(model, padding, texts), _logits(model, other, texts)
    except InterpError:  # Then it cannot have been trained that way.
        return []
    first, second = map(task.probabilities, both)
    moved = np.abs(first - second).max(1)
    is_changed = task.differ(*both)
    is_confident = np.maximum(first, second).max(1) > CONFIDENT
    padding_these = (
        f"Padding {len(texts)} of these texts" if len(texts) > 1 else "Padding this text"
    )
    changes = f"changes {sum(is_changed)} of {len(texts)} predictions"
    if (is_changed & (moved > CLEAR_CHANGE) & (is_confident | (not is_few))).any():
        raise InterpError(f"{padding_these} {size} {changes}. {question}")
    moves = f"moves a probability by {moved.mean():.2g} on average"
    return [f"{padding_these} {size} {moves}, and {changes}."]


def _padded(model: Model, padding: Padding) -> Network:
    if isinstance(model.wrapped, ModuleNetwork):
        return model.wrapped.rewired(padding=padding)
    assert model.network.spec
    choices = (
        model.origin["assumed_padding"]
        if padding.length
        else {"packed": True, "masked": True, "pad_side": "right"}
    )
    return assemble(
        replace(model.network.spec, pad_to=padding.length, **choices), model.state_dict()
    )


@torch.no_grad()
def _logits(model: Model, padding: Padding, texts: Sequence[Example]) -> NDArray:
    return replace(model, network=_padded(model, padding)).logits(texts).numpy()
