"""Getting a model: load, wrap or import."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from torch import nn

from interp import defaults
from interp.adopt import importing
from interp.adopt.wrapping.calling import Call
from interp.adopt.wrapping.probing import Overrides
from interp.adopt.wrapping.readout import Source
from interp.adopt.wrapping.wrap import wrap_module
from interp.api.entry import entry_point
from interp.data.tokenizers import Tokenize
from interp.data.vocabulary import Vocabulary, make_vocabulary
from interp.data.vocabulary_files import read_vocabulary
from interp.files import PathLike
from interp.models import checkpoint
from interp.models.model import Model
from interp.models.spec import PadSide

Vocab = Vocabulary | PathLike | Iterable[str] | Mapping[str, int]


def load(source: PathLike, *, max_tokens: int | None = None) -> Model:
    """Open a checkpoint file, or the bundled "imdb-bilstm", "imdb-bigru" or "toy-bilstm"."""
    model = checkpoint.read(source)
    return model if max_tokens is None else replace(model, max_tokens=max_tokens)


def vocabulary(
    source: Vocab,
    *,
    pad: str | None = None,
    unknown: str | None = None,
    start: str | None = None,
    end: str | None = None,
    encoding: str = defaults.ENCODING,
) -> Vocabulary:
    """From a file, tokens in id order, or a map from token to id, with its special tokens named."""
    if isinstance(source, Vocabulary):
        return source
    entries = (
        read_vocabulary(Path(source), encoding) if isinstance(source, str | os.PathLike) else source
    )
    return make_vocabulary(entries, pad=pad, unknown=unknown, start=start, end=end)


@entry_point
def wrap(
    module: nn.Module,
    *,
    vocab: Vocab,
    tokenizer: Tokenize | str,
    classes: Sequence[str] | None = None,
    max_tokens: int | None = None,
    embedding: str | None = None,
    call: Call | None = None,
    logits: Source | None = None,
    attention: Source | None = None,
    pad_to: int = Overrides.pad_to,
    pad_side: PadSide = Overrides.pad_side,
    lift: bool = Overrides.lift,
) -> Model:
    """Probe an unmodified module and make a model of it, or refuse it with the reason.

    docs/own-model.md has the options.
    """
    stated = Overrides(embedding, call, logits, attention, pad_to, pad_side, lift)
    return wrap_module(module, vocabulary(vocab), tokenizer, classes, max_tokens, stated)


@entry_point
def import_weights(
    state: PathLike,
    *,
    preset: str,
    vocab: Vocab,
    tokenizer: str | None = None,
    lowercase: bool = False,
    settings: Mapping[str, Any] | None = None,
    ignore: Sequence[str] = (),
    output_layer: str | None = None,
    classes: Sequence[str] | None = None,
    max_tokens: int | None = None,
) -> Model:
    """A model from a saved state_dict. `settings` change choices of the preset."""
    return importing.import_weights(
        Path(state),
        preset,
        vocabulary(vocab),
        tokenizer=tokenizer,
        lowercase=lowercase,
        settings=settings or {},
        ignore=ignore,
        output_layer=output_layer,
        classes=classes,
        max_tokens=max_tokens,
    )
