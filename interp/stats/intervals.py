"""Means with percentile-bootstrap intervals, and shares with Wilson's."""

import warnings
from collections.abc import Sequence
from typing import Any, cast

import numpy as np
import pandas as pd
from scipy.special import ndtri

from interp.records import Estimate, KeyedEstimate

CONFIDENCE = 0.95
RESAMPLES = 1_000
_CELLS_AT_ONCE = 2**22


def estimates(
    frame: pd.DataFrame, seed: int, confidence: float = CONFIDENCE
) -> dict[Any, Estimate]:
    """One for each column; a column of flags is a share. Missing values are left out, never zero.

    Texts are resampled once for all columns, which makes the means one matrix product.
    """
    values = frame.to_numpy(np.float64, na_value=np.nan)
    known, rows = np.isfinite(values), len(values)
    both = np.hstack([np.where(known, values, 0), known])
    random, totals = np.random.default_rng(seed), []
    pieces = min(RESAMPLES, 1 + rows * RESAMPLES // _CELLS_AT_ONCE)
    for piece in np.array_split(np.arange(RESAMPLES), pieces):
        draws = random.integers(max(rows, 1), size=(len(piece), rows))
        apart = draws + rows * np.arange(len(piece))[:, None]  # One count for all the resamples.
        totals.append(np.bincount(apart.ravel(), minlength=draws.size).reshape(draws.shape) @ both)
    with np.errstate(invalid="ignore"), warnings.catch_warnings(action="ignore"):
        low, high = np.nanquantile(
            np.divide(*np.hsplit(np.vstack(totals), 2)),
            [(1 - confidence) / 2, (1 + confidence) / 2],
            axis=0,
        )
        means = np.divide(*np.split(both.sum(0), 2))
    counts = known.sum(0)
    found: dict[Any, Estimate] = {
        name: {
            "mean": rounded(means[column]),
            "low": rounded(low[column]) if counts[column] > 1 else None,
            "high": rounded(high[column]) if counts[column] > 1 else None,
            "n": int(counts[column]),
            "missing": rows - int(counts[column]),
        }
        for column, name in enumerate(frame.columns)
    }
    flags = frame.select_dtypes(["bool", "boolean"])
    return found | {name: proportion(column, confidence) for name, column in flags.items()}


def proportion(values: pd.Series, confidence: float = CONFIDENCE) -> Estimate:
    """With Wilson's interval, since a bootstrap of no cases at all would claim certainty."""
    known = values.dropna()
    count, missing = len(known), len(values) - len(known)
    if not count:
        return Estimate(mean=None, low=None, high=None, n=0, missing=missing)
    share, pull = float(known.mean()), ndtri((1 + confidence) / 2) ** 2 / count
    middle = (share + pull / 2) / (1 + pull)
    reach = np.sqrt(pull * share * (1 - share) + pull**2 / 4) / (1 + pull)
    low, high = (rounded(round(middle + sign * reach, 12)) for sign in (-1, 1))
    return Estimate(mean=rounded(share), low=low, high=high, n=count, missing=missing)


def bounds(estimate: Estimate) -> tuple[float, float, float]:
    """Low, mean and high, of an estimate from at least two texts."""
    low, mean, high = estimate["low"], estimate["mean"], estimate["high"]
    assert low is not None and mean is not None and high is not None
    return low, mean, high


def wide(table: pd.DataFrame, keys: Sequence[str], values: Sequence[str]) -> pd.DataFrame:
    """A row a text, and a column for each value and combination of keys, in the table's order."""
    groups = table.groupby(list(keys), sort=False)
    indexed = [(key, rows.set_index("example")) for key, rows in groups]
    return pd.DataFrame({(value, *key): rows[value] for value in values for key, rows in indexed})


def keyed_estimates(frame: pd.DataFrame, keys: Sequence[str], seed: int) -> list[KeyedEstimate]:
    """From a frame that `wide` made. The name of the value goes under "measure"."""
    return [
        cast(KeyedEstimate, dict(zip(("measure", *keys), column, strict=True)) | estimate)
        for column, estimate in estimates(frame, seed).items()
    ]


def rounded(value: float) -> float | None:
    """For JSON, which has no NaN."""
    return float(f"{value:.6g}") if np.isfinite(value) else None
