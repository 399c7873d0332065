"""Opens a .keras file without running code from it."""

import os
import re
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from interp.errors import InterpError, first_line
from interp.files import require_file


def require_keras() -> None:
    os.environ["KERAS_BACKEND"] = "torch"  # Keras reads it once, as it is imported.
    try:
        import keras  # noqa: F401
    except ImportError:
        raise InterpError(
            "A .keras file needs an extra: pip install '.[keras]' in attn-interp's folder."
        ) from None


def load(path: Path, custom_objects: Mapping[str, Any]) -> Any:
    import keras

    require_file(path, "Keras file")
    try:
        with warnings.catch_warnings(action="ignore"):
            return keras.saving.load_model(
                path, dict(custom_objects), compile=False, safe_mode=True
            )
    except Exception as error:
        raise InterpError(f"Could not open {path}. {_cause(error)}") from error


def _cause(error: BaseException) -> str:
    said = str(error)
    if lacking := re.search(r"Could not locate \w+ '([^']+)'", said):
        return (
            f"It needs your own {lacking[1]!r}. Name the file that has it, with `module=FILE.py`."
        )
    if "safe_mode" in said or "unsafe" in said:
        return (
            "It holds a Lambda layer, whose code would be run. Make that a layer class, or load "
            "the file in Python and pass the model to interp.wrap."
        )
    if "TextVectorization" in said and "tensorflow" in said.lower():
        return (
            "Its TextVectorization layer needs TensorFlow. Save the model from its token ids on, "
            "and that layer's get_vocabulary() as the file for `vocab=`."
        )
    return f"Keras says: {first_line(error)}"
