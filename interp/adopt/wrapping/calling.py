"""The ways of calling a module that the names in its signature allow."""

import inspect
import re
from collections.abc import Iterator, Sequence
from itertools import product

import torch
from torch import nn

from interp.adopt.wrapping.arguments import Call, Convention, Slot
from interp.errors import InterpError

LENGTHS_NAME = re.compile(r"(^|_)(seq|x|sent)?_?len(s|gths?)?($|_)|^l$", re.IGNORECASE)
_MASK_NAME = re.compile("mask", re.IGNORECASE)
_STATE_NAME = re.compile(r"hidden|^h(x|0|_0)?$|state", re.IGNORECASE)
_TIME_FIRST = (1, 0)


def _input_slots(index: int) -> list[Slot]:
    """Numbers or ids, as a row for each text or as one value."""
    forms = product((torch.float32, torch.int64), ((), (-1,)))
    return [Slot("input", dtype, shape=shape, index=index) for dtype, shape in forms]


def _choices(name: str, inputs: Sequence[str]) -> list[Slot | None]:
    if name in inputs:
        return [*_input_slots(inputs.index(name))]
    if LENGTHS_NAME.search(name):
        return [Slot("lengths")]
    if _MASK_NAME.search(name):
        forms = product((torch.bool, torch.float32), ((), _TIME_FIRST), ((), (-1,), (1,)))
        return [Slot(role, *form) for form in forms for role in ("mask", "padding")]
    return [None] if _STATE_NAME.search(name) else []


def own_conventions(call: Call, inputs: Sequence[str]) -> list[Convention]:
    """The user's function gets each further input as a keyword."""
    args = Slot("words"), Slot("lengths"), Slot("mask")
    forms = product(*map(_input_slots, range(len(inputs))))
    return [Convention(args, dict(zip(inputs, each, strict=True)), call) for each in forms]


def named_conventions(module: nn.Module, inputs: Sequence[str]) -> Iterator[Convention]:
    """The most usual first. Probes choose one."""
    options = {}
    for name, parameter in list(inspect.signature(module.forward).parameters.items())[1:]:
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            continue
        choices, required = _choices(name, inputs), parameter.default is parameter.empty
        if required and not choices:
            raise InterpError(
                f"The module's forward needs {name!r}, and its name does not say what that is. "
                "Give one batch as your code passes it, with `example=`; or if it comes from the "
                "data, name its columns with `inputs=`."
            )
        if choices and (required or parameter.default is None or name in inputs):
            options[name] = choices
    # An input that is no parameter's can only travel in a tuple with the words.
    others = [_input_slots(at) for at, name in enumerate(inputs) if name not in options]
    companions = [*product(*others)] if others else [(), (Slot("lengths"),)]
    for sentences, extra, axes in product((False, True), companions, ((), _TIME_FIRST)):
        words = Slot("words", axes=axes)
        for values in product(*options.values()):
            yield Convention(
                args=((words, *extra) if extra else words,),
                kwargs=dict(zip(options, values, strict=True)),
                takes_sentences=sentences,
                guesses_lengths=bool(extra) and not others,
            )
