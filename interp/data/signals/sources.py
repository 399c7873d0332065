"""Turns whatever a user gives as signals into a corpus of windows."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from torch.utils import data as torch_data

from interp.data.builtin import Split
from interp.data.columns import NO_COLUMN
from interp.data.signals import arrays, events, roles
from interp.data.signals.containers import ARRAY_FILES, columns_of, read_array_file
from interp.data.signals.form import Columns, Form
from interp.data.signals.recordings import Recordings
from interp.data.signals.windows import Windows
from interp.data.sources import BUILT_IN, EVENTS, Data
from interp.errors import InterpError, require_choice


def holds_signals(source: Any) -> bool:
    """Rather than texts. It looks at the first item only."""
    if isinstance(source, Data):
        return holds_signals(source.source)
    if isinstance(source, str | Path):
        return source == EVENTS or Path(source).suffix.lower() in ARRAY_FILES
    if isinstance(source, torch_data.DataLoader):
        return holds_signals(source.dataset)
    if isinstance(source, torch_data.IterableDataset):
        return _holds_numbers(next(iter(source), None))
    if isinstance(source, torch_data.Dataset):
        return len(source) > 0 and _holds_numbers(source[0])  # type: ignore[arg-type]
    return isinstance(source, Windows | Recordings) or _holds_numbers(source)


def _holds_numbers(value: Any) -> bool:
    if isinstance(value, Mapping):
        return not any(map(_holds_strings, value.values())) and any(
            map(_holds_numbers, value.values())
        )
    if isinstance(value, tuple | list):
        return len(value) > 0 and _holds_numbers(value[0])
    is_numeric = isinstance(value, np.ndarray) and value.dtype.kind in "fiu"
    return is_numeric or hasattr(value, "is_floating_point")


def _holds_strings(value: Any) -> bool:
    return isinstance(value, str) or (
        isinstance(value, list) and any(map(_holds_strings, value[:1]))
    )


def read_columns(data: Data, usual_split: Split) -> tuple[str, Columns]:
    """The name and the arrays of windows that are cut already."""
    source, split = data.source, data.split or usual_split
    require_choice("split", split, ("train", "test"))
    is_named = isinstance(source, str) and source in BUILT_IN
    if is_named or data.shorter_than is not None or data.text_column is not None:
        raise InterpError("This model reads windows of signals, and the data is for texts.")
    is_table = (
        data.path.suffix.lower() not in ARRAY_FILES if data.path else hasattr(source, "columns")
    )
    if is_table:
        raise InterpError(
            "This model reads windows of signals. Give them as arrays or a .npz file, or cut a "
            "table into windows with `interp.Windows()`."
        )
    name, columns = (
        (data.path.name, read_array_file(data.path))
        if data.path
        else ("arrays", columns_of(source))
    )
    return name, roles.of_split(columns, split) if isinstance(columns, dict) else columns


def read_signals(
    data: Data, usual_split: Split, form: Form, channels: Sequence[str] = ()
) -> Recordings:
    """`channels` are the model's, if there is one yet."""
    source = data.source
    if isinstance(source, Recordings):
        corpus = source
    elif isinstance(source, Windows):
        corpus = source.read(form, channels)
    elif isinstance(source, str) and source == EVENTS:
        data.allow_only(source, "split")
        corpus = _events(data.split or usual_split, form)
    else:
        corpus = _from_arrays(data, usual_split, form, len(channels) or None)
    if not len(corpus):
        raise InterpError(f"{corpus.name} holds no windows. Check the data.")
    if data.label_column == NO_COLUMN:
        return replace(corpus, labels=[None] * len(corpus), naive=(), rescaled=None)
    return corpus


def _from_arrays(data: Data, usual_split: Split, form: Form, channels: int | None) -> Recordings:
    name, columns = read_columns(data, usual_split)
    label = data.label_column
    if isinstance(columns, list) and str(label).lower().endswith(".npy"):
        columns, label = [*columns, *read_array_file(Path(str(label)))], None
    is_loaded = isinstance(data.source, torch_data.Dataset | torch_data.DataLoader)
    if is_loaded:  # A loader puts the batch first, whatever the model does.
        form = replace(form, axes=tuple(sorted(form.axes, key=lambda axis: axis != "batch")))
        name = type(getattr(data.source, "dataset", data.source)).__name__
    return arrays.corpus_of(name, roles.parts_of(columns, form, channels, label), form)


def _events(split: Split, form: Form) -> Recordings:
    require_choice("split", split, events.WINDOWS)
    if form.named("input"):
        raise InterpError("The model takes further inputs, and the data set events has none.")
    parts = roles.by_position(list(events.generate(split)), Form(), None)
    corpus = arrays.corpus_of(EVENTS, parts, Form())
    return replace(corpus, classes=events.CLASSES, channels=events.CHANNELS)
