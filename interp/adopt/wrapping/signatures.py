"""The ways of calling a module that the names in its signature allow."""

import inspect
import re
from annotationlib import Format
from collections.abc import Iterator, Sequence
from itertools import product

import torch
from torch import nn

from interp.adopt.wrapping.arguments import Argument, Call, Content, Template
from interp.errors import InterpError

LENGTHS_NAME = re.compile(r"(^|_)(seq|x|sent)?_?len(s|gths?)?($|_)|^l$", re.IGNORECASE)
NEEDS_LETTERS = (
    "The module's {!r} seems to hold each word's letters. Say how words are spelled, with "
    "`letters=`."
)
SECOND_OF_PAIR = "its second part"
MASK_NAME = re.compile("mask", re.IGNORECASE)
STATE_NAME = re.compile(r"hidden|^h(x|0|_0)?$|state", re.IGNORECASE)
LETTERS_NAME = re.compile("char|letter", re.IGNORECASE)
_TIME_FIRST = (1, 0)


def forward_signature(module: nn.Module) -> inspect.Signature:
    """Its annotations may name types that are imported only for a type checker."""
    return inspect.signature(module.forward, annotation_format=Format.FORWARDREF)


def _forms_of_input(index: int) -> list[Argument]:
    """Numbers or ids, as a row for each text or as one value."""
    forms = product((torch.float32, torch.int64), ((), (-1,)))
    return [Argument("input", dtype, shape=shape, index=index) for dtype, shape in forms]


def _forms_of(name: str, inputs: Sequence[str], has_letters: bool) -> list[Argument | None]:
    if name in inputs:
        return [*_forms_of_input(inputs.index(name))]
    if has_letters and LETTERS_NAME.search(name):
        content: Content = "letter counts" if LENGTHS_NAME.search(name) else "letters"
        return [Argument(content, axes=axes) for axes in ((), _TIME_FIRST)]
    if re.search("token_type|segment", name):
        return [Argument("zero for each token", torch.int64)]
    if LENGTHS_NAME.search(name):
        return [Argument("lengths")]
    if MASK_NAME.search(name):
        forms = product((torch.bool, torch.float32), ((), _TIME_FIRST), ((), (-1,), (1,)))
        return [Argument(content, *form) for form in forms for content in ("mask", "padding mask")]
    return [None] if STATE_NAME.search(name) else []


def templates_for_call(
    call: Call, inputs: Sequence[str], takes_sentences: bool, has_letters: bool
) -> list[Template]:
    """The user's function gets each further input as a keyword, and so the letters."""
    args = Argument("words"), Argument("lengths"), Argument("mask")
    letters = {"letters": Argument("letters")} if has_letters else {}
    return [
        Template(args, dict(zip(inputs, forms, strict=True)) | letters, call, takes_sentences)
        for forms in product(*map(_forms_of_input, range(len(inputs))))
    ]


def templates_for_encoder() -> list[Template]:
    """A tokenizer's batch, as one argument or as keywords."""
    batch = {"input_ids": Argument("words"), "attention_mask": Argument("mask", torch.int64)}
    with_types = batch | {"token_type_ids": Argument("zero for each token", torch.int64)}
    return [Template((batch,)), Template((with_types,)), Template((), batch)]


def templates_from_names(
    module: nn.Module, inputs: Sequence[str], has_letters: bool
) -> Iterator[Template]:
    """The most usual first."""
    keywords = {}
    for name, parameter in list(forward_signature(module).parameters.items())[1:]:
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            continue
        forms, is_required = (
            _forms_of(name, inputs, has_letters),
            parameter.default is parameter.empty,
        )
        if is_required and not forms and LETTERS_NAME.search(name):
            raise InterpError(NEEDS_LETTERS.format(name))
        if is_required and not forms:
            raise InterpError(
                f"The module's forward needs {name!r}, and its name does not say what that is. "
                "Give one batch as your code passes it, with `example=`; or if it comes from the "
                "data, name its columns with `inputs=`."
            )
        if forms and (is_required or parameter.default is None or name in inputs):
            keywords[name] = forms
    # An input that is no parameter's can only travel in a tuple with the words.
    unnamed = [_forms_of_input(at) for at, name in enumerate(inputs) if name not in keywords]
    lengths = Argument("lengths", unconfirmed=SECOND_OF_PAIR)
    beside_words = [*product(*unnamed)] if unnamed else [(), (lengths,)]
    for takes_sentences, others, axes in product((False, True), beside_words, ((), _TIME_FIRST)):
        words = Argument("words", axes=axes)
        for values in product(*keywords.values()):
            first = (words, *others) if others else words
            kwargs = dict(zip(keywords, values, strict=True))
            yield Template((first,), kwargs, takes_sentences=takes_sentences)
