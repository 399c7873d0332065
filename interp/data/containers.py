"""Whatever holds rows in memory, as a pandas DataFrame or a plain list.

Other libraries' containers are known by what they offer, so none of them is imported.
"""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from interp.data.cells import is_list
from interp.errors import InterpError, blaming, listing

_REMEDY = "Give a table, a list of texts or of (text, label) pairs, or (texts, labels)."


def unpack(source: Any) -> pd.DataFrame | list[Any]:
    """A list has an item for each text: a string, its tokens, a mapping, or a pair."""
    source = _as_pandas(source)
    if isinstance(source, pd.DataFrame):
        return source
    if isinstance(source, Mapping):
        return _from_columns(source)
    if isinstance(source, np.ndarray) and source.dtype.names:
        return pd.DataFrame(source)
    if isinstance(source, bytes) or not isinstance(source, Iterable) or _is_scalar_array(source):
        raise InterpError(f"The data is a {type(source).__name__}, which holds no rows. {_REMEDY}")
    items = list(source)
    if len(items) == 2 and all(map(_is_column, items)):
        first, second = (_cells(each) for each in items)
        if _are_texts_and_labels(first, second, is_tuple=isinstance(source, tuple)):
            if len(first) != len(second):
                raise InterpError(
                    f"The data has {len(first):,} texts and {len(second):,} labels. Give one "
                    "label for each text."
                )
            return pd.DataFrame({"text": first, "label": second}, dtype=object)
    if items and all(is_list(item) and len(item) == 1 for item in items):
        return [_cells(item)[0] for item in items]  # A table of one column.
    return items


def class_names(source: Any, column: str) -> tuple[str, ...] | None:
    """The names that a Hugging Face data set gives to the numbers in a column."""
    features = getattr(source, "features", None)
    names = getattr(features.get(column), "names", None) if isinstance(features, dict) else None
    return tuple(name.casefold() for name in names) if names else None


def _as_pandas(source: Any) -> Any:
    if isinstance(source, pd.DataFrame | pd.Series | pd.Index):
        return source
    with blaming(f"Could not turn the {type(source).__name__} into a table", _REMEDY):
        if hasattr(source, "collect_schema") and hasattr(source, "collect"):  # A lazy Polars frame.
            source = source.collect()
        if hasattr(source, "to_pandas"):
            return source.to_pandas()
        if hasattr(source, "__arrow_c_stream__"):
            return pa.table(source).to_pandas()
    return source


def _from_columns(columns: Mapping[Any, Any]) -> pd.DataFrame:
    converted = {name: _as_pandas(column) for name, column in columns.items()}
    if tables := [name for name, each in converted.items() if isinstance(each, pd.DataFrame)]:
        raise InterpError(
            f"The data holds whole tables, named {listing(tables)}. Give one of them."
        )
    cells = {name: _cells(each) if _is_column(each) else each for name, each in converted.items()}
    with blaming("The data is not a table", "Give columns of one length."):
        return pd.DataFrame(cells, dtype=object)


def _is_scalar_array(source: Any) -> bool:
    return getattr(source, "ndim", None) == 0


def _is_column(item: Any) -> bool:
    return isinstance(item, Iterable) and not (
        isinstance(item, str | bytes | Mapping) or _is_scalar_array(item)
    )


def _cells(column: Any) -> list[Any]:
    column = _as_pandas(column)
    if isinstance(column, pd.DataFrame):
        column = column.to_numpy()
    if getattr(column, "ndim", 1) == 2 and column.shape[1] == 1:
        column = column[:, 0]
    return column.tolist() if hasattr(column, "tolist") else list(column)


def _are_texts_and_labels(first: list[Any], second: list[Any], is_tuple: bool) -> bool:
    """Or else two texts as lists of tokens, or two (text, label) pairs."""

    def is_whole_text(cell: Any) -> bool:
        return len(cell.split()) > 1 if isinstance(cell, str) else _holds_tokens(cell)

    if not (first and second):
        return False
    if not (isinstance(second[0], str | bytes) or _holds_tokens(second[0])):
        return True  # Neither a token nor a text.
    if len(first) == len(second) == 2:
        return is_whole_text(first[1]) and not is_whole_text(second[0])
    if sum(map(is_whole_text, first)) > len(first) / 2:
        return not all(isinstance(cell, str) and is_whole_text(cell) for cell in second) or is_tuple
    return is_tuple and len(first) == len(second) > len(set(map(str, second)))


def _holds_tokens(cell: Any) -> bool:
    return is_list(cell) and len(cell) > 0 and all(isinstance(each, str) for each in cell)
