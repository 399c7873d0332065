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
_WRAPPERS = ("module", "_orig_mod")  # What DataParallel and torch.compile put into keys.
_OF_THE_LOSS = re.compile(r"(^|[._])(loss|criterion|crit)(_\w+)?\.(pos_)?weight$")
_ALLOW_LIST_LOCK = threading.Lock()
# What training scripts keep beside the weights, such as a best score or a date.
_NOT_NEEDED = [
    *(
        f"numpy.{core}.multiarray.{name}"
        for core in ("core", "_core")
        for name in ("scalar", "_reconstruct")
    ),
    *(f"pathlib.{local}{kind}Path" for local in ("", "_local.") for kind in ("Posix", "Windows")),
    *("numpy.dtype", "numpy.ndarray", "datetime.datetime", "datetime.date", "datetime.timedelta"),
    "torch.torch_version.TorchVersion",
]
_QUANTISED = "quantised to whole numbers. Give the weights from before the quantisation."
_EXPORT = "torch.save(model.state_dict(), 'weights.pt')"


class _Skipped:
    """Stands in for each of those, so that none of their code runs."""

    def __init__(self, *arguments: object) -> None:
        pass

    def __setstate__(self, state: object) -> None:
        pass


def read_state(path: Path) -> dict[str, Tensor]:
    """The state_dict in a file, on the CPU, bare or nested beside an optimizer's state."""
    require_file(path, "weights file")
    with blaming(f"{path} is damaged, cut short or no PyTorch file", "Copy or save it again."):
        content = safetensors.torch.load_file(path) if is_safetensors(path) else _unpickle(path)
    found = _state_dicts(content, "")
    if any(map(_is_quantised, found.values())):
        raise InterpError(f"The weights in {path} are {_QUANTISED}")
    found = {key: found[key] for key in _USUAL_KEYS if key in found} or found
    if len(found) != 1:
        holds = f"several sets of weights, {listing(found)}" if found else "no state_dict"
        raise InterpError(f"{path} holds {holds}. Save one: torch.save(model.state_dict(), FILE)")
    (state,) = found.values()
    # A stride of zero lets a tiny file claim any size.
    count = sum(tensor.numel() for tensor in state.values())
    limits.require_range("The number of parameters", count, 1, limits.PARAMETERS)
    return {str(name): tensor for name, tensor in state.items()}


def _is_quantised(state: Mapping[str, Any]) -> bool:
    whole_numbers = (torch.int8, torch.uint8, torch.qint8, torch.quint8)
    return any(
        str(key).endswith("zero_point") or ("weight" in str(key) and tensor.dtype in whole_numbers)
        for key, tensor in state.items()
    )


def plain_key(key: str) -> str:
    return ".".join(part for part in key.split(".") if part not in _WRAPPERS)


def is_of_the_loss(key: str, tensor: Tensor) -> bool:
    """The classes' weights in the loss, which a model that holds its loss saves with its own."""
    return tensor.dim() == 1 and _OF_THE_LOSS.search(key) is not None


def without_wrappers(state: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """The model's own weights, under keys as its class has them, where those stay apart."""
    own = {key: tensor for key, tensor in state.items() if not is_of_the_loss(key, tensor)}
    plain = {plain_key(key): tensor for key, tensor in own.items()}
    return plain if len(plain) == len(own) else own


def _unpickle(path: Path) -> Any:
    allowed: list[Any] = [argparse.Namespace, *((_Skipped, name) for name in _NOT_NEEDED)]
    with _ALLOW_LIST_LOCK, torch.serialization.safe_globals(_not_yet_allowed(allowed)):
        try:
            with warnings.catch_warnings(action="ignore"):
                return torch.load(path, map_location="cpu", weights_only=True)
        except (pickle.UnpicklingError, RuntimeError) as error:
            if "torch.ScriptObject" in str(error):
                raise InterpError(f"The weights in {path} are {_QUANTISED}") from error
            if cause := _why_unsafe(str(error), path):
                raise InterpError(
                    f"{path} {cause}, and opening it could run code. Export its weights where you "
                    f"trained it: model = torch.load(FILE, weights_only=False); {_EXPORT}"
                ) from error
            raise ValueError("it cannot be unpickled") from error


def _not_yet_allowed(wanted: list[Any]) -> list[Any]:
    """torch takes all that it was given off its list again, even what the user had put there."""
    return [each for each in wanted if each not in torch.serialization.get_safe_globals()]


def _why_unsafe(refusal: str, path: Path) -> str | None:
    """From torch's message."""
    if named := re.search(r"GLOBAL (\S+)", refusal):
        return f"holds a pickled {named[1]}"
    if f"Unsupported operand {pickle.FRAME[0]}" in refusal:
        return "was saved in pickle protocol 4 or 5, which torch's safe loader does not read"
    with path.open("rb") as file:
        if file.read(1) == pickle.PROTO:  # Later files are zip archives.
            return "is a bare pickle, as from before PyTorch 1.6"
    return "is a TorchScript program" if "TorchScript" in refusal else None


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
