"""Follows token ids, or their vectors, as a module transposes, sorts, cuts or packs them.

Beside each tensor that is followed lies one of numbers, which say where each entry came from. An
operation that moves the entries is repeated on the numbers. The module itself never sees them.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from interp.adopt.tracing.placement import changes_in_place, tensors_in

FIRST = 2**32  # The least number. Below it is whatever an operation filled in, such as padding.

# Operations that move entries about, with the places of the arguments whose entries they move.
MOVES: dict[str, tuple[int, ...]] = {
    **dict.fromkeys(
        "__getitem__ index_select gather take take_along_dim masked_select flip fliplr flipud roll "
        "repeat repeat_interleave tile reshape reshape_as flatten ravel pad cat concat concatenate "
        "stack hstack vstack pad_sequence _pack_padded_sequence _pad_packed_sequence".split(),
        (0,),
    ),
    **dict.fromkeys(("scatter", "scatter_", "index_copy", "index_copy_"), (0, 3)),
    **dict.fromkeys(("__setitem__", "masked_scatter", "masked_scatter_"), (0, 2)),
    "copy_": (0, 1),
    "where": (1, 2),
}
COPIES = set("clone contiguous to type type_as long int float cpu cuda tensor as_tensor".split())


class Origins:
    """Of token ids. Numbers are kept by memory, so that a view of a tensor needs no step."""

    def __init__(self) -> None:
        self._numbers: dict[torch.UntypedStorage, Tensor] = {}
        self._dtypes: set[torch.dtype] = set()  # A quick way to pass over most tensors.

    def mark(self, tensor: Tensor, numbers: Tensor) -> None:
        if (storage := _storage(tensor)) is None:
            return
        self._dtypes.add(tensor.dtype)
        size = storage.nbytes() // tensor.element_size()
        self._numbers[storage] = torch.zeros(size, dtype=torch.long, device=tensor.device)
        if (own := self.of(tensor)) is not None:
            own.copy_(numbers)

    def of(self, tensor: Any) -> Tensor | None:
        numbers = self._numbers.get(_storage(tensor)) if isinstance(tensor, Tensor) else None
        if numbers is None:
            return None
        return numbers.as_strided(tensor.shape, tensor.stride(), tensor.storage_offset())

    def follow(self, name: str, function: Callable, args: tuple, kwargs: dict, result: Any) -> bool:
        """After an operation. Returns whether it computed with the ids, other than for a mask."""
        if name.startswith(("arg", "new_")) or name.endswith("_like"):
            return False  # They give an order or a shape, and no ids.
        is_first_only = name in COPIES or name.endswith("_as")
        places = [0] if is_first_only else MOVES.get(name, range(len(args)))
        known = [
            each for at in places for each in tensors_in(args[at : at + 1]) if self._knows(each)
        ]
        made = next(iter(tensors_in(args[0] if changes_in_place(name) else result)), None)
        if name in ("__getitem__", "take", "index_select", "gather") and not known:
            is_by_ids = any(map(self._knows, tensors_in(args[1:])))  # As a lexicon is read.
            return is_by_ids and made is not None and made.dtype != torch.bool
        if not known or made is None or made.dtype == torch.bool:
            return bool(known) and name in ("tolist", "numpy", "__array__")
        if name in MOVES and changes_in_place(name) and isinstance(args[places[-1]], Tensor):
            if not self._knows(made):
                self.mark(made, made.new_zeros(()))
            function(*self._numbers_for(args, places), **kwargs)
        elif self._knows(made):  # A view, or ids that were changed in place.
            pass
        elif name in MOVES:
            self.mark(made, tensors_in(function(*self._numbers_for(args, places), **kwargs))[0])
        else:
            if made.shape == known[0].shape and (name in COPIES or not made.is_floating_point()):
                # As clamp or masked_fill does. The lookup finds out whether an id has changed.
                self.mark(made, self._numbers_for(known, [0])[0])
            return name not in COPIES
        return False

    def _knows(self, tensor: Tensor) -> bool:
        return tensor.dtype in self._dtypes and _storage(tensor) in self._numbers

    def _numbers_for(self, args: Any, places: Any) -> list[Any]:
        def numbers(value: Any) -> Any:
            if isinstance(value, tuple | list):
                return [numbers(each) for each in value]
            if not isinstance(value, Tensor):
                return 0
            own = self.of(value)
            return torch.zeros_like(value, dtype=torch.long) if own is None else own

        return [numbers(each) if at in places else each for at, each in enumerate(args)]


class VectorOrigins:
    """Of whole vectors along a tensor's last axis, as long as nothing has changed them."""

    def __init__(self) -> None:
        self._marked: dict[torch.UntypedStorage, tuple[Tensor, int, Tensor]] = {}

    def mark(self, vectors: Tensor, numbers: Tensor) -> None:
        if vectors.is_contiguous() and not vectors.storage_offset():
            self._marked[_storage(vectors)] = vectors, vectors._version, numbers.flatten()

    def of(self, tensor: Tensor) -> Tensor | None:
        """With the shape of `tensor`, less its last axis."""
        if _storage(tensor) not in self._marked:
            return None
        marked, version, numbers = self._marked[_storage(tensor)]
        width, steps = marked.shape[-1], (*tensor.stride()[:-1], tensor.storage_offset())
        is_whole = tensor.shape[-1:] == (width,) and tensor.stride(-1) == 1
        if not is_whole or any(step % width for step in steps) or marked._version != version:
            return None
        *strides, offset = (step // width for step in steps)
        return numbers.contiguous().as_strided(tensor.shape[:-1], strides, offset)

    def follow(self, name: str, function: Callable, args: tuple, result: Any) -> None:
        if name not in (
            "clone",
            "contiguous",
            "index_select",
            "__getitem__",
            "_pack_padded_sequence",
        ):
            return
        made, numbers = tensors_in(result)[0], self.of(args[0])
        if numbers is None or _storage(made) in self._marked:
            return
        if name in COPIES:
            self.mark(made, numbers)
        elif _keeps_vectors_whole(name, args):
            self.mark(made, tensors_in(function(numbers[..., None], *args[1:]))[0])


def _keeps_vectors_whole(name: str, args: tuple) -> bool:
    if name == "__getitem__":
        return isinstance(args[1], Tensor) and args[1].dim() < args[0].dim()
    return len(args) == 3 and (name != "index_select" or 0 <= args[1] < args[0].dim() - 1)


def _storage(tensor: Tensor) -> Any:
    """None for a tensor without memory of its own: a sparse one, or one under vmap."""
    if not torch._C._has_storage(tensor):
        return None
    return (tensor if tensor._base is None else tensor._base).untyped_storage()
