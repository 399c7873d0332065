"""Settles how texts are padded for a module: as stated, as its example is, or not at all."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from torch import Tensor

from interp.adopt.wrapping import traits
from interp.adopt.wrapping.connecting import Connection
from interp.adopt.wrapping.module_network import ModuleNetwork
from interp.adopt.wrapping.probes import Probes
from interp.adopt.wrapping.tracing import close
from interp.data.example import Example
from interp.devices import full_precision
from interp.errors import InterpError
from interp.models.batching import make_batch
from interp.models.model import Model
from interp.models.spec import PadSide


class Padding(NamedTuple):
    probes: Probes  # With the length and the side.
    effect: float | None = None  # See `traits.padding_effect`.
    least_grid: tuple[int, int] = (1, 1)
    cut: tuple[int | None, int | None] = (None, None)  # The most sentences, and words in each.
    notes: tuple[str, ...] = ()


def settle_padding(
    connection: Connection, pad_to: int | tuple[int, int] | None, side: PadSide | None
) -> Padding:
    network, probes = connection.network, connection.attempt.probes
    shown = None if connection.lesson is None or pad_to is not None else connection.lesson.present
    if probes.grid:
        return _of_documents(connection, shown)
    if probes.pad_to:
        return Padding(probes)
    side = side or (None if shown is None else traits.side_of(shown))
    effect = traits.padding_effect(network, probes, side or "right")
    if not effect or pad_to == 0:
        return Padding(probes, effect if side != "left" else None)
    if shown is None or shown.all():
        network.padding_is_unknown = True
        note = (
            f"Padding changes the module's output: on made-up texts, a probability by up to "
            f"{effect:.2g}. Texts are explained without any. If it was trained on texts padded "
            "to a fixed length, pass `pad_to=` or `example=`."
        )
        return Padding(probes, effect, notes=(note,))
    time = shown.shape[1]
    note = (
        f"Texts are padded and cut to {time} tokens, as the example is. If your code pads each "
        "batch to its longest text instead, pass `pad_to=0`."
    )
    may_be_by_batch = shown.all(1).sum() == 1
    return Padding(
        replace(probes, pad_to=time, pad_side=side or "right"), notes=(note,) * int(may_be_by_batch)
    )


def _of_documents(connection: Connection, shown: Tensor | None) -> Padding:
    """A grid that the example never fills is fixed. One that it fills may be just large enough."""
    network, probes = connection.network, connection.attempt.probes
    runner = network.runner
    if runner.least_grid != (1, 1):
        return Padding(probes, None, runner.least_grid, runner.least_grid)
    matters = [_grid_padding_matters(network, probes, grid) for grid in ((9, 1), (1, 9))]
    if shown is None:
        note = (
            "Padding changes the module's output, and a text is padded only to its own longest "
            "sentence. If it was trained on a fixed size, pass `pad_to=(sentences, words)`."
        )
        return Padding(probes, notes=(note,) * any(matters))
    least: list[int] = [1, 1]
    cut: list[int | None] = [None, None]
    for axis, lines in enumerate((shown.any(-1), shown[shown.any(-1)])):
        if matters[axis] and not lines.all():
            least[axis] = lines.shape[1]
            cut[axis] = None if lines.all(1).any() else lines.shape[1]
    note = (
        f"Texts are padded to at least {least[0]} sentences of {least[1]} words, as the example "
        "is. If your code also cuts them to a size, state it with `pad_to=(sentences, words)`."
    )
    is_open = any(size > 1 and not most for size, most in zip(least, cut, strict=True))
    return Padding(probes, None, (least[0], least[1]), (cut[0], cut[1]), (note,) * is_open)


def _grid_padding_matters(network: ModuleNetwork, probes: Probes, grid: tuple[int, int]) -> bool:
    frame, runner = probes.of_length(probes.lengths[0]), network.runner
    plain = traits.logits_of(network, frame)
    network.runner = replace(runner, least_grid=grid)
    try:
        return traits.can_read(network, frame) and not close(
            traits.logits_of(network, frame), plain
        )
    finally:
        network.runner = runner


def padding_notes(model: Model, texts: Sequence[Example]) -> list[str]:
    """How much padding would change on real texts, if it matters and its length is unknown."""
    network = model.wrapped
    if not (isinstance(network, ModuleNetwork) and network.padding_is_unknown and texts):
        return []
    longest, device = max(map(len, texts)), network.vectors.device
    length = longest + max(5, longest // 10) + model.vocabulary.markers
    try:
        with full_precision(device):
            frames = [
                make_batch([text], model.vocabulary, pad_to).frame(device)
                for pad_to in (0, length)
                for text in texts
            ]
            logits = np.array([traits.logits_of(network, frame)[0].tolist() for frame in frames])
    except InterpError:
        return []
    plain, padded = np.split(logits, 2)
    moved = np.abs(model.task.probabilities(plain) - model.task.probabilities(padded)).max(1)
    predictions = [[set(model.task.predictions(row)) for row in each] for each in (plain, padded)]
    changed = np.mean([first != second for first, second in zip(*predictions, strict=True)])
    return [
        f"Padding {len(texts)} of these texts to {length} tokens moves a probability by "
        f"{moved.mean():.2g} on average, and changes {changed:.0%} of their predictions."
    ]
