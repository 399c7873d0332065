"""Getting a model: load, wrap or import."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from interp import defaults
from interp.adopt import importing
from interp.adopt.keras import models as keras_models
from interp.adopt.repair_mark import has_mark
from interp.adopt.tracing.trace import Source
from interp.adopt.wrapping.arguments import Call
from interp.adopt.wrapping.lifting import assumed_padding, first_difference
from interp.adopt.wrapping.signal_wrap import SignalOptions, wrap_signal_module
from interp.adopt.wrapping.stated import WrapOptions
from interp.adopt.wrapping.wrap import wrap_module
from interp.api.entry import entry_point
from interp.data.embeddings import read_vectors
from interp.data.hugging_face import HuggingFaceTokenizer, is_hugging_face
from interp.data.letters import Spell
from interp.data.tokenizers import Tokenize, Tokenizer, sample_tokens
from interp.data.vocabulary import PAD, Vocabulary, make_vocabulary
from interp.data.vocabulary_files import read_vocabulary
from interp.errors import InterpError, blaming
from interp.files import PathLike
from interp.models import checkpoint
from interp.models.classification import SINGLE_LABEL
from interp.models.model import Model, class_names, require_model
from interp.models.presets import preset_named
from interp.models.spec import PadSide
from interp.models.tasks import TaskName, task_named
from interp.models.text import TextDomain, require_vocabulary
from interp.outputs import OutputFile

Vocab = Vocabulary | PathLike | Iterable[str] | Mapping[str, int]
Vectors = Tensor | np.ndarray | nn.Embedding | PathLike


@entry_point
def load(
    source: PathLike, *, max_tokens: int | None = None, tokenizer: Tokenize | None = None
) -> Model:
    """Open a checkpoint file, or the bundled "imdb-bilstm", "imdb-bigru", "toy-bilstm" or
    "events-bilstm".

    A model that was saved with a `tokenizer` function of the user's own needs it again.
    """
    own = HuggingFaceTokenizer(tokenizer) if is_hugging_face(tokenizer) else tokenizer
    model = checkpoint.read(source, own)
    if not isinstance(model.domain, TextDomain):
        _require_absent("texts", max_tokens=max_tokens, tokenizer=tokenizer)
        return model
    if isinstance(model.text.tokenizer, checkpoint.AbsentTokenizer):
        model.text.tokenizer("")
    if max_tokens is None:
        return model
    return replace(model, domain=replace(model.text, max_tokens=max_tokens))


@entry_point
def save(model: Model, path: PathLike, *, overwrite: bool = False, half: bool = False) -> None:
    """Write a checkpoint atomically. `half` rounds the weights to float16."""
    require_model(model)
    output = OutputFile(path, overwrite)
    if where := first_difference(model):
        raise InterpError(
            f"No built-in architecture reproduces this module: the closest differs on {where}. "
            "So it has no checkpoint. Keep its weights, and wrap it anew."
        )
    model = replace(model, origin={**model.origin, **assumed_padding(model)})
    output.write(checkpoint.as_bytes(model, half))
    output.finish()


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


def _vocabulary_and_tokenizer(vocab: Vocab | None, tokenizer: Any) -> tuple[Vocabulary, Any]:
    if is_hugging_face(tokenizer):
        own = HuggingFaceTokenizer(tokenizer)
        return own.vocabulary(None if vocab is None else vocabulary(vocab)), own
    return vocabulary(vocab), tokenizer  # type: ignore[arg-type]


def _usable_tokenizer(tokenizer: Tokenize | str) -> Tokenize:
    if isinstance(tokenizer, str) or tokenizer is str.split:
        return Tokenizer(tokenizer if isinstance(tokenizer, str) else "whitespace")
    try:
        sample_tokens(tokenizer)
    except InterpError as error:
        # A function may fail on the sample alone, if it knows only its own kind of text.
        if not (error.__cause__ and callable(tokenizer)):
            raise
    return tokenizer


def _vector_table(vectors: Vectors | None, words: Vocabulary) -> Tensor | None:
    """A word that a file lacks gets zeros."""
    if vectors is None:
        return None
    if isinstance(vectors, str | os.PathLike):
        found = read_vectors(vectors, words.ids, 100)
        missing = np.zeros_like(next(iter(found.values())))
        vectors = np.stack([found.get(word, missing) for word in words.tokens])
    with blaming("`vectors=` is not a table of numbers", "Give [vocabulary, size], or a file."):
        table = torch.as_tensor(getattr(vectors, "weight", vectors)).detach().float().clone()
        (rows, _) = table.shape
    require_vocabulary(words, rows, 0)
    return table


def _spelling(letters: Any) -> Spell | None:
    """A vocabulary of letters spells a word letter by letter."""
    if letters is None or callable(letters):
        return letters
    if isinstance(letters, Mapping) and 0 not in letters.values():
        letters = {PAD: 0, **letters}
    alphabet = vocabulary(letters)
    if alphabet.pad not in (None, 0):
        raise InterpError("The letters' padding must have id 0, or `letters=` must pad by itself.")
    return lambda word: alphabet.encode(list(word)).tolist()


def _require_absent(kind: str, **options: object) -> None:
    for name, value in options.items():
        if value is not None:
            raise InterpError(f"`{name}=` is for models of {kind}. Leave it out.")


def _output_names(
    classes: Sequence[str] | None, outputs: Sequence[str] | None
) -> Sequence[str] | None:
    if classes is not None and outputs is not None:
        raise InterpError("`classes=` and `outputs=` both name the outputs. Give one of them.")
    return classes if outputs is None else _names(outputs)


def _names(names: Any) -> list[str] | None:
    return None if names is None else [names] if isinstance(names, str) else [*map(str, names)]


@entry_point
def wrap(
    module: Any,
    *,
    vocab: Vocab | None = None,
    tokenizer: Tokenize | str | None = None,
    classes: Sequence[str] | None = None,
    outputs: Sequence[str] | None = None,
    unit: str | None = None,
    channels: Sequence[str] | None = None,
    reference: Any = None,
    max_tokens: int | None = None,
    example: Any = None,
    vectors: Vectors | None = None,
    inputs: Mapping[str, str | Sequence[str]] | None = None,
    sentences: Callable[[str], Sequence[str]] | None = None,
    letters: Spell | Vocab | None = None,
    task: TaskName | None = None,
    embedding: str | None = None,
    call: Call | None = None,
    logits: Source | None = None,
    attention: Source | None = None,
    batch_size: int | None = None,
    pad_to: int | tuple[int, int] | None = None,
    pad_side: PadSide | None = None,
    cut_side: PadSide | None = None,
    lift: bool = True,
) -> Model:
    """Probe an unmodified module and make a model of it, or refuse it with the reason.

    `example` is one batch, as the user's code passes it. Without a vocabulary and a tokenizer, the
    module reads signals. docs/own-model.md and docs/signals.md have the options.
    """
    is_keras = keras_models.is_keras(module)
    module = keras_models.as_module(module) if is_keras else module
    stated_task, names = task_named(task, unit), _output_names(classes, outputs)
    columns = {name: tuple(_names(each) or ()) for name, each in (inputs or {}).items()}
    if vocab is None and tokenizer is None:
        if example is None or stated_task is None:
            raise InterpError(
                "A model of texts needs `vocab=` and `tokenizer=`. A model of signals needs "
                "`example=`, and `task=`: single-label, multi-label or regression."
            )
        _require_absent("texts", max_tokens=max_tokens, vectors=vectors, sentences=sentences)
        _require_absent("texts", embedding=embedding, call=call, pad_to=pad_to, pad_side=pad_side)
        _require_absent("texts", letters=letters, cut_side=cut_side)
        signal = SignalOptions(
            example,
            stated_task,
            names,
            _names(channels),
            reference,
            columns,
            logits,
            attention,
            batch_size,
            lift,
        )
        return wrap_signal_module(module, signal)
    _require_absent("signals", channels=channels, reference=reference)
    if tokenizer is None and is_keras:
        tokenizer = keras_models.implied_tokenizer(vocabulary(vocab))  # type: ignore[arg-type]
    if tokenizer is None:
        raise InterpError("A model of texts needs the `tokenizer=` that it was trained with.")
    words, tokenizer = _vocabulary_and_tokenizer(vocab, tokenizer)
    options = WrapOptions(
        vocabulary=words,
        tokenizer=_usable_tokenizer(tokenizer),
        classes=names,
        max_tokens=max_tokens,
        example=example,
        vectors=_vector_table(vectors, words),
        inputs=columns,
        sentences=sentences,
        task=stated_task,
        embedding=embedding,
        logits=logits,
        attention=attention,
        batch_size=batch_size,
        call=call,
        pad_to=pad_to,
        pad_side=pad_side,
        lift=lift,
        letters=_spelling(letters),
        cut_side=cut_side,
    )
    return wrap_module(module, keras_models.with_usual(module, options) if is_keras else options)


@entry_point
def import_weights(
    state: PathLike,
    *,
    preset: str,
    vocab: Vocab | None = None,
    tokenizer: Tokenize | str | None = None,
    lowercase: bool = False,
    settings: Mapping[str, Any] | None = None,
    ignore: Sequence[str] = (),
    output_layer: str | None = None,
    classes: Sequence[str] | None = None,
    max_tokens: int | None = None,
    vectors: Vectors | None = None,
    task: TaskName | None = None,
    unit: str | None = None,
) -> Model:
    """A model from a saved state_dict. `settings` change choices of the preset."""
    words, tokenizer = _vocabulary_and_tokenizer(vocab, tokenizer)
    path, table = Path(state), _vector_table(vectors, words)
    classifier = importing.read_classifier(
        path, preset, settings or {}, ignore, output_layer, table
    )
    chosen = tokenizer or preset_named(preset).tokenizer or importing.implied_tokenizer(words)
    stated_task = task_named(task, unit)
    if stated_task and stated_task.has_values:
        spec = replace(classifier.spec, has_values=True)
        classifier = checkpoint.assemble(spec, classifier.state_dict())
    model = Model(
        path.stem,
        classifier,
        TextDomain(
            words, Tokenizer(chosen, lowercase) if isinstance(chosen, str) else chosen, max_tokens
        ),
        class_names(classes, classifier.spec.logit_count, classifier.spec.has_values),
        {"made_by": "import", "source": path.name, "preset": preset},
        () if classifier.spec.learned_score else (importing.NO_ATTENTION_WEIGHTS,),
        stated_task=SINGLE_LABEL if stated_task and classifier.one_logit else stated_task,
        source=path,
    )
    model = model.marked_as_repaired() if has_mark(path) else model
    return model.calibrated(classifier.trial_examples(16))
