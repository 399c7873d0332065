"""How a model's own code lays out its windows, and what a reader of data must know of it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from interp.errors import InterpError, blaming

Role = Literal["window", "lengths", "mask", "padding mask", "input"]
Columns = list[Any] | dict[str, Any]
"""The data's parts, in the order of a tuple or by name. Each is an array, or a list of arrays."""

USUAL_AXES = ("batch", "steps", "channels")
SPARE_AXIS = "1"


@dataclass(frozen=True)
class Form:
    """`arguments` are those that data supplies, in the model's order.

    An input belongs to the whole window. `input_columns` says where a table has each.
    """

    axes: tuple[str, ...] = USUAL_AXES
    arguments: Mapping[str, Role] = field(default_factory=lambda: {"x": "window"})
    input_columns: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    has_values: bool = False  # Whether the labels are values, and not classes.
    needs_lengths: bool = True  # If not, windows that come without any are taken whole.

    def named(self, *roles: Role) -> list[str]:
        return [name for name, role in self.arguments.items() if role in roles]

    @property
    def window(self) -> str:
        return self.named("window")[0]

    @property
    def is_ragged(self) -> bool:
        return bool(self.named("lengths", "mask", "padding mask"))

    def steps_first(self, window: NDArray) -> NDArray:
        """One window, as the model lays it out, to [steps, channels]. It is not copied."""
        axes = [axis for axis in self.axes if axis != "batch"]
        if window.ndim == 1:
            return window[:, None]
        if "channels" not in axes and window.ndim == 2:
            return window.T if len(window) == 1 else window
        spare = tuple(at for at, axis in enumerate(axes) if axis == SPARE_AXIS)
        if window.ndim == len(axes) and all(window.shape[at] == 1 for at in spare):
            window = window.squeeze(spare)
        if window.ndim != 2:
            raise InterpError(
                f"A window of the data has the shape {list(window.shape)}, and the model takes "
                f"[{', '.join(self.axes)}]."
            )
        return window.T if axes.index("channels") < axes.index("steps") else window


def as_array(values: Any, what: str = "The data") -> NDArray:
    """Of a tensor on any device, a pandas object or nested lists."""
    if hasattr(values, "detach"):
        values = values.detach().cpu()
        values = values.float() if "bfloat" in str(values.dtype) else values
    with blaming(f"{what} is not an array", "Give numbers in rows of one length."):
        return np.asarray(values)


def as_numbers(values: Any, what: str = "The data") -> NDArray:
    array = as_array(values, what)
    if array.dtype.kind in "fiub":
        return array
    if array.dtype.kind == "c":
        raise InterpError(f"{what} holds complex numbers. Give the two parts as channels.")
    with blaming(f"{what} does not hold numbers", "This model reads windows of signals."):
        return array.astype(np.float32)
