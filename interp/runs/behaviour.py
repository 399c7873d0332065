"""Tells whether a user's code still does what it did, where names and weights cannot.

A signature is a weighted sum of some results, and the sum of their sizes. Signatures are compared
within a tolerance, since torch's last digits change with the device and the number of threads.
"""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike

from interp.data.example import Example
from interp.engine.backend import Backend
from interp.errors import InterpError
from interp.measures.protocol import TableRows

MODULE_TEXTS, OWN_CODE_TEXTS = 500, 3
TOLERANCE = 2e-5
Signatures = dict[str, list[float]]


def _signature(results: ArrayLike) -> list[float]:
    values = np.nan_to_num(np.asarray(results, np.float64).ravel(), posinf=0, neginf=0)
    return [float(values @ np.cos(np.arange(len(values)))), float(np.abs(values).sum())]


def of_module(backend: Backend, texts: Sequence[Example]) -> Signatures:
    try:
        logits, attention = backend.forward(texts)
    except InterpError:  # The run finds the texts at fault, and records the cause.
        return of_module(backend, texts[: len(texts) // 2]) if len(texts) > 1 else {}
    # Logarithms show a change in the small weights too.
    weights = np.log(np.concatenate(attention).clip(1e-6))
    return {"the module's logits": _signature(logits), "its attention": _signature(weights)}


def of_tables(tables: TableRows) -> Signatures:
    return {
        f"{column} in {name}": _signature(values.astype("Float64").fillna(0))
        for name, table in tables.items()
        for column, values in table.select_dtypes(["number", "bool"]).items()
    }


def differences(before: Mapping[str, list[float]], now: Mapping[str, list[float]]) -> list[str]:
    def is_same(name: str) -> bool:
        known = name in before and name in now
        return known and np.allclose(before[name], now[name], 0, TOLERANCE * now[name][1])

    return [name for name in {**before, **now} if not is_same(name)]
