"""Chooses among the ways of calling a module, or says why none works."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import torch

from interp.adopt.wrapping import traits
from interp.adopt.wrapping.arguments import Call, Convention
from interp.adopt.wrapping.calling import named_conventions, own_conventions
from interp.adopt.wrapping.learning import Lesson, lessons
from interp.adopt.wrapping.module_network import ModuleNetwork
from interp.adopt.wrapping.probes import Probes
from interp.adopt.wrapping.probing import Attempt, Pointers, numbers_in, stored_numbers
from interp.adopt.wrapping.runner import Host, Runner
from interp.devices import is_out_of_memory
from interp.errors import InterpError, first_line
from interp.models.model import require_vocabulary

_ROOMY_GRID = (300, 64)


@dataclass(frozen=True)
class Hints:
    """What the user says of how the module is called."""

    pointers: Pointers
    example: Any
    call: Call | None
    inputs: Mapping[str, Sequence[str]]
    grid: tuple[int, int] | None
    takes_sentences: bool  # Known for sure.


class Connection(NamedTuple):
    network: ModuleNetwork
    attempt: Attempt
    lesson: Lesson | None


def connect(host: Host, probes: Probes, hints: Hints) -> Connection:
    failures: list[tuple[int, Exception]] = []
    working: list[tuple[float, Connection]] = []
    for attempt, lesson in _attempts(host, probes, hints):
        convention = attempt.runner.convention
        if working and convention.args != working[0][1].attempt.runner.convention.args:
            break  # Only other forms of a mask are still worth comparing.
        try:
            network = attempt.connect([len(lesson.present)] if lesson else [])
            if convention.guesses_lengths:
                traits.require_lengths(network, attempt.probes)
        except Exception as error:  # The wrong convention can make a module raise anything.
            if is_out_of_memory(error):
                raise
            is_long_shot = convention.takes_sentences and not (lesson or hints.takes_sentences)
            failures.append((-1 if is_long_shot else attempt.passed, error))
            continue
        doubt = 0.0 if lesson or hints.call else traits.attention_on_masked(network, attempt.probes)
        working.append((doubt, Connection(network, attempt, lesson)))
        if not doubt:
            break
    if working:
        return min(working, key=lambda pair: pair[0])[1]
    passed, furthest = max(failures, key=lambda failure: failure[0])
    if passed < Attempt.FOUND_LOGITS and (
        length := _only_length(host, probes, hints, failures[0][1])
    ):
        raise InterpError(
            f"The module reads only texts that are padded to {length} tokens. Pass "
            f"`pad_to={length}` and the `pad_side=` used in training, or `example=`."
        )
    if isinstance(furthest, InterpError):
        raise furthest
    raise _diagnosis(host, probes, hints, furthest) from furthest


def _attempts(host: Host, probes: Probes, hints: Hints) -> Iterator[tuple[Attempt, Lesson | None]]:
    names, pad = list(hints.inputs), probes.vocabulary.pad
    # Ones are valid as numbers and as ids.
    ones = tuple(np.ones(len(columns), np.float32) for columns in hints.inputs.values())

    def attempt(convention: Convention, probes: Probes, grid: tuple[int, int] | None) -> Attempt:
        grid = grid or hints.grid
        runner = Runner(convention, pad, least_grid=grid or (1, 1))
        if convention.takes_sentences:
            probes = replace(probes, grid=grid or _ROOMY_GRID, pad_to=0)
        return Attempt(host, runner, probes, hints.pointers)

    if hints.call:
        for convention in own_conventions(hints.call, names):
            convention = replace(convention, takes_sentences=hints.takes_sentences)
            yield attempt(convention, replace(probes, inputs=ones), None), None
    elif hints.example is None:
        for convention in named_conventions(host.module, names):
            if convention.takes_sentences or not hints.takes_sentences:
                yield attempt(convention, replace(probes, inputs=ones), None), None
    else:
        table = host.fed_vectors
        padding = (
            pad if table is None else torch.zeros_like(table[0]) if pad is None else table[pad]
        )
        found = lessons(host.module, hints.example, names, padding)
        for is_fixed in (False, True):  # The module may read no other shape than the example's.
            for lesson in found:
                own = replace(probes, inputs=tuple(each[0].numpy() for each in lesson.inputs))
                sentences, time = lesson.present.shape[-2:]
                if is_fixed and not probes.pad_to:
                    own = replace(
                        own, pad_to=time, pad_side=traits.side_of(lesson.present) or probes.pad_side
                    )
                has_grid = is_fixed and lesson.convention.takes_sentences
                yield (
                    attempt(lesson.convention, own, (sentences, time) if has_grid else None),
                    lesson,
                )


def _only_length(host: Host, probes: Probes, hints: Hints, failure: Exception) -> int | None:
    """A length that the module keeps, or names in its error, and at which it works."""
    if probes.pad_to or hints.example is not None or probes.vocabulary.pad is None:
        return None
    for length in dict.fromkeys([*stored_numbers(host.module).values(), *numbers_in(failure)]):
        with suppress(Exception):
            next(_attempts(host, replace(probes, pad_to=length), hints))[0].connect()
            return length
    return None


def _diagnosis(host: Host, probes: Probes, hints: Hints, failure: Exception) -> InterpError:
    rows = [len(part.weight) for part in host.modules() if isinstance(part, torch.nn.Embedding)]
    if rows and max(rows) < len(probes.vocabulary):
        require_vocabulary(probes.vocabulary, max(rows), 0)
    if not rows and host.fed_vectors is None:
        cure = "It has no nn.Embedding: if it is fed pretrained vectors, give them with `vectors=`."
    elif hints.example is None and not hints.call:
        cure = "Give one batch as your code passes it, with `example=`."
    else:
        cure = "Say how to run it, with `call=lambda module, ids, lengths, mask: ...`."
    return InterpError(f"The module failed on a made-up text ({first_line(failure)}). {cure}")
