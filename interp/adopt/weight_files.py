"""Opens other programs' weight files without running any code from them."""

import argparse
import pickle
import re
import threading
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor

from interp import limits
from interp.errors import InterpError, blaming, listing
from interp.files import require_file
from interp.models.checkpoint import is_safetensors

_USUAL_KEYS = ("model", "state_dict", "model_state_dict")
_WRAPPER_PREFIX = re.compile(r"^(?:module\.|_orig_mod\.)+")
_ALLOW_LIST_LOCK = threading.Lock()


def read_state(path: Path) -> dict[str, Tensor]:
    """The state_dict in a file, on the CPU, bare or nested beside an optimizer's state."""
    require_file(path, "weights file")
    with blaming(f"{path} is damaged, cut short or no PyTorch file", "Copy or save it again."):
        content = safetensors.torch.load_file(path) if is_safetensors(path) else _unpickle(path)
    found = _state_dicts(content, "")
    found = {key: found[key] for key in _USUAL_KEYS if key in found} or found
    if len(found) != 1:
        holds = f"several sets of weights, {listing(found)}" if found else "no state_dict"
        raise InterpError(f"{path} holds {holds}. Save one: torch.save(model.state_dict(), FILE)")
    (state,) = found.values()
    # A stride of zero lets a tiny file claim any size.
    count = sum(tensor.numel() for tensor in state.values())
    limits.require_range("The number of parameters", count, 1, limits.PARAMETERS)
    return {_WRAPPER_PREFIX.sub("", str(name)): tensor for name, tensor in state.items()}


def _unpickle(path: Path) -> Any:
    with _ALLOW_LIST_LOCK, torch.serialization.safe_globals([argparse.Namespace]):
        try:
            with warnings.catch_warnings(action="ignore"):
                return torch.load(path, map_location="cpu", weights_only=True)
        except pickle.UnpicklingError as error:
            if not (named := re.search(r"GLOBAL (\S+)", str(error))):
                raise ValueError("it cannot be unpickled") from error
            raise InterpError(
                f"{path} holds a pickled {named[1]}, and opening it could run code. Export its "
                "weights where you trained it: model = torch.load(FILE, weights_only=False); "
                "torch.save(model.state_dict(), 'weights.pt')"
            ) from error


def _state_dicts(content: Any, where: str) -> dict[str, dict[str, Tensor]]:
    """Mappings that hold a matrix. An optimizer's state is keyed by number, so it is skipped."""
    if not isinstance(content, Mapping):
        return {}
    tensors = {name: value for name, value in content.items() if isinstance(value, Tensor)}
    found = {where: tensors} if any(tensor.dim() == 2 for tensor in tensors.values()) else {}
    for key, value in content.items():
        if isinstance(key, str):
            found |= _state_dicts(value, f"{where}.{key}" if where else key)
    return found
