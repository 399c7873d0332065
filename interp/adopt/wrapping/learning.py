"""Learns how to call a module from one batch, as the user's own code passes it."""

import inspect
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import permutations
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from interp.adopt.wrapping.arguments import Convention, Slot, mapped
from interp.adopt.wrapping.calling import LENGTHS_NAME
from interp.errors import InterpError


@dataclass(frozen=True)
class Lesson:
    """One reading of the example. Its arrays have the batch first."""

    convention: Convention
    present: Tensor  # [batch, time], or [batch, sentences, words]
    inputs: tuple[Tensor, ...]  # Each [batch, values].


def lessons(
    module: nn.Module, example: Any, inputs: Sequence[str], padding: Tensor | int | None
) -> list[Lesson]:
    """A reading for each order of the axes that explains every argument.

    `padding` is the padding's id or, for a module that is fed vectors, its vector.
    """
    named = _named_arguments(module, example)
    leaves: list[tuple[str, Any]] = []
    mapped(named, lambda leaf, name: leaves.append((name, leaf)), "")
    is_fed_vectors = isinstance(padding, Tensor)
    words = next(
        (
            leaf
            for name, leaf in leaves
            if isinstance(leaf, Tensor)
            and name not in inputs
            and leaf.dtype != torch.bool
            and leaf.dim() - is_fed_vectors in (2, 3)
            and (leaf.is_floating_point() or not is_fed_vectors)
        ),
        None,
    )
    if words is None:
        what = "vectors, [batch, time, size]" if is_fed_vectors else "token ids, [batch, time]"
        raise InterpError(f"`example=` holds no tensor of {what}. Give the arguments of forward.")
    present = _present(words.cpu(), padding)
    found, refusals = [], []
    for axes in _orders(present):
        try:
            found.append(
                _Reader(words, present.permute(axes), axes, inputs, leaves).lesson(module, named)
            )
        except InterpError as refusal:
            refusals.append(refusal)
    if not found:
        raise refusals[0]
    return found


def _named_arguments(module: nn.Module, example: Any) -> dict[str, Any]:
    """A tuple is the arguments and a dict the keywords, unless only the whole of it fits."""
    signature = inspect.signature(module.forward)
    readings: list[tuple[tuple, Mapping]] = [((example,), {})]
    if isinstance(example, tuple | list):
        readings.insert(0, (tuple(example), {}))
    elif isinstance(example, Mapping):
        readings.insert(0, ((), example))
    for args, kwargs in readings:
        try:
            return dict(signature.bind(*args, **kwargs).arguments)
        except TypeError:
            continue
    raise InterpError(f"`example=` does not fit the module's forward{signature}.")


def _present(words: Tensor, padding: Tensor | int | None) -> Tensor:
    if isinstance(padding, Tensor):
        return (words != padding.cpu()).any(-1) & words.any(-1)
    return words != (-1 if padding is None else padding)


def _orders(present: Tensor) -> Iterator[tuple[int, ...]]:
    """Those that put the batch first and leave the padding at one end; all, if none does."""

    def is_tidy(axes: tuple[int, ...]) -> bool:
        grid = present.permute(axes)
        lines = [grid, grid.any(-1)][: grid.dim() - 1]
        steps = [each.int().diff(dim=-1) for each in lines]
        has_words = bool(grid.flatten(1).any(1).all())
        return has_words and all((each <= 0).all() or (each >= 0).all() for each in steps)

    orders = list(permutations(range(present.dim())))
    return iter([*filter(is_tidy, orders)] or orders)


class _Reader:
    """Gives each leaf of the example its role, by its values."""

    def __init__(
        self,
        words: Tensor,
        present: Tensor,
        axes: tuple[int, ...],
        inputs: Sequence[str],
        leaves: Sequence[tuple[str, Any]],
    ) -> None:
        self.words, self.present, self.axes, self.inputs = words, present, axes, inputs
        # An input that names no argument is for a value that has no name, as in a tuple.
        self.spare = [name for name in inputs if name not in dict(leaves)]
        self.values: dict[int, Tensor] = {}

    def lesson(self, module: nn.Module, named: dict[str, Any]) -> Lesson:
        bound = inspect.signature(module.forward).bind_partial()
        bound.arguments.update(mapped(named, self._slot, ""))
        if self.spare:
            raise InterpError(f"`example=` has no argument for the input {self.spare[0]!r}.")
        convention = Convention(bound.args, bound.kwargs, takes_sentences=self.present.dim() == 3)
        return Lesson(
            convention, self.present, tuple(self.values[at] for at in sorted(self.values))
        )

    def _slot(self, leaf: Any, name: str) -> Any:
        if leaf is self.words:
            return Slot("words", leaf.dtype, tuple(np.argsort(self.axes).tolist()))
        if type(leaf) is int:
            return self._size(leaf, name)
        if not isinstance(leaf, Tensor | np.ndarray | list | tuple) or 0 in np.shape(leaf):
            return leaf
        value = torch.as_tensor(leaf).detach().cpu()
        slot = None if name in self.inputs else self._derived(value, name)
        if slot is None and name not in self.inputs and not {*self.present.shape} & {*value.shape}:
            return leaf
        container: Any = {Tensor: "tensor", np.ndarray: "array"}.get(type(leaf), "list")
        return replace(slot or self._input(value, name), dtype=value.dtype, container=container)

    def _size(self, number: int, name: str) -> Any:
        rows, time = len(self.present), self.present.shape[-1]
        if number == rows and ("batch" in name.lower() or (number != time and number > 1)):
            return Slot("rows")
        return (
            Slot("time")
            if number == time and (LENGTHS_NAME.search(name) or number != rows)
            else number
        )

    def _derived(self, value: Tensor, name: str) -> Slot | None:
        """A slot whose value follows from the words alone."""
        present, rows = self.present, len(self.present)
        is_state = value.is_floating_point() and value.dim() > 1 and not value.any()
        options = [
            (Slot("lengths"), present.sum(-1)),
            (Slot("mask"), present),
            (Slot("padding"), ~present),
        ]
        if present.dim() == 3:
            options.insert(0, (Slot("sentences"), present.any(-1).sum(-1)))
        for slot, expected in options:
            for axes in permutations(range(expected.dim())):
                turned = expected.permute(axes)
                units = _units(value.shape, turned.shape)
                if units is not None and torch.equal(
                    value.reshape(turned.shape).double(), turned.double()
                ):
                    return replace(slot, axes=axes, units=units)
        if value.shape == present.shape[:-1] and LENGTHS_NAME.search(name):
            return Slot("lengths")  # The example's padding is not the vocabulary's, or it has none.
        if is_state and rows in value.shape and not self.spare:
            axis = 1 if value.dim() == 3 and value.shape[1] == rows else value.shape.index(rows)
            return Slot("zeros", shape=(*value.shape[:axis], -1, *value.shape[axis + 1 :]))
        return None

    def _input(self, value: Tensor, name: str) -> Slot:
        if name not in self.inputs and not self.spare:
            raise InterpError(
                f"In `example=`, {name!r} has values for each text that are neither its length nor "
                "a mask. If they come from the data, name their columns with `inputs=`. Leave "
                "labels out, and give a first state as zeros."
            )
        index = self.inputs.index(name if name in self.inputs else self.spare.pop(0))
        is_time_first = value.dim() == 2 and self.axes[0] != 0 and not value.is_floating_point()
        value = value.T if is_time_first else value
        self.values[index] = value.reshape(len(value), -1).float()
        shape = () if value.dim() == 2 else (-1, *value.shape[1:])
        return Slot("input", axes=(1, 0) * is_time_first, shape=shape, index=index)


def _units(shape: Sequence[int], wanted: Sequence[int]) -> tuple[int, ...] | None:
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
