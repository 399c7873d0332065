"""Lets a user's code run on our device, and again and again from the same state."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from interp.devices import is_out_of_memory

RNN_CALLS = ("lstm", "gru", "rnn_tanh", "rnn_relu")
_WANT_LENGTHS_ON_THE_CPU = (*RNN_CALLS, "_pack_padded_sequence", "_pad_packed_sequence")


class Placement(TorchFunctionMode):
    """Wherever the code names a GPU it gets `device`, and tensors that it left behind follow."""

    def __init__(self, device: torch.device) -> None:
        super().__init__()
        self.device = device

    def __torch_function__(
        self, function: Callable, types: Any, args: tuple = (), kwargs: dict | None = None
    ) -> Any:
        return self.placed(function, args, kwargs or {})

    def placed(self, function: Callable, args: tuple, kwargs: dict) -> Any:
        name = getattr(function, "__name__", "")
        if name == "cuda":
            return args[0].to(self.device)
        if name == "to":
            args = tuple(map(self._redirected, args))
        if "device" in kwargs:
            kwargs = kwargs | {"device": self._redirected(kwargs["device"])}
        if name in ("numpy", "__array__"):
            args = (args[0].detach().cpu(), *args[1:])
        try:
            return function(*args, **kwargs)
        except RuntimeError as error:
            if is_out_of_memory(error) or not ("device" in str(error) or "CPU" in str(error)):
                raise
        moved = [self._moved(each) for each in args]
        if name in _WANT_LENGTHS_ON_THE_CPU and isinstance(args[1], Tensor) and args[1].dim() == 1:
            moved[1] = args[1].cpu()
        elif name.endswith("_") and (not name.endswith("__") or name.startswith(("__i", "__set"))):
            moved[0] = args[0]  # A change in place must reach the tensor itself.
        return function(*moved, **{key: self._moved(value) for key, value in kwargs.items()})

    def _redirected(self, value: Any) -> Any:
        names_a_gpu = isinstance(value, str | torch.device) and str(value).startswith(
            ("cuda", "mps")
        )
        return self.device if names_a_gpu else value

    def _moved(self, value: Any) -> Any:
        if type(value) in (tuple, list):
            return type(value)(map(self._moved, value))
        return value.to(self.device) if isinstance(value, Tensor) else value


def fresh(module: nn.Module) -> nn.Module:
    """A copy that shares every tensor. What a call stores on it reaches no other call or thread."""
    clone = object.__new__(type(module))
    vars(clone).update(vars(module))
    for name, value in vars(module).items():
        if type(value) is list or name == "_buffers":
            vars(clone)[name] = value.copy()
    clone._modules = {
        name: None if part is None else fresh(part) for name, part in module._modules.items()
    }
    return clone
