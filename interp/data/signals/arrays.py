"""From windows that are cut already, in arrays, to a corpus."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from interp.data.cells import as_label
from interp.data.corpus import Label
from interp.data.example import Example
from interp.data.lazy import Lazy
from interp.data.signals.form import Form, as_numbers
from interp.data.signals.recordings import Recordings, clusters_of, find_starts
from interp.data.signals.roles import Parts
from interp.errors import InterpError, blaming

_GROUP_NAMES = ("group", "groups", "subject", "subjects", "recording", "recordings")
LOOKED_AT = 500
CONTINUES = 0.8  # Of the labels' variance: the most that the last value may leave unexplained.


def corpus_of(name: str, parts: Parts, form: Form) -> Recordings:
    count = len(parts.windows)
    for what, column in (("labels", parts.labels), *(("inputs", each) for each in parts.inputs)):
        if column is not None and len(column) != count:
            raise InterpError(
                f"The data has {count:,} windows and {len(column):,} {what}. The model takes "
                f"windows as [{', '.join(form.axes)}]."
            )
    windows = _unpadded(parts, form)

    def example(row: int) -> Example:
        inputs = (as_numbers(each[row]).astype(np.float32).ravel() for each in parts.inputs)
        return Example(np.ascontiguousarray(windows[row], np.float32), None, tuple(inputs))

    columns = pd.DataFrame(
        {key: np.array(each) for key, each in parts.others.items() if np.ndim(each[0]) == 0}
    )
    grouping = [key for key in columns if key.casefold() in _GROUP_NAMES]
    groups = pd.factorize(columns[grouping[0]], use_na_sentinel=False)[0] if grouping else None
    starts, length = find_starts(windows), len(windows[0]) if count else 0
    labels = None if parts.labels is None or not count else _by_row(parts.labels)
    return Recordings(
        name,
        Lazy(count, lambda row: f"window {row}"),
        [None] * count if labels is None else spelled(labels, form.has_values),
        columns=columns,
        taken_from=parts.taken_from,
        items=Lazy(count, example),
        clusters=clusters_of(starts, length, groups),
        naive=_naive(windows, labels) if form.has_values and labels is not None else (),
        starts=starts,
        length=length,
    )


def _by_row(labels: Any) -> NDArray:
    with blaming("The labels differ in shape", "Give as many for each window."):
        return np.asarray(labels).reshape(len(labels), -1)


def _unpadded(parts: Parts, form: Form) -> Sequence[NDArray]:
    windows, lengths = parts.windows, parts.lengths
    if lengths is not None:
        return Lazy(len(windows), lambda row: windows[row][: lengths[row]])
    if not form.is_ragged:
        return windows
    first = windows[:LOOKED_AT]
    is_one_array = form.needs_lengths and len({len(each) for each in first}) == 1
    if is_one_array and any(not each[-1:].any() for each in first):
        raise InterpError(
            "Some windows end in zeros, which may be padding. Give their lengths too, as in "
            f"({', '.join(form.arguments)}, labels)."
        )
    # NaN at the end is how an array of one shape holds windows of several lengths.
    return Lazy(len(windows), lambda row: _without_nan_at_the_end(windows[row]))


def _without_nan_at_the_end(window: NDArray) -> NDArray:
    return window[: np.flatnonzero(~np.isnan(window).all(1)).max(initial=0) + 1]


def spelled(labels: NDArray, has_values: bool) -> Sequence[Label]:
    """[windows, columns] as a corpus holds labels."""
    if labels.shape[1] > 1:
        return Lazy(len(labels), lambda row: as_label(labels[row]))
    if has_values:
        return Lazy(len(labels), lambda row: as_label(labels[row, 0]))
    codes, different = pd.factorize(labels[:, 0], use_na_sentinel=False)
    return list(np.array([as_label(each) for each in different], object)[codes])


def _naive(windows: Sequence[NDArray], labels: NDArray) -> Sequence[Label]:
    """The last value of the channel that the labels continue, if they continue one."""
    rows = np.unique(np.linspace(0, len(windows) - 1, LOOKED_AT, dtype=int))
    shapes = {windows[row][-1:].shape for row in rows}
    if labels.dtype.kind not in "fiu" or len(shapes) > 1 or 0 in shapes.pop():
        return ()
    last, wanted = np.array([windows[row][-1] for row in rows], float), labels[rows, 0]
    known = np.isfinite(last).all(1) & np.isfinite(wanted)
    if known.sum() < 2:
        return ()
    errors = np.square(last[known] - wanted[known, None]).mean(0)
    if errors.min() >= CONTINUES * wanted[known].var():
        return ()
    channel, outputs = int(errors.argmin()), labels.shape[1]
    return Lazy(len(windows), lambda row: as_label([windows[row][-1, channel]] * outputs))
