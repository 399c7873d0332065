"""Which of the data's arrays are the windows, their lengths, other inputs and the labels."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from interp.data.columns import LABEL_NAMES, NO_COLUMN, Column, plain
from interp.data.lazy import Lazy
from interp.data.signals.form import Columns, Form, as_numbers
from interp.errors import InterpError, listing

WINDOW_NAMES = ("x", "windows", "signals", "series", "data", "inputs", "features")
LENGTH_NAMES = ("lengths", "length", "lens")
_CLASS_NAMES = {"class", "classes", "category", "activity"}
_SPLITS = {"train": ("train", "training"), "test": ("test", "val", "valid")}


class Parts(NamedTuple):
    """Each has an entry for each window."""

    windows: Sequence[NDArray]  # [steps, channels], with any padding.
    lengths: NDArray | None
    inputs: list[Any]
    labels: Any
    others: dict[str, Any]
    taken_from: str


def windows_in(column: Any, form: Form, channels: int | None) -> Sequence[NDArray]:
    """Of a list of windows, a batch in the model's layout, or a single window."""
    if isinstance(column, list):
        return Lazy(len(column), lambda row: form.steps_first(as_numbers(column[row])))
    array = as_numbers(column)
    lacks_channels = array.ndim == 2 and channels == 1 and 1 not in array.shape
    if array.ndim < len(form.axes) - form.axes.count("1") and not lacks_channels:
        array = array[None]
    elif array.ndim == len(form.axes):
        array = np.moveaxis(array, form.axes.index("batch"), 0)
    return Lazy(len(array), lambda row: form.steps_first(array[row]))


def by_position(columns: list[Any], form: Form, channels: int | None) -> Parts:
    """As the model takes them, and then the labels. Lengths may stand anywhere, or be left out."""
    needed, rest = form.named("window", "input"), list(columns)
    own = list(form.arguments).index(form.window)
    at = own if len(rest) >= len(form.arguments) else needed.index(form.window)
    if at >= len(rest):
        raise _unfit(columns, form)
    windows, lengths = windows_in(rest[at], form, channels), None
    rest[at] = None
    for place, (name, role) in enumerate(form.arguments.items()):
        if name not in needed and len(rest) > len(needed):
            for at in sorted(range(len(rest)), key=lambda at: at != place):
                if (
                    rest[at] is not None
                    and (found := _lengths(rest[at], role, windows)) is not None
                ):
                    lengths = found
                    del rest[at]
                    break
    if len(rest) - len(needed) not in (0, 1):
        raise _unfit(columns, form)
    inputs = [each for each in rest[: len(needed)] if each is not None]
    return Parts(windows, lengths, inputs, rest[-1] if len(rest) > len(needed) else None, {}, "")


def _unfit(columns: Sequence[Any], form: Form) -> InterpError:
    takes = ", ".join(form.arguments)
    lengths = " Each length must be from 1 to the number of steps." if form.is_ragged else ""
    return InterpError(
        f"The data has {len(columns)} part{'s' if len(columns) > 1 else ''}. Give ({takes}) as the "
        f"model takes them, or ({takes}, labels).{lengths}"
    )


def _lengths(column: Any, role: str, windows: Sequence[NDArray]) -> NDArray | None:
    """None unless the column can be these windows' lengths, or their mask."""
    if len(column) != len(windows) and role == "lengths":
        return None
    if role != "lengths":
        return _lengths_of_mask(column, role, windows)
    values, room = np.ravel(column), np.array([len(each) for each in windows])
    if values.dtype.kind not in "iuf" or len(values) != len(room):
        return None
    if (values % 1).any() or (values < 1).any() or (values > room).any():
        return None
    # Classes that are counted from 1 are small, and the steps after them are no padding.
    lengths = values.astype(int)
    tails = (each[length:] for each, length in zip(windows, lengths, strict=True))
    is_padded = all(np.isnan(tail).all() or (tail == tail[:1]).all() for tail in tails)
    is_long = len(set(room)) == 1 and 2 * lengths.max() > room[0]
    return lengths if is_padded or is_long else None


def _lengths_of_mask(column: Any, role: str, windows: Sequence[NDArray]) -> NDArray | None:
    rows = column if len(column) == len(windows) else np.transpose(column)
    flags = [np.ravel(row) for row in rows]
    if [len(each) for each in flags] != [len(each) for each in windows]:
        return None
    present = [(each == 0) if role == "padding mask" else (each == 1) for each in flags]
    if not all(each[: each.sum()].all() for each in present):
        raise InterpError("The mask hides steps in the middle or at the start. Pad at the end.")
    return np.array([each.sum() for each in present])


def of_split(named: Mapping[str, Any], split: str) -> dict[str, Any]:
    """x_test and y_test become x and y. Names without a split stay as they are."""
    for word in _SPLITS[split] + _SPLITS["train" if split == "test" else "test"]:
        words = {name: plain(name).split("_") for name in named}
        own = {name: each for name, each in words.items() if word in each and len(each) > 1}
        if own:
            return {"_".join(w for w in each if w != word): named[n] for n, each in own.items()}
    return dict(named)


def window_name(named: Mapping[str, Any], own_name: str) -> str:
    for wanted in (plain(own_name), *WINDOW_NAMES):
        if found := [name for name in named if plain(name) == wanted]:
            return found[0]
    depth = {name: np.ndim(each[0]) for name, each in named.items() if len(each)}
    found = [name for name, each in depth.items() if each == max(depth.values())]
    if len(found) != 1:
        raise InterpError(f"Of the arrays {listing(named)}, name that of the windows 'x'.")
    return found[0]


def by_name(named: dict[str, Any], form: Form, channels: int | None, label: Column | None) -> Parts:
    rest, name = dict(named), window_name(named, form.window)
    windows, lengths = windows_in(rest.pop(name), form, channels), None
    if lacking := [each for each in form.named("input") if each not in rest]:
        raise InterpError(
            f"The model takes {listing(lacking)} too, and the data has {listing(named)}."
        )
    inputs = [rest.pop(each) for each in form.named("input")]
    roles = dict.fromkeys(LENGTH_NAMES, "lengths") | dict(form.arguments)
    for each in [each for each in rest if each in roles]:
        if (lengths := _lengths(rest.pop(each), roles[each], windows)) is None:
            raise InterpError(f"{each!r} does not give each window a length that fits it.")
    rest = {key: each for key, each in rest.items() if len(each) == len(windows)}
    label = _label_name(rest, label, form.has_values)
    taken_from = f"array {name!r}" + (f", labels from array {label!r}" if label else "")
    labels = rest.pop(label) if label else None
    return Parts(windows, lengths, inputs, labels, rest, taken_from)


def _label_name(named: Mapping[str, Any], chosen: Column | None, has_values: bool) -> str | None:
    if chosen == NO_COLUMN:
        return None
    if chosen is not None:
        found = [name for name in named if plain(name) == plain(chosen)]
        if not found:
            raise InterpError(f"The data has no labels {chosen!r}. It has {listing(named)}.")
        return found[0]
    usual = (LABEL_NAMES | {"targets"}) - _CLASS_NAMES
    found = [name for name in named if plain(name) in usual]
    if not found and has_values:
        found = [name for name, each in named.items() if np.asarray(each[0]).dtype.kind == "f"]
    elif not found:
        found = [name for name in named if plain(name) in _CLASS_NAMES]
    if len(found) > 1:
        raise InterpError(f"{listing(found)} could each be the labels. Pass `label_column=`.")
    return found[0] if found else None


def parts_of(columns: Columns, form: Form, channels: int | None, label: Column | None) -> Parts:
    if isinstance(columns, dict):
        return by_name(columns, form, channels, label)
    if label not in (None, NO_COLUMN):
        raise InterpError("The data has no names, so `label_column=` does not apply to it.")
    return by_position(columns, form, channels)
