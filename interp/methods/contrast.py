"""Which class each text is explained for, and against which."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from interp.data.labels import Truth, canonical
from interp.engine.options import Options
from interp.errors import InterpError
from interp.models.model import Model

LABEL = "label"


def _means_label(model: Model, choice: int | str | None) -> bool:
    """A class of that name comes first."""
    return canonical(choice) == LABEL and LABEL not in map(canonical, model.classes)


def class_name(model: Model, choice: int | str | None) -> str | None:
    if choice is None:
        return None
    return LABEL if _means_label(model, choice) else model.classes[model.class_index(choice)]


def require_contrast(model: Model, options: Options, has_labels: bool) -> None:
    choices = options.target_class, options.against
    by_label = any(_means_label(model, each) for each in choices)
    if not model.task.has_rivals and (by_label or options.against is not None):
        raise InterpError(
            f"A {model.task.name} model's outputs are no rivals. Name one with `target_class=`."
        )
    if by_label and not has_labels:
        raise InterpError("An example's own label is known only to an analysis of labelled data.")
    explained, against = (class_name(model, each) for each in choices)
    if against is not None and against == explained:
        raise InterpError("`target_class=` and `against=` are the same class. Choose two.")


def choose_classes(
    model: Model, options: Options, logits: NDArray, truths: Sequence[Truth]
) -> tuple[NDArray, NDArray | None]:
    """A text without a label gets its prediction. No class stands against itself: the most
    probable other one does."""

    def chosen(choice: int | str | None) -> NDArray:
        classes = model.task.usual_explained(logits)
        if _means_label(model, choice):
            pairs = zip(truths, classes, strict=True)
            return np.array([own if truth is None else truth for truth, own in pairs])
        return classes if choice is None else np.full_like(classes, model.class_index(choice))

    explained = chosen(options.target_class)
    if options.against is None:
        return explained, None
    others = np.where(np.arange(logits.shape[1]) == explained[:, None], -np.inf, logits)
    against = chosen(options.against)
    return explained, np.where(against == explained, others.argmax(1), against)
