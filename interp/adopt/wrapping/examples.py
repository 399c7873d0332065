"""Reads how a module is called from one batch, as the user's own code passes it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import permutations
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence, pad_packed_sequence

from interp.adopt.wrapping.arguments import Argument, Template, leaves, map_leaves
from interp.adopt.wrapping.signatures import (
    LENGTHS_NAME,
    LETTERS_NAME,
    NEEDS_LETTERS,
    forward_signature,
)
from interp.errors import InterpError


@dataclass(frozen=True)
class ExampleBatch:
    """The example under one order of its axes. The tensors here have the batch first."""

    template: Template
    words: Tensor  # Ids, or vectors along one more axis.
    present: Tensor  # [batch, time], or [batch, sentences, words]; False on padding.
    inputs: tuple[Tensor, ...]  # Each [batch, values].


def read_example(
    module: nn.Module,
    example: Any,
    inputs: Sequence[str],
    pad: int | None,
    vectors: Tensor | None,
    letters: Tensor | None = None,
) -> list[ExampleBatch]:
    """One for each order of the axes that explains every argument. `letters` is one of those."""
    named = by_parameter(module, example)
    given = _words_among(named, inputs, int(vectors is not None), letters)
    if isinstance(given, PackedSequence):
        words, lengths = pad_packed_sequence(given.cpu(), batch_first=True)
        present, orders = torch.arange(words.shape[1]) < lengths[:, None], [(0, 1)]
    else:
        words = given.detach().cpu()
        if vectors is None:
            present = words != (-1 if pad is None else pad)
        else:
            present = words.any(-1) & (words != (0 if pad is None else vectors[pad])).any(-1)
        orders = _axis_orders(present)
    found, refusals = [], []
    for axes in orders:
        reader = ArgumentReader(given, present.permute(axes), axes, inputs, named, letters)
        try:
            template = reader.template(module)
        except InterpError as refusal:
            refusals.append(refusal)
            continue
        batch_first = words.permute(*axes, *range(len(axes), words.dim()))
        values = tuple(reader.values[at] for at in sorted(reader.values))
        found.append(ExampleBatch(template, batch_first, reader.present, values))
    if not found:
        raise refusals[0]
    return found


def by_parameter(module: nn.Module, example: Any) -> dict[str, Any]:
    """A tuple is the arguments and a dict the keywords, unless only the whole of it fits."""
    signature = forward_signature(module)
    readings: list[tuple[tuple, Mapping]] = [((example,), {})]
    if isinstance(example, tuple | list) and not isinstance(example, PackedSequence):
        readings.insert(0, (tuple(example), {}))
    elif isinstance(example, Mapping):
        readings.insert(0, ((), example))
    for args, kwargs in readings:
        try:
            return dict(signature.bind(*args, **kwargs).arguments)
        except TypeError:
            continue
    raise InterpError(f"`example=` does not fit the module's forward{signature}.")


def letters_in(module: nn.Module, example: Any) -> Tensor:
    for _, leaf in leaves(by_parameter(module, example)):
        if (
            isinstance(leaf, Tensor)
            and leaf.dim() == 3
            and leaf.dtype in (torch.int64, torch.int32)
        ):
            return leaf
    raise InterpError("`example=` holds no tensor of letters' ids, [batch, words, letters].")


def _words_among(
    named: dict[str, Any], inputs: Sequence[str], vector_axes: int, letters: Tensor | None
) -> Any:
    for name, leaf in leaves(named):
        if isinstance(leaf, PackedSequence):
            return leaf
        if isinstance(leaf, Tensor) and name not in inputs and leaf.dim() - vector_axes in (2, 3):
            fits = leaf.is_floating_point() if vector_axes else leaf.dtype != torch.bool
            if fits and leaf is not letters:
                return leaf
    what = "vectors, [batch, time, size]" if vector_axes else "token ids, [batch, time]"
    raise InterpError(f"`example=` holds no tensor of {what}. Give the arguments of forward.")


def _axis_orders(present: Tensor) -> list[Any]:
    """Those that put the batch first and leave the padding at one end; all, if none does."""

    def is_tidy(axes: tuple[int, ...]) -> bool:
        grid = present.permute(axes)
        lines = [grid, grid.any(-1)][: grid.dim() - 1]
        steps = [each.int().diff(dim=-1) for each in lines]
        has_words = bool(grid.flatten(1).any(1).all())
        return has_words and all((each <= 0).all() or (each >= 0).all() for each in steps)

    orders = list(permutations(range(present.dim())))
    return [*filter(is_tidy, orders)] or orders


class ArgumentReader:
    """Tells from its values what each of the example's arguments holds."""

    def __init__(
        self,
        words: Any,
        present: Tensor,
        axes: tuple,
        inputs: Sequence[str],
        named: dict[str, Any],
        letters: Tensor | None = None,
    ) -> None:
        self.letters = letters
        self.words, self.present, self.axes = words, present, axes
        self.inputs, self.named = inputs, named
        # An input that names no argument is for a value that has no name, as in a tuple.
        self.unplaced = [name for name in inputs if name not in dict(leaves(named))]
        self.values: dict[int, Tensor] = {}

    def template(self, module: nn.Module) -> Template:
        bound = forward_signature(module).bind_partial()
        bound.arguments.update(map_leaves(self.named, self.argument))
        if self.unplaced:
            raise InterpError(f"`example=` has no argument for the input {self.unplaced[0]!r}.")
        return Template(bound.args, bound.kwargs, takes_sentences=self.present.dim() == 3)

    def argument(self, leaf: Any, name: str) -> Any:
        """The leaf itself, if it is a constant."""
        if leaf is self.words:
            dtype = torch.float32 if leaf.data.is_floating_point() else leaf.data.dtype
            if isinstance(leaf, PackedSequence):
                return Argument("words", dtype, container="packed")
            return Argument("words", dtype, tuple(np.argsort(self.axes).tolist()))
        order = tuple(np.argsort(self.axes).tolist())
        if self.letters is not None and leaf is self.letters:
            return Argument("letters", leaf.dtype, order)
        if self.letters is not None and LETTERS_NAME.search(name) and LENGTHS_NAME.search(name):
            return Argument("letter counts", axes=order)
        if type(leaf) is int:
            return self._size(leaf, name)
        if not isinstance(leaf, Tensor | np.ndarray | list | tuple) or 0 in np.shape(leaf):
            return leaf
        value = torch.as_tensor(leaf).detach().cpu()
        found = None if name in self.inputs else self._derived(value, name)
        if not (found or name in self.inputs or {*self.present.shape} & {*value.shape}):
            return leaf
        container: Any = {Tensor: "tensor", np.ndarray: "array"}.get(type(leaf), "list")
        dtype = torch.float32 if value.is_floating_point() else value.dtype
        return replace(found or self.further_input(value, name), dtype=dtype, container=container)

    def _size(self, number: int, name: str) -> Any:
        rows, time = len(self.present), self.present.shape[-1]
        if number == rows and "batch" in name.lower():
            return Argument("batch size")
        if number == time and LENGTHS_NAME.search(name):
            return Argument("padded length")
        if (number == rows > 1) != (number == time):
            content: Any = "padded length" if number == time else "batch size"
            return Argument(content, unconfirmed=repr(name))
        return number

    def _derived(self, value: Tensor, name: str) -> Argument | None:
        """An argument whose value follows from the words alone."""
        present, rows = self.present, len(self.present)
        is_named = bool(LENGTHS_NAME.search(name))
        options = [
            (Argument("lengths", unconfirmed="" if is_named else repr(name)), present.sum(-1)),
            (Argument("mask"), present),
            (Argument("padding mask"), ~present),
            (Argument("zero for each token"), torch.zeros_like(present)),
        ]
        if "type" in name:  # Without any padding, the last two have the same values.
            options.reverse()
        if present.dim() == 3:
            options.insert(0, (Argument("sentence counts"), present.any(-1).sum(-1)))
        for argument, expected in options:
            for axes in permutations(range(expected.dim())):
                turned = expected.permute(axes)
                unit_axes = _unit_axes(value.shape, turned.shape)
                if unit_axes is not None and (value.reshape(turned.shape) == turned).all():
                    return replace(argument, axes=axes, unit_axes=unit_axes)
        if is_named and value.shape == present.shape[:-1]:
            return Argument("lengths")  # The example's padding is not the vocabulary's.
        is_state = value.is_floating_point() and value.dim() > 1 and not value.any()
        if is_state and rows in value.shape and not self.unplaced:
            axis = 1 if value.dim() == 3 and value.shape[1] == rows else value.shape.index(rows)
            return Argument("zeros", shape=(*value.shape[:axis], -1, *value.shape[axis + 1 :]))
        return None

    def further_input(self, value: Tensor, name: str) -> Argument:
        if name not in self.inputs and value.dim() == 3 and not value.is_floating_point():
            raise InterpError(NEEDS_LETTERS.format(name))
        if name not in self.inputs and not self.unplaced:
            raise InterpError(
                f"In `example=`, {name!r} has values for each text that are neither its length nor "
                "a mask. If they come from the data, name their columns with `inputs=`. Leave "
                "labels out, and give a first state as zeros."
            )
        index = self.inputs.index(name if name in self.inputs else self.unplaced.pop(0))
        is_time_first = value.dim() == 2 and self.axes[0] != 0 and not value.is_floating_point()
        value = value.T if is_time_first else value
        self.values[index] = value.reshape(len(value), -1).float()
        shape = () if value.dim() == 2 else (-1, *value.shape[1:])
        return Argument("input", axes=(1, 0) if is_time_first else (), shape=shape, index=index)


def _unit_axes(shape: Sequence[int], wanted: Sequence[int]) -> tuple[int, ...] | None:
    """The axes of size one that `shape` has beyond `wanted`; None if it differs in more."""
    rest, units = list(wanted), []
    for axis, size in enumerate(shape):
        if rest and size == rest[0]:
            rest.pop(0)
        elif size == 1:
            units.append(axis)
        else:
            return None
    return None if rest else tuple(units)
