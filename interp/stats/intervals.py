"""Means with percentile-bootstrap intervals, and shares with Wilson's."""

import warnings
from collections.abc import Sequence
from typing import Any, cast

import numpy as np
import pandas as pd
import scipy

from interp.records import Estimate, KeyedEstimate

CONFIDENCE = 0.95
RESAMPLES = 1_000
ASSUMED_CORRELATION = 0.25  # Within a cluster, where all rows agree and it cannot be measured.
_CELLS_AT_ONCE = 2**22


def estimates(
    frame: pd.DataFrame,
    seed: int,
    confidence: float = CONFIDENCE,
    clusters: pd.Series | None = None,
) -> dict[Any, Estimate]:
    """One for each column; a column of flags is a share. Missing values are left out, never zero.

    Rows are resampled once for all columns, which makes the means one matrix product. Those with
    the same number in `clusters`, which has the frame's index, are resampled together.
    """
    values = frame.to_numpy(np.float64, na_value=np.nan)
    known = np.isfinite(values)
    both = np.hstack([np.where(known, values, 0), known])
    if clusters is not None:
        both = pd.DataFrame(both).groupby(clusters[frame.index].to_numpy()).sum().to_numpy()
        both = both[both[:, values.shape[1] :].any(1)]
    random, totals, rows = np.random.default_rng(seed), [], len(both)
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
    if clusters is not None:
        sizes = np.count_nonzero(both[:, values.shape[1] :], axis=0)
        low, high = (means + (end - means) * _widening(sizes, confidence) for end in (low, high))
        alone = frame.astype(float).agg(["min", "max"]).to_numpy()  # One cluster shows no spread.
        low, high = np.where(sizes > 1, (low, high), alone)
    found: dict[Any, Estimate] = {
        name: {
            "mean": rounded(means[column]),
            "low": rounded(low[column]) if counts[column] > 1 else None,
            "high": rounded(high[column]) if counts[column] > 1 else None,
            "n": int(counts[column]),
            "missing": len(values) - int(counts[column]),
        }
        for column, name in enumerate(frame.columns)
    }
    flags = frame.select_dtypes(["bool", "boolean"])
    return found | {name: proportion(each, confidence, clusters) for name, each in flags.items()}


def _widening(clusters: Any, confidence: float) -> Any:
    """Student's interval against the normal one, for so few clusters."""
    count, tail = np.maximum(clusters, 2), (1 + confidence) / 2
    return (
        np.sqrt(count / (count - 1))
        * scipy.special.stdtrit(count - 1, tail)
        / scipy.special.ndtri(tail)
    )


def _effective_count(known: pd.Series, clusters: pd.Series, confidence: float) -> float:
    """How many independent rows would give a share as exact as these do."""
    count, share = len(known), float(known.mean())
    errors = (known.astype(float) - share).groupby(clusters[known.index].to_numpy()).sum()
    if len(errors) == count:
        return count
    if len(errors) > 1 and (variance := known.astype(float).var(ddof=0)) > 0:
        design_effect = max(1.0, np.square(errors).sum() / (count * variance))
    else:
        design_effect = 1 + (count / len(errors) - 1) * ASSUMED_CORRELATION
    return float(count / design_effect / _widening(len(errors), confidence) ** 2)


def proportion(
    values: pd.Series, confidence: float = CONFIDENCE, clusters: pd.Series | None = None
) -> Estimate:
    """With Wilson's interval, since a bootstrap of no cases at all would claim certainty."""
    known = values.dropna()
    count, missing = len(known), len(values) - len(known)
    if not count:
        return Estimate(mean=None, low=None, high=None, n=0, missing=missing)
    effective = count if clusters is None else _effective_count(known, clusters, confidence)
    share, pull = float(known.mean()), scipy.special.ndtri((1 + confidence) / 2) ** 2 / effective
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


def keyed_estimates(
    frame: pd.DataFrame, keys: Sequence[str], seed: int, clusters: pd.Series | None = None
) -> list[KeyedEstimate]:
    """From a frame that `wide` made. The name of the value goes under "measure"."""
    return [
        cast(KeyedEstimate, dict(zip(("measure", *keys), column, strict=True)) | estimate)
        for column, estimate in estimates(frame, seed, clusters=clusters).items()
    ]


def rounded(value: float) -> float | None:
    """For JSON, which has no NaN."""
    return float(f"{value:.6g}") if np.isfinite(value) else None
