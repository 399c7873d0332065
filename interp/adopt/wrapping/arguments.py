"""The arguments of a module's `forward`, as a template with slots that each batch fills."""

import copy
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import torch
from torch import Tensor, nn

Call = Callable[..., Any]
"""Runs a module on ids [batch, time], lengths [batch], and a mask that is False on padding."""


class Given(NamedTuple):
    """One batch. For a hierarchical module, `time` stands for the two axes [sentences, words]."""

    words: Tensor  # [batch, time] ids, or [batch, time, size] vectors.
    present: Tensor  # [batch, time]
    inputs: tuple[Tensor, ...]


@dataclass(frozen=True)
class Slot:
    """`axes` reorders the value's leading axes, and `units` are then put in as axes of size one."""

    role: Literal[
        "words", "lengths", "sentences", "mask", "padding", "rows", "time", "zeros", "input"
    ]
    dtype: torch.dtype | None = None
    axes: tuple[int, ...] = ()
    units: tuple[int, ...] = ()
    container: Literal["tensor", "list", "array"] = "tensor"
    shape: tuple[int, ...] = ()  # Of zeros and inputs; -1 stands for the batch.
    index: int = 0  # Which of the inputs.

    def filled(self, given: Given) -> Any:
        rows = len(given.present)
        match self.role:
            case "rows" | "time":
                return rows if self.role == "rows" else given.present.shape[-1]
            case "words":
                value = given.words
            case "lengths":  # Packing wants them on the CPU.
                value = given.present.sum(-1).cpu()
            case "sentences":
                value = given.present.any(-1).sum(-1).cpu()
            case "mask" | "padding":
                value = given.present if self.role == "mask" else ~given.present
            case "zeros":
                shape = [rows if size < 0 else size for size in self.shape]
                value = torch.zeros(shape, device=given.present.device)
            case "input":
                value = given.inputs[self.index]
                value = value.reshape(self.shape) if self.shape else value
        if self.axes:
            value = value.permute(*self.axes, *range(len(self.axes), value.dim())).contiguous()
        for axis in self.units:
            value = value.unsqueeze(axis)
        value = value.to(self.dtype or value.dtype)
        if self.container == "tensor":
            return value
        return value.tolist() if self.container == "list" else value.cpu().numpy()


def mapped(value: Any, change: Callable[[Any, str], Any], name: str) -> Any:
    """`value` with each leaf changed, through tuples, lists, dicts and plain objects."""
    if isinstance(value, Mapping):
        return {key: mapped(each, change, str(key)) for key, each in value.items()}
    if isinstance(value, tuple | list) and not all(type(each) is int for each in value):
        names = getattr(value, "_fields", [f"{name}[{at}]" for at in range(len(value))])
        items = [mapped(each, change, own) for each, own in zip(value, names, strict=True)]
        return type(value)(*items) if hasattr(value, "_fields") else type(value)(items)
    is_holder = hasattr(value, "__dict__") and not (
        isinstance(value, Tensor | Slot) or callable(value)
    )
    if is_holder and any(isinstance(each, Tensor | Slot | tuple) for each in vars(value).values()):
        holder = copy.copy(value)
        vars(holder).update(mapped(vars(value), change, name))
        return holder
    return change(value, name)


@dataclass(frozen=True)
class Convention:
    """One way to call a module: through a template, or through the user's own function."""

    args: tuple = ()
    kwargs: Mapping[str, Any] = field(default_factory=dict)
    own_call: Call | None = None
    takes_sentences: bool = False
    guesses_lengths: bool = False  # No name or example says that the slot takes lengths.

    def __call__(self, module: nn.Module, given: Given) -> Any:
        def fill(leaf: Any, _: str) -> Any:
            return leaf.filled(given) if isinstance(leaf, Slot) else leaf

        args = [mapped(each, fill, "") for each in self.args]
        kwargs = mapped(self.kwargs, fill, "")
        return self.own_call(module, *args, **kwargs) if self.own_call else module(*args, **kwargs)

    @property
    def slots(self) -> list[Slot]:
        leaves: list[Any] = []
        mapped([list(self.args), self.kwargs], lambda leaf, _: leaves.append(leaf), "")
        return [leaf for leaf in leaves if isinstance(leaf, Slot)]
