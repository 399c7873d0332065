"""The ways in which a module of floats may be called, from one batch or from the user's data."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import permutations
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence, pad_packed_sequence
from torch.utils import data as torch_data

from interp.adopt.wrapping.arguments import Argument, Template, as_tensor, leaves, map_leaves
from interp.adopt.wrapping.examples import ArgumentReader, by_parameter
from interp.adopt.wrapping.signatures import LENGTHS_NAME, MASK_NAME, STATE_NAME, forward_signature
from interp.data.example import Example
from interp.data.signals import roles
from interp.data.signals.form import SPARE_AXIS, USUAL_AXES, Form, Role, as_numbers
from interp.data.signals.sources import read_columns, read_signals
from interp.data.signals.windows import Windows
from interp.data.sources import EVENTS, Data, as_data
from interp.errors import InterpError, listing

MOST_WINDOWS = 64
Named = dict[str, Any]  # The arguments of forward.


class Reading(NamedTuple):
    """One way to understand an example."""

    template: Template
    form: Form
    windows: list[Example]


def is_data(example: Any) -> bool:
    """Rather than one batch."""
    return isinstance(
        example, Data | Windows | str | Path | torch_data.Dataset | torch_data.DataLoader
    )


def readings_of_batch(module: nn.Module, example: Any) -> Iterator[Reading]:
    """The likeliest first."""
    named = map_leaves(by_parameter(module, example), lambda leaf, _: as_tensor(leaf))
    floats = [
        (name, leaf)
        for name, leaf in leaves(named)
        if isinstance(leaf, PackedSequence)
        or (isinstance(leaf, Tensor) and leaf.is_floating_point() and leaf.dim() > 1)
    ]
    if not floats:
        raise InterpError(
            "`example=` holds no batch of floats, such as [batch, steps, channels]. For a model of "
            "texts, give `vocab=` and `tokenizer=`."
        )
    for _, window in sorted(floats, key=lambda pair: -pair[1].data.numel()):
        for axes in [USUAL_AXES] if isinstance(window, PackedSequence) else _layouts(window.shape):
            yield from _readings(module, named, window, axes)


def _layouts(shape: Sequence[int]) -> list[tuple[str, ...]]:
    found = []
    for names in (USUAL_AXES, USUAL_AXES[:2]):
        for places in permutations(range(len(shape)), len(names)):
            axes = tuple(
                names[places.index(at)] if at in places else SPARE_AXIS for at in range(len(shape))
            )
            spare = [size for size, axis in zip(shape, axes, strict=True) if axis == SPARE_AXIS]
            is_needed = len(names) == min(len(shape), 3)
            if is_needed and shape[places[1]] > 1 and set(spare) <= {1}:
                found.append(axes)
    return found


def _readings(module: nn.Module, named: Named, window: Any, axes: tuple) -> Iterator[Reading]:
    if isinstance(window, PackedSequence):
        padded, own_lengths = pad_packed_sequence(window.cpu(), batch_first=True)
        values, options = as_numbers(padded), [own_lengths]
    else:
        batch = np.moveaxis(as_numbers(window), axes.index("batch"), 0)
        values = np.stack([Form(axes).steps_first(each) for each in batch])
        options = [*_possible_lengths(named, window, *values.shape[:2])]
    for lengths in options:
        present = torch.arange(values.shape[1]) < lengths[:, None]
        reader = _Reader(window, present, axes, named)
        try:
            template = reader.template(module)
        except InterpError:
            continue
        arguments = dict(reader.roles)
        if isinstance(window, PackedSequence):
            arguments["lengths"] = "lengths"
        inputs = [each.numpy() for each in reader.values.values()]
        windows = [
            Example(own[:length].astype(np.float32), None, tuple(each[row] for each in inputs))
            for row, (own, length) in enumerate(zip(values, lengths.tolist(), strict=True))
        ]
        yield Reading(template, Form(axes, arguments), windows)


def _possible_lengths(named: Named, window: Tensor, rows: int, steps: int) -> Iterator[Tensor]:
    """By each argument that could give them, and then as if there were no padding."""
    for _, leaf in leaves(named):
        if leaf is window or not isinstance(leaf, Tensor | list | tuple):
            continue
        value = torch.as_tensor(leaf).detach().cpu()
        if value.shape == (rows,) and ((value >= 1) & (value <= steps) & (value % 1 == 0)).all():
            yield value.long()
        elif value.numel() == rows * steps and ((value == 0) | (value == 1)).all():
            flags = (
                value.reshape(rows, steps) if len(value) == rows else value.reshape(steps, rows).T
            )
            if (flags[:, 0] == flags[0, 0]).all():
                yield (flags == flags[0, 0]).sum(1)
    yield torch.full((rows,), steps)


class _Reader(ArgumentReader):
    """Whatever has a row for each window, and is neither its length nor its mask, is an input."""

    def __init__(self, window: Any, present: Tensor, axes: tuple, named: Named) -> None:
        super().__init__(window, present, (0, 1), (), named)
        self.layout, self.roles = axes, dict[str, Role]()

    def argument(self, leaf: Any, name: str) -> Any:
        if leaf is self.words:
            self.roles[name] = "window"
            if isinstance(leaf, PackedSequence):
                return Argument("window", torch.float32, container="packed")
            order = tuple(USUAL_AXES.index(axis) for axis in self.layout if axis != SPARE_AXIS)
            spare = tuple(at for at, axis in enumerate(self.layout) if axis == SPARE_AXIS)
            return Argument("window", torch.float32, order, spare)
        found = super().argument(leaf, name)
        content = found.content if isinstance(found, Argument) else None
        if content in ("lengths", "mask", "padding mask", "input"):
            self.roles[name] = content
        return found

    def further_input(self, value: Tensor, name: str) -> Argument:
        if len(value) != len(self.present):
            raise InterpError(f"In `example=`, {name!r} has no row for each window.")
        index = len(self.values)
        self.values[index] = value.reshape(len(value), -1).float()
        return Argument("input", shape=(-1, *value.shape[1:]), index=index)


def readings_of_data(
    module: nn.Module, source: Any, input_columns: Mapping[str, tuple[str, ...]]
) -> Iterator[Reading]:
    """The module is tried on the data's first windows, with their axes in every order."""
    data, parameters = as_data(source), _required_parameters(module)
    own = [name for name in parameters if not _is_derived(name)]
    is_table = isinstance(data.source, Windows) or (
        isinstance(data.source, str) and data.source == EVENTS
    )
    given = _from_table(data, own, input_columns) if is_table else _from_arrays(data, own)
    name = max(given, key=lambda name: (given[name].dim(), given[name].numel()))
    batch = given[name].float()
    variants = [(batch, order) for order in permutations(range(batch.dim()))]
    if batch.dim() == 3 and batch.shape[2] == 1:
        variants += [(batch[..., 0], order) for order in permutations(range(2))]
    for tensor, order in variants:
        window = tensor.permute(order).contiguous()
        for axes in _layouts(window.shape):
            in_data = tuple(axes[order.index(at)] for at in range(len(order)))
            if is_table and in_data != USUAL_AXES[: len(order)]:
                continue
            if in_data[0] != "batch" and order != tuple(range(len(order))):
                continue
            size = window.shape[axes.index("batch")], window.shape[axes.index("steps")]
            for derived in _derived_arguments(parameters, *size):
                arguments = given | {name: window} | derived
                named = {each: arguments[each] for each in parameters}
                for reading in _readings(module, named, window, axes):
                    form = Form(axes if is_table else in_data, reading.form.arguments)
                    yield reading._replace(form=form)


def _required_parameters(module: nn.Module) -> list[str]:
    """With lengths or a mask that the module could do without, since the data may be ragged."""
    return [
        name
        for name, each in forward_signature(module).parameters.items()
        if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
        and (each.default is each.empty or (each.default is None and LENGTHS_NAME.search(name)))
    ] or ["x"]


def _is_derived(name: str) -> bool:
    return any(pattern.search(name) for pattern in (LENGTHS_NAME, MASK_NAME, STATE_NAME))


def _derived_arguments(parameters: Sequence[str], rows: int, steps: int) -> Iterator[Named]:
    """A mask may mark the steps or the padding."""
    lengths = {name: torch.full((rows,), steps) for name in parameters if LENGTHS_NAME.search(name)}
    states = dict.fromkeys(filter(STATE_NAME.search, parameters))
    masks = [name for name in parameters if MASK_NAME.search(name)]
    for flag in (True, False) if masks else (True,):
        yield states | lengths | {name: torch.full((rows, steps), flag) for name in masks}


def _from_table(
    data: Data, names: Sequence[str], input_columns: Mapping[str, tuple[str, ...]]
) -> dict[str, Tensor]:
    windows = [name for name in names if name not in input_columns]
    if len(windows) != 1:
        raise InterpError(
            f"The module's forward takes {listing(names)}. Name the table's columns for all but "
            "the window, with `inputs=`."
        )
    arguments: dict[str, Role] = {windows[0]: "window", **dict.fromkeys(input_columns, "input")}
    corpus = read_signals(data, "train", Form(USUAL_AXES, arguments, input_columns, True))
    first = [corpus.items[row] for row in corpus.fair_order(MOST_WINDOWS)]
    columns = zip(*((each.values, *each.inputs) for each in first), strict=True)
    return dict(zip(arguments, map(_stacked, columns), strict=True))


def _from_arrays(data: Data, names: Sequence[str]) -> dict[str, Tensor]:
    _, columns = read_columns(data, "train")
    if isinstance(columns, dict):
        unnamed = [name for name in names if name not in columns]
        if len(unnamed) == 1:
            columns = columns | {unnamed[0]: columns[roles.window_name(columns, unnamed[0])]}
        columns = [columns[name] for name in names if name in columns]
    if len(columns) < len(names) or not len(columns[0]):
        raise InterpError(f"The module's forward takes {listing(names)}, and the data lacks some.")
    return {name: _stacked(column) for name, column in zip(names, columns, strict=False)}


def _stacked(column: Any) -> Tensor:
    """Of windows with several lengths, the first stands for all."""
    if isinstance(column, np.ndarray) and column.size <= 2**22:  # Its batch may be on any axis.
        return torch.from_numpy(as_numbers(column).copy())
    first = [as_numbers(each) for each in column[:MOST_WINDOWS]]
    return torch.from_numpy(np.stack([x if x.shape == first[0].shape else first[0] for x in first]))
