"""Checks that a long table's rows are in the order of time."""

import warnings
from collections.abc import Iterator

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from interp.data.columns import plain
from interp.errors import InterpError

_TIME_NAMES = ("datetime", "date_time", "timestamp", "date", "time", "ds", "t")


def usual_time_column(frame: pd.DataFrame) -> str | None:
    for name, kind in frame.dtypes.items():
        if pd.api.types.is_datetime64_any_dtype(kind):
            return str(name)
    for usual in _TIME_NAMES:
        for name in frame:
            is_compound = plain(name).startswith(f"{usual}_") and usual in _TIME_NAMES[:4]
            # "T" is more often a temperature.
            if (plain(name) == usual and name != "T") or is_compound:
                return str(name)
    return None


def require_sorted(times: pd.Series, is_first: NDArray[np.bool_]) -> None:
    """`is_first` marks the rows at which a group starts."""
    faults = []
    for parsed in _readings(times):
        filled = parsed.ffill()
        goes_back = (filled < filled.shift()).fillna(False).to_numpy(bool) & ~is_first
        if not goes_back.any():
            return
        faults.append(np.flatnonzero(goes_back))
    if faults:
        at = min(faults, key=len)[0]
        raise InterpError(
            f"The rows are not in the order of time: in {times.name!r}, {times.iloc[at]} follows "
            f"{times.iloc[at - 1]}. Sort the table. If it holds several recordings, name their "
            'column with `group_column=`; if that column is no time, pass `time_column="none"`.'
        )


def _readings(times: pd.Series) -> Iterator[pd.Series]:
    """01/02 may be either month, so an order is right if it is under either reading."""
    if pd.api.types.is_numeric_dtype(times) or pd.api.types.is_datetime64_any_dtype(times):
        yield times
        return
    numbers = pd.to_numeric(times[:100].astype(str).str.replace(",", "."), errors="coerce")
    if numbers.notna().all():
        yield pd.to_numeric(times.astype(str).str.replace(",", "."), errors="coerce")
        return
    for day_first in (False, True):
        with warnings.catch_warnings(action="ignore"):
            parsed = pd.to_datetime(times, dayfirst=day_first, errors="coerce", utc=True)
        if parsed.count() > 0.9 * times.count():
            yield parsed
