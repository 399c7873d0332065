"""The arguments of a module's `forward`, as a template that each batch fills in."""

import copy
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence

from interp.data.signals.form import USUAL_AXES

Call = Callable[..., Any]
"""Runs a module on ids [batch, time], lengths [batch], and a mask that is False on padding."""

Content = Literal[
    "words",
    "window",
    "lengths",
    "sentence counts",
    "mask",
    "padding mask",
    "batch size",
    "padded length",
    "zero for each token",
    "zeros",
    "input",
    "letters",
    "letter counts",
]


@dataclass(frozen=True)
class Argument:
    """What one argument holds, and in which form."""

    content: Content
    dtype: torch.dtype | None = None
    axes: tuple[int, ...] = ()  # The order of the leading axes, where the batch is not first.
    unit_axes: tuple[int, ...] = ()  # Further axes of size one.
    container: Literal["tensor", "list", "array", "packed"] = "tensor"
    shape: tuple[int, ...] = ()  # Of zeros and of an input; -1 stands for the batch.
    index: int = 0  # Which of the inputs.
    unconfirmed: str = ""  # Its name, if that does not say that it is a length or a size.
    off_by: int = 0  # Added to a length or a size, to see whether the module uses it as one.

    def value(self, words: Tensor, present: Tensor, inputs: tuple[Tensor, ...]) -> Any:
        """`present` is [batch, time], or [batch, sentences, words]. `words` are ids or vectors."""
        match self.content:
            case "batch size":
                return len(present) + self.off_by
            case "padded length":
                return present.shape[-1] + self.off_by
            case "words":
                value = words
            case "window":  # A module of one channel may have no axis for it.
                value = words[..., 0] if len(self.axes) == 2 else words
            case "lengths":  # Packing wants them on the CPU.
                value = present.sum(-1).cpu() + self.off_by
            case "sentence counts":
                value = present.any(-1).sum(-1).cpu()
            case "mask":
                value = present.clone()
            case "padding mask":
                value = ~present
            case "zero for each token":  # Such as token_type_ids.
                value = torch.zeros_like(present)
            case "zeros":
                shape = [len(present) if size < 0 else size for size in self.shape]
                value = torch.zeros(shape, device=present.device)
            case "letters":  # They come after the inputs.
                value = inputs[-1]
            case "letter counts":
                value = (inputs[-1] != 0).sum(-1).cpu()
            case "input":
                value = inputs[self.index].reshape(self.shape or inputs[self.index].shape)
        if self.axes:
            value = value.permute(*self.axes, *range(len(self.axes), value.dim())).contiguous()
        for axis in self.unit_axes:
            value = value.unsqueeze(axis)
        value = value.to(self.dtype or value.dtype)
        if self.container == "packed":
            return pack_padded_sequence(value, present.sum(1).cpu(), True, enforce_sorted=False)
        if self.container == "tensor":
            return value
        return value.tolist() if self.container == "list" else value.cpu().numpy()

    def __repr__(self) -> str:
        form = ""
        if self.container == "packed":
            form = ", packed"
        elif self.content == "window":
            form = f" [{', '.join(USUAL_AXES[at] for at in self.axes)}]"
        elif list(self.axes) != sorted(self.axes):
            form = ", time first" if len(self.axes) == 2 else f", axes {self.axes}"
        return f"<{self.content}{form}>"


def map_leaves(value: Any, change: Callable[[Any, str], Any], name: str = "") -> Any:
    """`value` with `change(leaf, its name)` for each leaf in tuples, lists, dicts and objects."""
    if isinstance(value, Mapping):
        return {key: map_leaves(each, change, str(key)) for key, each in value.items()}
    if isinstance(value, nn.utils.rnn.PackedSequence):
        return change(value, name)
    if isinstance(value, tuple | list) and not all(type(each) is int for each in value):
        names = getattr(value, "_fields", [f"{name}[{at}]" for at in range(len(value))])
        items = [map_leaves(each, change, own) for each, own in zip(value, names, strict=True)]
        return type(value)(*items) if hasattr(value, "_fields") else type(value)(items)
    is_leaf = isinstance(value, Tensor | Argument) or callable(value)
    attributes = {} if is_leaf else getattr(value, "__dict__", {})
    if any(isinstance(each, Tensor | Argument | tuple) for each in attributes.values()):
        holder = copy.copy(value)
        vars(holder).update(map_leaves(attributes, change))
        return holder
    return change(value, name)


def as_tensor(leaf: Any) -> Any:
    is_numeric = isinstance(leaf, np.ndarray) and leaf.dtype.kind in "fiub"
    return torch.from_numpy(leaf.copy()) if is_numeric else leaf


def leaves(value: Any) -> list[tuple[str, Any]]:
    found: list[tuple[str, Any]] = []
    map_leaves(value, lambda leaf, name: found.append((name, leaf)))
    return found


@dataclass(frozen=True)
class Template:
    """One way to call a module: its arguments, or those of the user's own `call`."""

    args: tuple = ()
    kwargs: Mapping[str, Any] = field(default_factory=dict)
    call: Call | None = None
    takes_sentences: bool = False

    @property
    def arguments(self) -> list[Argument]:
        found = leaves([*self.args, self.kwargs])
        return [leaf for _, leaf in found if isinstance(leaf, Argument)]

    def filled(self, change: Callable[[Argument], Any]) -> tuple[tuple, dict[str, Any]]:
        def fill(leaf: Any, _: str) -> Any:
            return change(leaf) if isinstance(leaf, Argument) else leaf

        return tuple(map_leaves(each, fill) for each in self.args), map_leaves(self.kwargs, fill)

    def __str__(self) -> str:
        if self.call:
            return "through your own function"

        def shown(leaf: Any, _: str) -> Any:
            return "a constant tensor" if isinstance(leaf, Tensor) else leaf

        args = [repr(map_leaves(each, shown)) for each in self.args]
        kwargs = [f"{name}={value!r}" for name, value in map_leaves(self.kwargs, shown).items()]
        return f"forward({', '.join(args + kwargs)})"
