"""Builds a module from the Python file that the user named. Nothing else here runs their code."""

import importlib.util
import sys
from collections.abc import Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

from torch import Tensor, nn

from interp.adopt.keras import files, tensorflow
from interp.adopt.tracing.placement import Placement
from interp.adopt.weight_files import is_of_the_loss, plain_key, read_state
from interp.devices import CPU
from interp.errors import InterpError, blaming, listing
from interp.files import require_file


def find_object(reference: str) -> Any:
    """`reference` is FILE.py:NAME."""
    file, _, name = reference.rpartition(":")
    if not file.endswith(".py"):
        raise InterpError(f"{reference!r} must have the form FILE.py:NAME.")
    code = _run(file)
    if not hasattr(code, name):
        own = (
            key
            for key, value in vars(code).items()
            if getattr(value, "__module__", "") == code.__name__
        )
        raise InterpError(f"{file} has no {name!r}. It has {listing(own)}.")
    return getattr(code, name)


def _run(file: str) -> ModuleType:
    path = Path(file).resolve()
    require_file(path, "Python file")
    spec = importlib.util.spec_from_file_location(f"interp_user_{path.stem}", path)
    assert spec and spec.loader
    code = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    sys.path.insert(0, str(path.parent))  # As when the file is run, it can import its neighbours.
    remedy = "Keep training under `if __name__ == '__main__':`."
    with blaming(f"Importing {file} failed", remedy), Placement(CPU):
        spec.loader.exec_module(code)
    return code


def load_keras(path: Path, layers_file: str | None) -> Any:
    """In safe mode, with the classes and functions of that file."""
    files.require_keras()
    if layers_file is None:
        return files.load(path, {})
    file = layers_file if layers_file.endswith(".py") else layers_file.rpartition(":")[0]
    require_file(Path(file), "Python file")
    tensorflow.require_none_in(Path(file))
    return files.load(
        path, {name: each for name, each in vars(_run(file)).items() if callable(each)}
    )


def build_module(reference: str, arguments: Mapping[str, Any], weights: Path) -> nn.Module:
    state, factory = read_state(weights), find_object(reference)
    with (
        blaming(f"Calling {reference} failed", "Pass its arguments with --arg NAME=VALUE."),
        Placement(CPU),
    ):
        module = factory(**arguments)
    if not isinstance(module, nn.Module):
        raise InterpError(f"{reference} gave a {type(module).__name__}. It must give an nn.Module.")
    needed = module.state_dict()
    state = _under_own_keys(state, needed)
    for name, tensor in needed.items():
        if name not in state or state[name].shape != tensor.shape:
            found = f"shape {tuple(state[name].shape)}" if name in state else "no such key"
            raise InterpError(
                f"{reference} needs {name} of shape {tuple(tensor.shape)}, and {weights} has "
                f"{found}. Check the class and its --arg values."
            )
    if extra := state.keys() - needed.keys():
        raise InterpError(
            f"{reference} has no place for {listing(sorted(extra), 4)} of {weights}. "
            "Check the class and its --arg values."
        )
    module.load_state_dict(state)
    return module


def _under_own_keys(state: Mapping[str, Tensor], needed: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Either side may have been under DataParallel or torch.compile, or have held its loss."""
    if state.keys() == needed.keys():
        return dict(state)
    own_keys = {plain_key(key): key for key in needed}
    renamed = {own_keys.get(plain_key(key), key): tensor for key, tensor in state.items()}
    losses = {key: tensor for key, tensor in needed.items() if is_of_the_loss(key, tensor)}
    return losses | {key: each for key, each in renamed.items() if not is_of_the_loss(key, each)}
