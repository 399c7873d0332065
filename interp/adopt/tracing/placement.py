"""Lets a user's code run on our device, whichever device it names."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from interp.devices import is_gpu

RNN_CALLS = ("lstm", "gru", "rnn_tanh", "rnn_relu")
FOREIGN_RNN = "foreign_rnn"  # The name of a function that runs another library's RNN as one step.
_TAKE_LENGTHS = (*RNN_CALLS, "_pack_padded_sequence", "_pad_packed_sequence")


class Placement(TorchFunctionMode):
    """Wherever the code names a GPU it gets `device`, and tensors that it left behind follow."""

    def __init__(self, device: torch.device) -> None:
        super().__init__()
        self.device = device

    def __torch_function__(
        self, function: Callable, types: Any, args: tuple = (), kwargs: dict | None = None
    ) -> Any:
        return self.placed(function, *args, **kwargs or {})

    def placed(self, function: Callable, /, *args: Any, **kwargs: Any) -> Any:
        name = getattr(function, "__name__", "")
        if name == "cuda":
            return args[0].to(self.device)
        if name == "to":
            args = tuple(map(self._redirected, args))
        if "device" in kwargs:
            kwargs["device"] = self._redirected(kwargs["device"])
        if name in ("numpy", "__array__"):
            args = (args[0].detach().cpu(), *args[1:])
        if name in RNN_CALLS and is_gpu(self.device) and torch.is_grad_enabled():
            args = _ready_for_backward(args)
        try:
            return function(*args, **kwargs)
        except RuntimeError:
            moved = [self._moved(each) for each in args]
            if name in _TAKE_LENGTHS and is_packed(args):
                moved[1] = args[1].cpu()
            elif changes_in_place(name):
                moved[0] = args[0]
            keywords = {key: self._moved(value) for key, value in kwargs.items()}
            if _devices([moved, *keywords.values()]) == _devices([args, *kwargs.values()]):
                raise
        return function(*moved, **keywords)

    def _redirected(self, value: Any) -> Any:
        if isinstance(value, torch.device):
            return self.device if is_gpu(value) or value.type in ("cuda", "mps") else value
        return (
            self.device if isinstance(value, str) and value.startswith(("cuda", "mps")) else value
        )

    def _moved(self, value: Any) -> Any:
        if type(value) in (tuple, list):
            return type(value)(map(self._moved, value))
        return value.to(self.device) if isinstance(value, Tensor) else value


def tensors_in(value: Any) -> list[Tensor]:
    found = []
    for each in value if isinstance(value, tuple | list) else [value]:
        if isinstance(each, Tensor):
            found.append(each)
        elif isinstance(each, tuple | list):
            found += tensors_in(each)
    return found


def _devices(values: list) -> list[torch.device]:
    return [tensor.device for tensor in tensors_in(values)]


def changes_in_place(name: str) -> bool:
    if name.endswith("__"):
        return name in ("__setitem__", "__iadd__", "__isub__", "__imul__", "__itruediv__")
    return name.endswith("_")


def is_packed(args: tuple) -> bool:
    """Whether the second argument of an RNN or of packing holds lengths, and not a state."""
    return isinstance(args[1], Tensor) and args[1].dim() == 1


def _ready_for_backward(args: tuple) -> tuple:
    """cuDNN has no backward pass in eval mode. Training mode without dropout computes the same."""
    dropout = 5 + is_packed(args)
    return args if args[dropout + 1] else (*args[:dropout], 0.0, True, *args[dropout + 2 :])
