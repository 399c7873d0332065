"""Getting a model: load, wrap, import or train."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from torch import nn

from interp.data.sources import as_data, read_dataset
from interp.data.tokenizers import Tokenize
from interp.data.vocabulary import Vocabulary, make_vocabulary
from interp.data.vocabulary_files import read_vocabulary
from interp.errors import settings_of
from interp.files import PathLike, require_vacant
from interp.models import checkpoint, importing, training
from interp.models.model import Model, find_device
from interp.models.recipe import Recipe
from interp.models.wrapping.probing import Overrides
from interp.models.wrapping.wrap import wrap_module
from interp.progress import Progress, silent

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
    encoding: str = "utf-8",
) -> Vocabulary:
    """From a file, tokens in id order, or a map from token to id, with its special tokens named."""
    if isinstance(source, Vocabulary):
        return source
    entries = (
        read_vocabulary(Path(source), encoding) if isinstance(source, str | os.PathLike) else source
    )
    return make_vocabulary(entries, pad=pad, unknown=unknown, start=start, end=end)


def wrap(
    module: nn.Module,
    *,
    vocab: Vocab,
    tokenizer: Tokenize | str,
    classes: Sequence[str] | None = None,
    max_tokens: int | None = None,
    **overrides: Any,
) -> Model:
    """Probe an unmodified module and make a model of it, or refuse it with the reason.

    `overrides` are embedding, call, logits, attention, pad_to, pad_side and lift.
    """
    stated = settings_of(Overrides, overrides)
    return wrap_module(module, vocabulary(vocab), tokenizer, classes, max_tokens, stated)


def import_weights(state: PathLike, *, preset: str, vocab: Vocab, **options: Any) -> Model:
    """A model from a saved state_dict.

    `options` are tokenizer, lowercase, settings, ignore, output_layer, classes and max_tokens.
    """
    return importing.import_weights(Path(state), preset, vocabulary(vocab), **options)


def train(
    arch: str,
    data: Any,
    *,
    out: PathLike | None = None,
    overwrite: bool = False,
    half: bool = False,
    device: str = "auto",
    progress: Progress = silent,
    **recipe: Any,
) -> Model:
    """Train a preset. `out` always holds the best epoch so far; `recipe` is as in `Recipe`."""
    settings, target, source = settings_of(Recipe, recipe), find_device(device), as_data(data)
    if out is not None:
        require_vacant(Path(out), overwrite)
        Path(out).parent.mkdir(parents=True, exist_ok=True)
    dataset = read_dataset(source, "train")
    fit = partial(
        training.train,
        arch,
        dataset,
        settings,
        labels=source.labels,
        device=target,
        progress=progress,
    )
    if out is None:
        return fit()
    fit(on_best=lambda model: checkpoint.save(model, out, overwrite=True, half=half))
    return load(Path(out))
