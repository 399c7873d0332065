"""Recognises a Keras model, and fills in what is usual for one."""

import string
from dataclasses import replace
from typing import Any

from torch import Tensor, nn

from interp.adopt import importing
from interp.adopt.keras import tensorflow
from interp.adopt.wrapping.arguments import as_tensor, leaves, map_leaves
from interp.adopt.wrapping.padding import side_of
from interp.adopt.wrapping.stated import WrapOptions
from interp.data.vocabulary import Vocabulary
from interp.errors import InterpError


def is_keras(model: object) -> bool:
    return any(kind.__module__.startswith(("keras.", "tf_keras.")) for kind in type(model).__mro__)


def as_module(model: Any) -> nn.Module:
    if not isinstance(model, nn.Module):
        raise InterpError(
            "This Keras model does not run on torch. Save it as a .keras file. Then load that in "
            "Keras 3, with KERAS_BACKEND=torch set before Keras is imported."
        )
    from interp.adopt.keras.module import KerasModule

    if not model.built:
        raise InterpError("This Keras model has no weights yet. Load or train it first.")
    for layer in model.modules():
        tensorflow.require_none_called_by(layer)
    return KerasModule(model)


def implied_tokenizer(vocabulary: Vocabulary) -> str:
    """Keras's tokenizers leave a vocabulary in lower case and without marks."""
    words = (token for at, token in enumerate(vocabulary.tokens) if at not in vocabulary.special)
    letters = set("".join(words))
    marks = letters & set(string.punctuation)
    if marks <= {"'"} and not any(map(str.isupper, letters)):
        return "keras-legacy" if marks else "keras"
    return importing.implied_tokenizer(vocabulary)


def with_usual(module: Any, options: WrapOptions) -> WrapOptions:
    """Id 0 is padding. TextVectorization pads and cuts on the right, pad_sequences on the left."""
    vocabulary, side = options.vocabulary, options.pad_side
    if vocabulary.pad is None and "pad" not in vocabulary.stated:
        vocabulary = replace(vocabulary, pad=0)
    example = map_leaves(options.example, lambda leaf, _: as_tensor(leaf))
    for _, ids in leaves(example)[:1] if side is None else ():
        side = side_of(ids.ne(vocabulary.pad or 0)) if isinstance(ids, Tensor) else None
    length = module.steps if options.pad_to is None else options.pad_to
    is_assumed = side is None and bool(length)
    if is_assumed:
        side = "right" if vocabulary.tokens[:2] == ("", "[UNK]") else "left"
    return replace(
        options,
        vocabulary=vocabulary,
        example=example,
        pad_to=length,
        pad_side=side,
        cut_side=options.cut_side or side,
        is_side_assumed=is_assumed,
    )
