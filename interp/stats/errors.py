"""How far a regressor's values are from the truth, beside those of a naive forecast."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from interp.records import Estimate, OutputError
from interp.stats.intervals import estimates, rounded


def r_squared(values: NDArray, true: NDArray) -> float:
    """NaN if the truth does not vary."""
    known = np.isfinite(true)
    if known.sum() < 2 or not (variance := true[known].var()):
        return np.nan
    return float(1 - np.square(values[known] - true[known]).mean() / variance)


def forecast_errors(
    examples: pd.DataFrame, outputs: Sequence[str], clusters: pd.Series | None
) -> list[OutputError]:
    """For each output. The naive forecast is the last value, or else the labels' mean."""
    labelled = examples[examples["true_values"].notna()]
    if labelled.empty:
        return []
    values, true = (np.stack(labelled[name]).astype(float) for name in ("values", "true_values"))
    has_last = bool(labelled["naive_values"].notna().all())
    naive = np.stack(labelled["naive_values"]).astype(float) if has_last else np.nanmean(true, 0)
    squares = pd.DataFrame(np.square(np.hstack([values - true, naive - true])), labelled.index)
    means = estimates(squares, 0, clusters=clusters)
    return [
        OutputError(
            output=name,
            rmse=_root(means[at]),
            naive_rmse=_root(means[at + len(outputs)]),
            naive="the last value" if has_last else "the labels' mean",
            r_squared=rounded(r_squared(values[:, at], true[:, at])),
        )
        for at, name in enumerate(outputs)
    ]


def _root(estimate: Estimate) -> Estimate:
    def root(value: float | None) -> float | None:
        return None if value is None else rounded(max(value, 0) ** 0.5)

    mean, low, high = (root(each) for each in (estimate["mean"], estimate["low"], estimate["high"]))
    return Estimate(mean=mean, low=low, high=high, n=estimate["n"], missing=estimate["missing"])
