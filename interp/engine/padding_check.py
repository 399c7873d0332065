"""Where a module's padding was only assumed, the user's own texts show whether that matters."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from interp.adopt.wrapping import probes
from interp.adopt.wrapping.module_network import ModuleNetwork
from interp.adopt.wrapping.padding import assumption
from interp.data.example import Example
from interp.errors import InterpError
from interp.models.batching import by_length
from interp.models.model import Model

MOST_TEXTS = 100
# A prediction that changes was a toss-up, unless its probability moves by this much. Among only a
# few texts, it must also have been confident under one of the two paddings.
CLEAR_CHANGE, FEW_TEXTS, CONFIDENT = 0.25, 10, 0.95


def check_padding(
    model: Model, module: ModuleNetwork, texts: Sequence[Example], is_any_cut: bool
) -> list[str]:
    """Asks how texts were padded, if that changes a prediction. Else says what it does change."""
    padding, task, is_few = module.wiring.padding, model.task, len(texts) < FEW_TEXTS
    if not (padding.is_assumed and texts):
        return []
    if padding.length and is_any_cut and model.token_limit != model.max_tokens:
        raise InterpError(f"Some of these texts would be cut. {assumption(module)}")
    texts = texts[:MOST_TEXTS]
    if padding.length:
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
        both = _logits(module, texts), _logits(module.rewired(padding=other), texts)
    except InterpError:  # Then it cannot have been trained that way.
        return []
    first, second = map(task.probabilities, both)
    moved = np.abs(first - second).max(1)
    is_changed = [
        {*task.predictions(a)} != {*task.predictions(b)} for a, b in zip(*both, strict=True)
    ]
    is_confident = np.maximum(first, second).max(1) > CONFIDENT
    padding_these = (
        f"Padding {len(texts)} of these texts" if len(texts) > 1 else "Padding this text"
    )
    changes = f"changes {sum(is_changed)} of {len(texts)} predictions"
    if (is_changed & (moved > CLEAR_CHANGE) & (is_confident | (not is_few))).any():
        raise InterpError(f"{padding_these} {size} {changes}. {assumption(module)}")
    moves = f"moves a probability by {moved.mean():.2g} on average"
    return [f"{padding_these} {size} {moves}, and {changes}."]


def _logits(module: ModuleNetwork, texts: Sequence[Example]) -> NDArray:
    groups = list(by_length(texts, module, 2**14, len(texts)))
    frames = (probes.frame(module.wiring, [texts[row] for row in group]) for group in groups)
    logits = np.concatenate([module.logits(frame).numpy() for frame in frames])
    return logits[np.argsort(np.concatenate(groups))]
