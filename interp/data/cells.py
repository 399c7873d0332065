"""From the cells of a table to texts and labels. No cell ever becomes its `repr`."""

import ast
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from interp.data.corpus import Label
from interp.data.tokenizers import Tokens
from interp.errors import InterpError

_NUMBER = re.compile(r"[+-]?\d+([.,]\d*)?([eE][+-]?\d+)?")
# A list as Python, JSON or NumPy writes it. NumPy puts no commas, and "..." for what it leaves out.
_ITEM = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"|-?\d[\d.eE+-]*+|True|False|\.\.\."""
_WRAPPED_ITEM = re.compile(rf"(?:np\.\w+\()?({_ITEM})\)?")
_LIST = re.compile(rf"\[\s*+(?:{_WRAPPED_ITEM.pattern}[\s,]*+)*\]")
SPREADSHEET_ERRORS = frozenset("#N/A #DIV/0! #VALUE! #REF! #NAME? #NUM! #NULL!".split())


def is_number(cell: Any) -> bool:
    return _NUMBER.fullmatch(str(cell).strip()) is not None


def is_list(cell: Any) -> bool:
    return isinstance(cell, list | tuple | set | frozenset) or np.ndim(cell) > 0


def is_empty(cell: Any) -> bool:
    if isinstance(cell, str):
        return not cell.strip()
    return not is_list(cell) and bool(pd.isna(cell))


def without_errors(rows: Sequence[Sequence[str]]) -> list[list[str]]:
    """A spreadsheet's failed formula is an empty cell."""
    return [["" if cell in SPREADSHEET_ERRORS else cell for cell in row] for row in rows]


def scalar_text(cell: Any) -> str:
    if isinstance(cell, str):
        return cell
    if isinstance(cell, bytes):
        try:
            return cell.decode()
        except UnicodeError:
            raise InterpError("it holds bytes that are not UTF-8") from None
    if (
        isinstance(cell, Mapping)
        or is_list(cell)
        or not (pd.api.types.is_scalar(cell) or hasattr(cell, "item"))
    ):
        raise InterpError(f"it holds a {type(cell).__name__}")
    return "" if pd.isna(cell) else str(cell.item() if hasattr(cell, "item") else cell)


def as_text(cell: Any) -> str:
    if isinstance(cell, str) or not is_list(cell):
        return scalar_text(cell)
    if any(each is ... for each in cell):
        raise InterpError("it holds a list whose middle was left out when it was saved")
    if isinstance(cell, set | frozenset) or not all(isinstance(each, str | bytes) for each in cell):
        raise InterpError("it holds a list of other things than tokens")
    tokens = [scalar_text(each) for each in cell]
    if sum(len(token.split()) > 2 for token in tokens) > len(tokens) / 2:
        raise InterpError("it holds a list of whole texts or sentences, and not of tokens")
    return Tokens.of(tokens)


def as_label(cell: Any) -> Label:
    if isinstance(cell, str) or not is_list(cell):
        return scalar_text(cell).strip() or None
    return tuple(scalar_text(each).strip() for each in cell)


def with_lists(cells: Sequence[Any]) -> Sequence[Any]:
    """A CSV file holds a column of lists as text."""
    filled = [cell for cell in cells if not is_empty(cell)]
    if not all(isinstance(cell, str) and _LIST.fullmatch(cell.strip()) for cell in filled):
        return cells
    try:
        return [cell if is_empty(cell) else _parsed_list(cell) for cell in cells]
    except ValueError, SyntaxError:
        return cells


def _parsed_list(cell: str) -> list[Any]:
    items: list[Any] = ast.literal_eval(f"[{','.join(_WRAPPED_ITEM.findall(cell))}]")
    return items


def typed(cells: Sequence[Any]) -> pd.Series:
    """A further column, in one type. Numbers stay text where a zero is part of a name.

    Such a zero leads, as in 007, or ends one of fractions of several lengths, as 1.10 beside 1.9.
    """
    if any(isinstance(cell, str) for cell in cells):
        filled = [str(cell).strip() for cell in cells if not is_empty(cell)]
        fractions = {cell.partition(".")[2] for cell in filled}
        are_versions = len({len(each) for each in fractions - {""}}) > 1 and any(
            each.endswith("0") and each.strip("0") for each in fractions
        )
        are_numbers = all(re.fullmatch(r"-?(0|[1-9]\d{0,14})(\.\d+)?", cell) for cell in filled)
        if are_numbers and not are_versions:
            return pd.to_numeric(pd.Series([None if is_empty(cell) else cell for cell in cells]))
    return pd.Series(cells, dtype=object).infer_objects()
