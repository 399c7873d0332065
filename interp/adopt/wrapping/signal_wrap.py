"""From a live module of floats to a model of signals."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import nn

from interp.adopt.tracing.placement import RNN_CALLS, is_packed
from interp.adopt.tracing.trace import Changes, Source
from interp.adopt.wrapping import probes, requirements
from interp.adopt.wrapping.calling import OwnModule
from interp.adopt.wrapping.choosing import doubt_about_mask, failure_of, working_calls
from interp.adopt.wrapping.copying import own_copy, unwrapped
from interp.adopt.wrapping.discovery import discover
from interp.adopt.wrapping.module_network import ModuleNetwork
from interp.adopt.wrapping.signal_examples import (
    MOST_WINDOWS,
    Reading,
    is_data,
    readings_of_batch,
    readings_of_data,
)
from interp.adopt.wrapping.wiring import Attention, Batches, Outputs, Signal, Wiring
from interp.adopt.wrapping.wrap import as_model, has_convolution, with_traits
from interp.data.corpus import Corpus
from interp.data.example import Example
from interp.data.signals.channels import Channels
from interp.data.signals.form import Form
from interp.data.signals.sources import read_signals
from interp.data.sources import as_data
from interp.devices import CPU, seeded
from interp.errors import InterpError, first_line, listing
from interp.models.model import Model
from interp.models.signals import SignalDomain, survey
from interp.models.task import Task


@dataclass(frozen=True)
class SignalOptions:
    """The keywords of `wrap`; docs/signals.md describes each."""

    example: Any
    task: Task
    classes: Sequence[str] | None
    channels: Sequence[str] | None
    reference: Any
    inputs: Mapping[str, tuple[str, ...]]
    logits: Source | None
    attention: Source | None
    batch_size: int | None
    lift: bool


@torch.enable_grad()
def wrap_signal_module(given: nn.Module, options: SignalOptions) -> Model:
    module, _ = unwrapped(given)
    own = own_copy(module, None)
    with seeded(0, CPU):
        network, reading = _choose(own, list(_readings(own.module, options)), options)
    form = replace(reading.form, input_columns=options.inputs, has_values=options.task.has_values)
    corpus = _reference(reading, form, options)
    names = options.channels or getattr(corpus, "channels", None)
    channels = Channels.of(survey(corpus), names)
    if not any(channels.deviations):
        raise InterpError(
            "The example is constant, so it does not show what is usual for each channel. Give "
            "real windows as `example=`, or the training windows as `reference=`."
        )
    windows = _usable([corpus.items[row] for row in corpus.fair_order(MOST_WINDOWS)], reading)
    assert network.wiring.signal
    signal = replace(network.wiring.signal, windows=tuple(windows))
    with seeded(0, CPU):
        network = with_traits(network.rewired(signal=signal))
    network.call_plainly(probes.frame(network.wiring, windows[:1]))
    domain = SignalDomain(channels, form, signal.only_length)
    fits = form.has_values and len(corpus.outputs) == network.wiring.outputs.count
    classes = options.classes or (corpus.outputs if fits else None)
    model = as_model(given, network, domain, classes, options.task, options.lift)
    notes = (*model.notes, *_held_inputs(form))
    return replace(model, notes=notes).calibrated(windows)


def _readings(module: nn.Module, options: SignalOptions) -> Iterator[Reading]:
    found = list(
        readings_of_data(module, options.example, options.inputs)
        if is_data(options.example)
        else readings_of_batch(module, options.example)
    )
    if not found:
        raise InterpError(
            "`example=` is no batch of windows of two steps or more. Give one as your code passes "
            "it to the module, with a row for each window in every argument."
        )
    # Those that fit the names come first, and the others only show that the names are wrong.
    count = len(options.channels or ())
    yield from sorted(found, key=lambda each: each.windows[0].values.shape[1] != count)


def _choose(
    own: OwnModule, readings: Sequence[Reading], options: SignalOptions
) -> tuple[ModuleNetwork, Reading]:
    """Short windows are quick, and tell the steps from any other axis. Some modules read none."""
    refusals: list[tuple[bool, InterpError]] = []
    for lengths_near in (_short_lengths, _similar_lengths, _same_length):
        for reading in readings:
            steps = max(map(len, reading.windows))
            wiring = _wiring(reading, lengths_near(steps), options)
            for working in working_calls(own, [wiring]):
                try:
                    return _discovered(own, working), reading
                except InterpError as refusal:
                    is_beside = reading.form.window != readings[0].form.window
                    refusals.append((is_beside, _one_step(own, working) or refusal))
        # A smaller argument may have been taken for the window only since that was too short.
        if not (all(is_beside for is_beside, _ in refusals) or has_convolution(own)):
            break
    if refusals:
        raise min(refusals, key=lambda each: each[0])[1]
    steps = max(map(len, readings[0].windows))
    failure = failure_of(own, _wiring(readings[0], _same_length(steps), options))
    assert failure
    if failure.__cause__ is None:
        raise failure
    raise InterpError(
        f"The module failed on a window like the example's ({first_line(failure.__cause__)}), on "
        "the CPU. Check the channels, and give one batch as your code passes it, with `example=`."
    ) from failure.__cause__


def _short_lengths(steps: int) -> tuple[int, ...]:
    return probes.LENGTHS


def _similar_lengths(steps: int) -> tuple[int, ...]:
    return tuple(max(2, steps - less) for less in (3, 2, 1, 0))


def _same_length(steps: int) -> tuple[int, ...]:
    return (steps,) * 4


def _wiring(reading: Reading, lengths: tuple[int, ...], options: SignalOptions) -> Wiring:
    size = options.batch_size
    return Wiring(
        template=reading.template,
        batches=Batches(size, size) if size else Batches(),
        outputs=Outputs(options.logits, are_values=options.task.has_values),
        attention=Attention(options.attention),
        signal=Signal(tuple(_usable(reading.windows[:MOST_WINDOWS], reading)), lengths),
    )


def _usable(windows: list[Example], reading: Reading) -> list[Example]:
    """Without gaps, and with the example's other inputs where they have none."""
    finite = [each for each in windows if np.isfinite(each.values).all()]
    filled = finite or [each.with_values(np.nan_to_num(each.values)) for each in windows]
    return [replace(each, inputs=each.inputs or reading.windows[0].inputs) for each in filled]


def _discovered(own: OwnModule, wiring: Wiring) -> ModuleNetwork:
    network = discover(own, wiring, None)
    requirements.sizes_are_sizes(network)
    if doubt_about_mask(network) >= 1:
        raise InterpError("The module's mask hides every step. Give one batch with `example=`.")
    return network


def _one_step(own: OwnModule, wiring: Wiring) -> InterpError | None:
    """A common mistake, which deserves its own words."""
    lengths: list[int] = []

    def note(trace: object, function: object, *args: Any) -> None:
        lengths.append(len(args[1]) if is_packed(args) else args[0].shape[bool(args[-1])])

    own.call(wiring, probes.usual(wiring)[-1], None, Changes(dict.fromkeys(RNN_CALLS, note)))
    if lengths != [1] * len(lengths) or not 0 < len(lengths) < probes.lengths(wiring)[-1]:
        return None
    return InterpError(
        "The RNN reads the whole window as a single step, so the attention has one weight, which "
        "is always 1. It cannot show which steps matter. Feed the RNN [batch, steps, channels], "
        "check its batch_first, and train again."
    )


def _reference(reading: Reading, form: Form, options: SignalOptions) -> Corpus:
    """The windows that show what is usual."""
    source = options.reference
    if source is None and not is_data(options.example):
        count = len(reading.windows)
        return Corpus("example", [*map(str, range(count))], [None] * count, items=reading.windows)
    data = as_data(options.example if source is None else source)
    if hasattr(source, "ndim"):  # The windows alone.
        own = {name: role for name, role in form.arguments.items() if role != "input"}
        form = replace(form, arguments=own)
    corpus = read_signals(data, "train", form, options.channels or ())
    given, wanted = corpus.items[0].values.shape[1], reading.windows[0].values.shape[1]
    if given != wanted:
        raise InterpError(f"The module reads {wanted} channels, and `reference=` has {given}.")
    return corpus


def _held_inputs(form: Form) -> list[str]:
    if not (held := form.named("input")):
        return []
    fixed = f"The model also reads {listing(held)}, which is held fixed."
    return [f"The scores are those of {form.window!r}. {fixed}"]
