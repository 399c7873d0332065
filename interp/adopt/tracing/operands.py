"""Gathers what a module hands to torch, also in a call that fails."""

from collections.abc import Callable
from typing import Any

from torch import nn
from torch.overrides import TorchFunctionMode

from interp.adopt.tracing.placement import tensors_in


class Operands(TorchFunctionMode):
    def __init__(self) -> None:
        super().__init__()
        self.parameters: set[int] = set()  # Their ids.
        self.sizes: list[int] = []  # Of tensors, and whole numbers, in the order of the calls.

    def __torch_function__(
        self, function: Callable, types: Any, args: tuple = (), kwargs: dict | None = None
    ) -> Any:
        for tensor in tensors_in(args):
            self.sizes += tensor.shape
            if isinstance(tensor, nn.Parameter):
                self.parameters.add(id(tensor))
        for each in args:
            numbers = each if isinstance(each, tuple | list) else [each]
            self.sizes += [number for number in numbers if type(number) is int]
        return function(*args, **kwargs or {})
