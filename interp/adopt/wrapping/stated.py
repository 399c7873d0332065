"""What the user says of a module, and the wirings that this leaves open."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor

from interp import limits
from interp.adopt.tracing.trace import Source
from interp.adopt.wrapping import padding, special_tokens
from interp.adopt.wrapping.arguments import Call
from interp.adopt.wrapping.calling import OwnModule
from interp.adopt.wrapping.encoders import find_encoder
from interp.adopt.wrapping.examples import ExampleBatch, letters_in, read_example
from interp.adopt.wrapping.signatures import (
    templates_for_call,
    templates_for_encoder,
    templates_from_names,
)
from interp.adopt.wrapping.wiring import Attention, Batches, Outputs, Padding, Wiring
from interp.data.letters import Letters, Spell, own_width
from interp.data.tokenizers import Tokenize
from interp.data.vocabulary import Vocabulary
from interp.errors import InterpError, require_choice
from interp.models.spec import CHOICES, PadSide
from interp.models.task import Task
from interp.models.text import require_vocabulary


@dataclass(frozen=True)
class WrapOptions:
    """The keywords of `wrap`; docs/own-model.md describes each."""

    vocabulary: Vocabulary
    tokenizer: Tokenize
    classes: Sequence[str] | None
    max_tokens: int | None
    example: Any
    vectors: Tensor | None
    inputs: Mapping[str, Sequence[str]]
    sentences: Callable[[str], Sequence[str]] | None
    task: Task | None
    embedding: str | None
    call: Call | None
    logits: Source | None
    attention: Source | None
    batch_size: int | None
    pad_to: int | tuple[int, int] | None
    pad_side: PadSide | None
    lift: bool
    letters: Spell | None = None
    cut_side: PadSide | None = None
    is_side_assumed: bool = False  # Whether `pad_side` is only what is usual.

    def __post_init__(self) -> None:
        for size in self.pad_to if isinstance(self.pad_to, tuple) else [self.pad_to or 0]:
            limits.require_range("pad_to", size, 0, limits.TEXT_TOKENS)
        require_choice("pad_side", self.pad_side or "right", CHOICES["pad_side"])
        require_choice("cut_side", self.cut_side or "right", CHOICES["pad_side"])
        if self.batch_size is not None:
            limits.require_range("batch_size", self.batch_size, 1, limits.BATCH_SIZE)


class Candidate(NamedTuple):
    wiring: Wiring
    present: Tensor | None = None  # False where the user's example is padded.


def candidates(own: OwnModule, options: WrapOptions) -> list[Candidate]:
    """Each way of calling the module that the options allow, the most usual first."""
    pad_to, size, names = options.pad_to, options.batch_size, list(options.inputs)
    has_grid = isinstance(pad_to, tuple)
    vocabulary = special_tokens.with_padding(options.vocabulary, own.module)
    stated = Wiring(
        vocabulary,
        encoder=find_encoder(own.module),
        letters=_letters(own, options, vocabulary),
        batches=Batches(size, size) if size else Batches(),
        padding=_padding(pad_to, options.pad_side or "right"),
        outputs=Outputs(options.logits, are_values=bool(options.task and options.task.has_values)),
        attention=Attention(options.attention),
        most_tokens=options.max_tokens,
        # Ones are valid as numbers and as ids.
        sample_inputs=tuple(np.ones(len(each), np.float32) for each in options.inputs.values()),
    )
    if options.call:
        takes_sentences = has_grid or bool(options.sentences)
        templates = templates_for_call(options.call, names, takes_sentences, bool(stated.letters))
        found = [Candidate(replace(stated, template=each)) for each in templates]
    elif options.example is None:
        named = list(templates_from_names(own.module, names, bool(stated.letters)))
        named += templates_for_encoder() if stated.encoder else []
        found = [Candidate(replace(stated, template=each)) for each in named]
    else:
        found = _from_example(own, stated, options)
    found = [
        each for each in found if not pad_to or each.wiring.template.takes_sentences == has_grid
    ]
    if not found:
        raise InterpError("`pad_to=` takes a number for plain ids, and a pair for sentences.")
    require_vocabulary(found[0].wiring.vocabulary, len(stated.vocabulary), stated.padding.length)
    return found


def _letters(own: OwnModule, options: WrapOptions, vocabulary: Vocabulary) -> Letters | None:
    if options.letters is None:
        return None
    if options.sentences:
        raise InterpError("A model with both `letters=` and `sentences=` cannot be explained.")
    if width := own_width(options.letters, vocabulary):
        return Letters(vocabulary, options.letters, width)
    if options.example is None:
        raise InterpError(
            "How many letters does the module read of each word? Pad them to that number in "
            "`letters=`, or give one batch as `example=`."
        )
    shown = letters_in(own.module, options.example)
    return Letters(vocabulary, options.letters, shown.shape[2], may_cut=not shown[..., -1].any())


def _padding(size: int | tuple[int, int] | None, side: PadSide) -> Padding:
    if isinstance(size, tuple):
        return Padding(grid=size, cut=size)
    return Padding(size, side) if size else Padding()


def _from_example(own: OwnModule, stated: Wiring, options: WrapOptions) -> list[Candidate]:
    """With any length, and then with the example's, since the module may read no other."""
    vocabulary, names, takes_ids = stated.vocabulary, list(options.inputs), own.vectors is None
    letters = letters_in(own.module, options.example) if stated.letters else None
    batches = read_example(own.module, options.example, names, vocabulary.pad, own.vectors, letters)
    if takes_ids and vocabulary.pad is None and "pad" not in vocabulary.stated:
        vocabulary = replace(vocabulary, pad=special_tokens.padding_in([b.words for b in batches]))
        batches = read_example(own.module, options.example, names, vocabulary.pad, None, letters)

    def candidate(batch: ExampleBatch, size: Any) -> Candidate:
        side = options.pad_side or padding.side_of(batch.present) or "right"
        wiring = replace(stated, template=batch.template, padding=_padding(size, side))
        marked = (
            special_tokens.with_markers(vocabulary, batch, options.tokenizer)
            if takes_ids
            else vocabulary
        )
        inputs = tuple(each[0].numpy() for each in batch.inputs)
        return Candidate(replace(wiring, vocabulary=marked, sample_inputs=inputs), batch.present)

    found = [candidate(batch, options.pad_to) for batch in batches]
    for batch in batches if options.pad_to is None else ():
        shape = tuple(batch.present.shape[1:])
        found.append(candidate(batch, shape if len(shape) == 2 else shape[0]))
    return found
