"""Whatever holds windows, as columns with an entry for each window. Nothing is copied."""

import zipfile
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from torch.utils import data as torch_data

from interp import limits
from interp.data.signals.form import Columns, as_array
from interp.errors import InterpError, blaming
from interp.files import require_file

ARRAY_FILES = (".npy", ".npz")
_REMEDY = "Give an array of windows, (windows, labels), a Dataset, a DataLoader or a .npz file."


def read_array_file(path: Path) -> Columns:
    require_file(path, "file")
    remedy = "Save plain arrays of numbers with numpy.save or numpy.savez."
    with blaming(f"Could not read {path} without running code from it", remedy):
        if not zipfile.is_zipfile(path):
            return [np.load(path, mmap_mode="r", allow_pickle=False)]
        with np.load(path, allow_pickle=False) as arrays:
            unpacked = sum(member.file_size for member in arrays.zip.infolist())
            limits.require_range(f"The unpacked size of {path}", unpacked, 0, limits.ARRAY_BYTES)
            named = dict(arrays)
    return list(named.values()) if all(name.startswith("arr_") for name in named) else named


def columns_of(source: Any) -> Columns:
    if isinstance(source, torch_data.DataLoader):
        with blaming("Reading the DataLoader failed", _REMEDY):
            batches = [_parts(batch) for batch in _batches(source)]
        return _by_column(batches, lambda parts: list(chain.from_iterable(map(_column, parts))))
    if isinstance(source, torch_data.TensorDataset):
        return [as_array(each) for each in source.tensors]
    if isinstance(source, torch_data.Dataset) or _is_list_of_rows(source):
        with blaming("Reading the Dataset failed", _REMEDY):
            rows = [_parts(row) for row in _rows(source)]
        return _by_column(rows, lambda parts: [as_array(each) for each in parts])
    if isinstance(source, list) and _are_windows(source):
        return [_column(source)]
    parts = _parts(source)
    if isinstance(parts, dict):
        return {name: _column(each) for name, each in parts.items()}
    return [_column(each) for each in parts]


def _rows(dataset: Any) -> Iterable[Any]:
    if isinstance(dataset, torch_data.IterableDataset):
        return dataset
    return (dataset[index] for index in range(len(dataset)))


def _batches(loader: Any) -> Iterable[Any]:
    """In the data's own order, and with the last few windows, however the loader draws them."""
    if isinstance(loader.dataset, torch_data.IterableDataset) or not loader.batch_size:
        return loader
    sampler, size = loader.sampler, loader.batch_size
    if isinstance(sampler, torch_data.RandomSampler | torch_data.WeightedRandomSampler):
        sampler = range(len(loader.dataset))
    indices = sorted({int(each) for each in getattr(sampler, "indices", sampler)})
    pieces = (indices[start : start + size] for start in range(0, len(indices), size))
    return (loader.collate_fn([loader.dataset[index] for index in piece]) for piece in pieces)


def _is_array(value: Any) -> bool:
    return getattr(value, "ndim", 0) > 0


def _is_list_of_rows(source: Any) -> bool:
    """Such as of (window, label) pairs."""
    if not (isinstance(source, list) and source and isinstance(source[0], tuple | Mapping)):
        return False
    return all(type(each) is type(source[0]) for each in source)


def _are_windows(items: list[Any]) -> bool:
    """Or else the parts of one batch, as a DataLoader gives them."""
    if not all(map(_is_array, items)):
        return not any(map(_is_array, items))
    return len({each.ndim for each in items}) == 1


def _parts(value: Any) -> Columns:
    if isinstance(value, Mapping):
        return {str(name): each for name, each in value.items()}
    if isinstance(value, tuple) or (isinstance(value, list) and any(map(_is_array, value))):
        nested = (each if _holds_parts(each) else [each] for each in value)
        return list(chain.from_iterable(nested))
    return [value]


def _holds_parts(value: Any) -> bool:
    """As the first of ((windows, lengths), labels) does."""
    if isinstance(value, list):
        return len(value) > 0 and all(map(_is_array, value)) and not _are_windows(value)
    return isinstance(value, tuple) and len(value) < 8 and any(map(_is_array, value))


def _column(part: Any) -> Any:
    if getattr(part, "dtype", None) == np.dtype(object) and part.ndim == 1:
        part = list(part)
    if isinstance(part, list | tuple):
        return [as_array(each) for each in part]
    if not _is_array(array := as_array(part)):
        raise InterpError(f"The data holds a {type(part).__name__}, and no windows. {_REMEDY}")
    return array


def _by_column(rows: Sequence[Columns], join: Any) -> Columns:
    if not rows:
        return [[]]
    with blaming("The data's items are not all alike", _REMEDY):
        if isinstance(rows[0], dict):
            return {name: join([dict(row)[name] for row in rows]) for name in rows[0]}
        return [join(parts) for parts in zip(*rows, strict=True)]
