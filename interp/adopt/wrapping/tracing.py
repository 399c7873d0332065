"""Runs a module on embeddings of our choosing, and names the tensors that it makes."""

import threading
from collections import Counter
from collections.abc import Callable, Container, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from interp.adopt.wrapping.calling import Call

_MODULE_LOCK = threading.RLock()  # A module may keep a call's results on itself.


class Trace(TorchFunctionMode):
    """`seen` maps names such as "softmax#0", "softmax#0.input" and "output[1]" to tensors."""

    def __init__(
        self, table: Tensor, embedded: Tensor, watch: Container[object] | None, hold: str | None
    ) -> None:
        super().__init__()
        self.table, self.embedded, self.watch, self.hold = table, embedded, watch, hold
        self.seen: dict[str, Tensor] = {}
        self.output: Any = None
        self._calls: Counter[str] = Counter()

    def __torch_function__(
        self, function: Callable, types: Any, args: tuple = (), kwargs: dict | None = None
    ) -> Any:
        if function is nn.functional.embedding and args[1] is self.table:
            return self._look_up(args[0])
        result = function(*args, **kwargs or {})
        if not (isinstance(result, Tensor) and result.is_floating_point()):
            return result
        kind = getattr(function, "__name__", "op").strip("_")
        name = f"{kind}#{self._calls[kind]}"
        self._calls[kind] += 1
        if name == self.hold:
            result = result.detach()
        self._keep(name, result)
        if kind.endswith(("softmax", "sigmoid")) and args:
            self._keep(f"{name}.input", args[0])
        return result

    def _keep(self, name: str, tensor: Tensor) -> None:
        if self.watch is None or name in self.watch:
            self.seen[name] = tensor

    def _look_up(self, ids: Tensor) -> Tensor:
        place = ids - len(self.table)
        ours = nn.functional.embedding(place.clamp(min=0), self.embedded.flatten(0, 1))
        padding = nn.functional.embedding(ids.masked_fill(place >= 0, 0), self.table)
        return torch.where(place[..., None] >= 0, ours, padding)


@dataclass(frozen=True)
class Runner:
    module: nn.Module
    embedding: nn.Embedding
    call: Call
    pad: int | None

    def plain(self, ids: Tensor, present: Tensor) -> Any:
        with _MODULE_LOCK:
            return self.call(self.module, ids, present.sum(1).cpu(), present)

    def trace(
        self,
        embedded: Tensor,
        present: Tensor,
        watch: Container[object] | None = None,
        hold: str | None = None,
    ) -> Trace:
        """Each token travels under an id of its own, past the end of the vocabulary.

        However the module transposes, sorts or packs its ids, the lookup then finds the right
        vector. Padding keeps its id, for masks that the module makes from it.
        """
        table = self.embedding.weight
        places = torch.arange(present.numel(), device=present.device).view_as(present) + len(table)
        stand_ins = places if self.pad is None else places.masked_fill(~present, self.pad)
        with Trace(table, embedded, watch, hold) as trace:
            trace.output = self.plain(stand_ins, present)
        trace.seen.update(returned(trace.output))
        return trace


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
