"""Names the tensors that a module makes, and puts others in their place."""

import re
import types
from collections import Counter, defaultdict
from collections.abc import Callable, Container, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from interp.adopt.wrapping.lookup import Lookup
from interp.adopt.wrapping.placement import RNN_CALLS, Placement

Source = str | Callable[[Any], Any]
"""The name of a traced tensor, or a function of what `forward` returned."""

RunRnn = Callable[[int, Callable, tuple], Any]
"""Stands in for torch's RNN. It gets the call's number, the function and its arguments."""

_DATA = Tensor.data.__get__  # type: ignore[attr-defined]
_KINKED = re.compile(r"relu|^a?(max|min)|max_pool|^abs|clamp|clip|hard|topk|threshold")
_READ_OUT = ("numpy", "__array__", "tolist")


class Finished(BaseException):
    """Ends a call early, past any `except Exception` in the module."""


@dataclass(frozen=True)
class Changes:
    """What a trace does other than watch. Names count from the start, as "softmax#0" does."""

    replace: Mapping[str, Callable[[Tensor], Tensor]] = field(default_factory=dict)
    run_rnn: RunRnn | None = None
    faster: Mapping[str, Callable] = field(default_factory=dict)  # By name; None declines a call.
    stop_after: str | None = None
    is_mapped: bool = False  # Under vmap, where a tensor's values cannot be read out.


UNCHANGED = Changes()


def kind_of(name: str) -> str:
    """ "softmax#0.input" is of the kind "softmax.input"."""
    function, _, number = name.partition("#")
    return function + ".input" * number.endswith(".input")


class Trace(Placement):
    """`trace[name]` is a tensor: "softmax#0", the last one "softmax#-1", "softmax#0.input", or
    "output[1]". Only the kinds in `keep` are kept; None keeps all."""

    def __init__(
        self,
        lookup: Lookup,
        keep: Container[str] | None,
        changes: Changes,
        through_detach: bool,
    ) -> None:
        super().__init__(lookup.device)
        self.lookup, self._keep, self._changes = lookup, keep, changes
        self._through_detach = through_detach
        self.calls: dict[str, list[Tensor]] = defaultdict(list)
        self.counts: Counter[str] = Counter()
        self.order: list[str] = []
        self.has_kinks = False
        self.output: Any = None

    def __getitem__(self, source: Source) -> Tensor:
        if not isinstance(source, str):
            return torch.as_tensor(source(self.output))
        if source.startswith("output"):
            return dict(returned(self.output))[source]
        return self.calls[kind_of(source)][int(source.partition("#")[2].removesuffix(".input"))]

    def from_the_start(self, name: str) -> str:
        function, _, number = name.removesuffix(".input").partition("#")
        return f"{function}#{int(number) % self.counts[function]}"

    def __torch_function__(
        self, function: Callable, types: Any, args: tuple = (), kwargs: dict | None = None
    ) -> Any:
        name, kwargs = getattr(function, "__name__", "op"), kwargs or {}
        if (looked_up := self.lookup.intercept(name, args, kwargs)) is not None:
            return looked_up
        if name in RNN_CALLS:
            self.counts["rnn"] += 1
            if self._changes.run_rnn:
                return self._changes.run_rnn(self.counts["rnn"], self._bound(function), args)
        if _KINKED.search(name) and args and isinstance(args[0], Tensor):
            self.has_kinks |= args[0].is_floating_point()
        if name in _OPENED:
            with self:
                return _OPENED[name]()(*args, **kwargs)
        if self._through_detach and name == "_set_grad_enabled":
            return None
        if name == "detach" or function == _DATA:
            cannot_cut = self._changes.is_mapped and function == _DATA
            if self._through_detach or cannot_cut:
                return args[0]
        try:
            faster = self._changes.faster.get(" ".join([name, *kwargs]))
            result = faster(*args, **kwargs) if faster else None
            result = self.placed(function, args, kwargs) if result is None else result
        except RuntimeError:
            if not (self._changes.is_mapped and name in _READ_OUT):
                raise
            return function(torch.zeros(args[0].shape))
        if isinstance(result, Tensor) and result.is_floating_point():
            return self._record(name.strip("_"), result, args)
        return result

    def _bound(self, function: Callable) -> Callable:
        def run(*args: Any) -> Any:
            return self.placed(function, args, {})

        run.__name__ = function.__name__
        return run

    def _record(self, kind: str, result: Tensor, args: tuple) -> Tensor:
        name = f"{kind}#{self.counts[kind]}"
        self.counts[kind] += 1
        if name in self._changes.replace:
            result = self._changes.replace[name](result)
        if self._keep is None or kind in self._keep:
            self.calls[kind].append(result)
            self.order.append(name)
        if (
            kind.endswith(("softmax", "sigmoid"))
            and args
            and (self._keep is None or f"{kind}.input" in self._keep)
        ):
            self.calls[f"{kind}.input"].append(args[0])
        if name == self._changes.stop_after:
            raise Finished
        return result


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
    scores = query @ key.transpose(-2, -1) * (scale or query.shape[-1] ** -0.5)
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
        first.flatten().cpu(), second.flatten().cpu(), rtol=1e-4, atol=1e-5
    )


def feeds(early: Tensor, late: Tensor) -> bool:
    if not (early.requires_grad and late.requires_grad):
        return False
    (gradient,) = torch.autograd.grad(late.sum(), early, retain_graph=True, allow_unused=True)
    return gradient is not None


class RowOfTrace(Trace):
    """One row's part of a batch's tensors, along each axis that is shorter for a row `alone`."""

    def __init__(self, whole: Trace, alone: Trace, row: int) -> None:
        self.counts, self._whole, self._alone, self._row = whole.counts, whole, alone, row

    def __getitem__(self, source: Source) -> Tensor:
        tensor, single = self._whole[source], self._alone[source]
        if tensor.dim() > single.dim():  # A squeeze() took the rows' axis.
            return tensor.select(int(tensor.shape[1:] != single.shape), self._row)
        for axis, size in enumerate(single.shape):
            if tensor.shape[axis] != size:
                tensor = tensor.narrow(axis, self._row * size, size)
        return tensor
