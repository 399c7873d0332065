"""Finds custom layers that call TensorFlow itself, and so cannot run on torch."""

import ast
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from interp.errors import InterpError, blaming, listing

_HOW_TO_PORT = (
    "Write `import keras`, and use keras.ops in place of tf and of the old backend: "
    "keras.ops.softmax for tf.nn.softmax, keras.ops.sum for tf.reduce_sum, keras.ops.matmul for "
    "K.dot. The weights stay as they are."
)


def _refuse(layers: Iterable[str]) -> InterpError:
    return InterpError(
        f"The custom layer {listing(layers)} calls TensorFlow itself, so it cannot run on torch. "
        f"{_HOW_TO_PORT}"
    )


def require_none_called_by(layer: object) -> None:
    call: Any = getattr(layer, "function", None) or getattr(type(layer), "call", None)
    if not hasattr(call, "__code__") or call.__module__.startswith("keras."):
        return
    for name in call.__code__.co_names:
        used = call.__globals__.get(name)
        home = getattr(used, "__module__", None) or getattr(used, "__name__", "")
        if str(home).partition(".")[0] == "tensorflow" or "_tf_keras.keras.backend" in str(home):
            raise _refuse([type(layer).__name__])


def require_none_in(file: Path) -> None:
    """Before it is run, since TensorFlow may not be installed."""
    with blaming(f"Could not read {file}", "Give the Python file of your layers."):
        tree = ast.parse(file.read_bytes())
    names = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.Import | ast.ImportFrom):
            for alias in node.names:
                if (getattr(node, "module", None) or alias.name).startswith("tensorflow"):
                    names.add(alias.asname or alias.name.partition(".")[0])
    users = [
        node.name
        for node in tree.body
        if isinstance(node, ast.ClassDef)
        and any(isinstance(each, ast.Name) and each.id in names for each in ast.walk(node))
    ]
    if users:
        raise _refuse(users)
