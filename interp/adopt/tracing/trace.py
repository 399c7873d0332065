"""Watches one call of a module: names the tensors that it makes, and puts others in their place."""

import types
from collections import Counter
from collections.abc import Callable, Container, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from interp.adopt.tracing.lookup import LOOKUPS, Lookup
from interp.adopt.tracing.placement import FOREIGN_RNN, RNN_CALLS, Placement, tensors_in
from interp.errors import InterpError

Source = str | Callable[[Any], Any]
"""A tensor: its name in a `Trace`, or a function of what `forward` returned."""

Override = Callable[..., Any]
"""Gets the trace, torch's function and its arguments. It gives the result, or None to decline."""

ACTIVATIONS = ("softmax", "log_softmax", "sigmoid", "log_sigmoid")
_DATA = Tensor.data.__get__  # type: ignore[attr-defined]
# Operations whose order of entries depends on values, and so can differ from text to text.
_SHUFFLES = {"__getitem__", "__setitem__", "index_select", "gather", "take", "take_along_dim"}
_SHUFFLES |= {"roll", "sort", "topk", "scatter", "scatter_", "index_copy", "masked_select"}


class Stopped(BaseException):
    """Ends a call early, past any `except Exception` in the module."""


@dataclass(frozen=True)
class Changes:
    """What a trace does beyond watching."""

    overrides: Mapping[str, Override] = field(default_factory=dict)  # By the function's name.
    replacements: Mapping[Source, Callable[[Tensor], Tensor]] = field(default_factory=dict)
    stop_after: str | None = None
    keep: Container[str] | None = None  # The operations whose results are kept; None keeps all.
    around_encoder: Callable[[Trace, Callable[[], Any]], Any] | None = None  # See `as_one_step`.


class Trace(Placement):
    """`trace["softmax#0"]` is the result of the first softmax, and "softmax#0.input" what went into
    it. "output[1]" is the second thing that `forward` returned.

    Gradients pass where the module cuts them, since its output still depends on those tensors.
    """

    def __init__(self, lookup: Lookup, changes: Changes, first_row: int = 0) -> None:
        super().__init__(lookup.ids.device)
        self.lookup, self._changes = lookup, changes
        self.first_row = first_row  # Where the call is one piece of a larger batch.
        self._passes_gradients = torch.is_grad_enabled() and lookup.embedded is not None
        self.tensors: dict[str, Tensor] = {}
        self.counts: Counter[str] = Counter()
        self.output: Any = None
        self.shuffles = False  # Whether it reorders by values, as gather does.
        self.shortens = False  # Whether a convolution leaves steps out; see `STEP_BY_STEP`.
        self.uses_of_ids: set[str] = set()  # Other than lookups, moves and masks.
        self.own_fault: Exception | None = None  # Raised by our code, and not by the module's.
        self._module_fault: Exception | None = None
        self._is_in_encoder = False
        self.encoder_mask: Any = None  # The attention_mask that an encoder was given.

    @property
    def has_rnn(self) -> bool:
        return any(name.removesuffix("_cell") in (*RNN_CALLS, FOREIGN_RNN) for name in self.counts)

    def __getitem__(self, source: Source) -> Tensor:
        if not isinstance(source, str):
            return torch.as_tensor(source(self.output))
        found = dict(returned(self.output)) if source.startswith("output") else self.tensors
        if source not in found:
            raise InterpError(f"On this input the module makes no tensor {source!r}.")
        return found[source]

    def __torch_function__(
        self, function: Callable, types: Any, args: tuple = (), kwargs: dict | None = None
    ) -> Any:
        if types and not all(issubclass(each, Tensor) for each in types):
            return NotImplemented  # Such as a variable of Keras, which asks again with its tensor.
        name = "data" if function == _DATA else getattr(function, "__name__", "")
        if torch.is_inference_mode_enabled():  # It would keep gradients and origins from us.
            with torch.inference_mode(False), torch.set_grad_enabled(self._passes_gradients):
                return self.__torch_function__(function, types, args, kwargs)
        try:
            result = self._result(name, function, args, kwargs or {})
        except Exception as error:
            if error is not self._module_fault:
                self.own_fault = error
            raise
        made = result[0] if isinstance(result, tuple | list) and result else result
        if self._is_in_encoder or not (isinstance(made, Tensor) and made.is_floating_point()):
            return result
        return self._record(name.strip("_"), result, args)

    def run(self, function: Callable, /, *args: Any, **kwargs: Any) -> Any:
        """Torch's own function. What it raises is the module's fault."""
        try:
            return self.placed(function, *args, **kwargs)
        except Exception as error:
            self._module_fault = error
            raise

    def as_one_step(self, forward: Callable, /, *args: Any, **kwargs: Any) -> Any:
        """Runs an encoder. What it makes gets no name, so its attention is never the module's."""
        run, around = partial(forward, *args, **kwargs), self._changes.around_encoder
        self.encoder_mask = kwargs.get("attention_mask", args[1] if len(args) > 1 else None)
        self._is_in_encoder = True
        try:
            return around(self, run) if around else run()
        finally:
            self._is_in_encoder = False

    def _result(self, name: str, function: Callable, args: tuple, kwargs: dict) -> Any:
        lookup = self.lookup
        if name in LOOKUPS and (asked := lookup.asked(name, args)):
            vectors = lookup.vectors(*asked)
            return self.run(function, *args, **kwargs) if vectors is None else vectors
        # Gradients are routed at each softmax, and otherwise an encoder's may stay hidden.
        if name in _OPENED and ("softmax" in self._changes.overrides or not self._is_in_encoder):
            with self:
                opened = self.run(_OPENED[name](), *args, **kwargs)
            return self.run(function, *args, **kwargs) if lookup.embedded is None else opened
        override = self._changes.overrides.get(name)
        result = override(self, function, *args, **kwargs) if override else None
        if result is None and self._passes_gradients:
            if name == "_set_grad_enabled":
                return None
            if name in ("data", "detach", "detach_") and args[0].requires_grad:
                return _Data.apply(args[0]) if name == "data" else args[0]
        if result is None:
            result = self.run(function, *args, **kwargs)
        self._follow(name, function, args, kwargs, result)
        return result

    def _follow(
        self, name: str, function: Callable, args: tuple, kwargs: dict, result: Any
    ) -> None:
        if name in ("__get__", "size", "dim", "__len__") or not args:
            return
        repeat = partial(self.placed, function)
        if self.lookup.id_origins.follow(name, repeat, args, kwargs, result):
            self.uses_of_ids.add(name.strip("_"))
        self.lookup.vector_origins.follow(name, repeat, args, result)
        if name in _SHUFFLES and args[0].is_floating_point() and args[0].dim() > 1:
            reorders = _can_reorder(name, (*args[1:], *kwargs.values()))
            self.shuffles |= reorders and not self._is_in_encoder

    def _record(self, operation: str, result: Any, args: tuple) -> Any:
        name = f"{operation}#{self.counts[operation]}"
        self.counts[operation] += 1
        if not isinstance(result, Tensor):
            return result
        if name in self._changes.replacements:
            result = self._changes.replacements[name](result)
        if self._changes.keep is None or operation in self._changes.keep:
            if operation in ACTIVATIONS and args:
                self.tensors[f"{name}.input"] = args[0]
            self.tensors[name] = result
        if name == self._changes.stop_after:
            raise Stopped
        return result


def _can_reorder(name: str, arguments: tuple) -> bool:
    if name == "__setitem__" and not isinstance(arguments[1], Tensor):
        return False  # It fills in a constant, as a mask does.
    indices = arguments[0] if isinstance(arguments[:1] and arguments[0], tuple) else arguments
    is_list = any(isinstance(each, list | np.ndarray) and len(each) > 1 for each in indices)
    has_indices = any(
        each.numel() > 1 and not each.is_floating_point() for each in tensors_in(indices)
    )
    return name in ("roll", "sort", "topk") or is_list or has_indices


class _Data(torch.autograd.Function):
    """`tensor.data`, which may be changed in place unnoticed, but with a gradient."""

    @staticmethod
    def forward(context: Any, tensor: Tensor) -> Tensor:
        return tensor.data

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Tensor:
        return gradient


def _plain_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    if enable_gqa:
        groups = query.shape[-3] // key.shape[-3]
        key, value = key.repeat_interleave(groups, -3), value.repeat_interleave(groups, -3)
    scores = query @ key.transpose(-2, -1) * (query.shape[-1] ** -0.5 if scale is None else scale)
    if is_causal:
        attn_mask = torch.ones(scores.shape[-2:], dtype=torch.bool, device=scores.device).tril()
    if attn_mask is not None:
        is_mask = attn_mask.dtype == torch.bool
        scores = scores.masked_fill(~attn_mask, -torch.inf) if is_mask else scores + attn_mask
    return nn.functional.dropout(scores.softmax(-1), dropout_p) @ value


@cache
def _open_multi_head_attention() -> Callable:
    """torch's own code, without the check that hands the whole call to a mode such as ours."""
    whole: Any = nn.functional.multi_head_attention_forward
    names = whole.__globals__ | {"has_torch_function": lambda _: False}
    return types.FunctionType(whole.__code__, names, argdefs=whole.__defaults__)


# Functions that would hide their softmax from the trace.
_OPENED: dict[str, Callable[[], Callable]] = {
    "scaled_dot_product_attention": lambda: _plain_attention,
    "multi_head_attention_forward": _open_multi_head_attention,
}


def returned(value: Any, name: str = "output") -> Iterator[tuple[str, Tensor]]:
    """The floating-point arrays in whatever `forward` returned."""
    if isinstance(value, np.ndarray) and value.dtype.kind == "f":
        value = torch.from_numpy(value)
    if isinstance(value, Tensor):
        if value.is_floating_point():
            yield name, value
    elif isinstance(value, tuple | list):
        for index, item in enumerate(value):
            yield from returned(item, f"{name}[{index}]")
    elif isinstance(value, Mapping) or hasattr(value, "__dataclass_fields__"):
        for key, item in (value if isinstance(value, Mapping) else vars(value)).items():
            yield from returned(item, f"{name}[{key}]")


def close(first: Tensor, second: Tensor) -> bool:
    return first.numel() == second.numel() and torch.allclose(
        first.flatten().float().cpu(), second.flatten().float().cpu(), rtol=1e-4, atol=1e-5
    )
