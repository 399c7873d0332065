"""The task of a model that predicts values. Its answer about an output is that output's value."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from torch import Tensor

from interp.data.corpus import Corpus
from interp.data.labels import Truth, Values, values_of
from interp.errors import InterpError
from interp.models.task import Task, value_at
from interp.stats.errors import forecast_errors, r_squared

CHANGED = 0.5  # Standard deviations by which a value must move to count as another answer.
LEAST_LABELLED = 20


@dataclass(frozen=True)
class Regression(Task):
    """Each tuple has an entry for each output, measured on some inputs.

    `blank` is the value with every unit removed: that of no evidence.
    """

    unit: str = ""
    means: tuple[float, ...] = ()
    deviations: tuple[float, ...] = ()
    blank: tuple[float, ...] = ()

    name, confidence_name, score_name = "regression", "value", "R²"
    has_values = True

    def settings(self) -> dict[str, Any]:
        return asdict(self)

    def calibrated(self, logits: NDArray, emptied: NDArray) -> Regression:
        values = logits.astype(np.float64)
        # A model whose output never moves has only rounding to measure by.
        deviations = np.maximum(values.std(0), 1e-5 * np.abs(values).mean(0) + 1e-12)
        parts = values.mean(0), deviations, emptied.mean(0)
        return Regression(self.unit, *(tuple(float(f"{x:.5g}") for x in each) for each in parts))

    def describe_logits(self, count: int) -> str:
        values = "a value" if count == 1 else f"{count} values"
        return f"{values} in {self.unit}" if self.unit else values

    def usual_explained(self, logits: NDArray) -> NDArray[np.int64]:
        return np.zeros(len(logits), np.int64)

    def effect_scale(self, explained: NDArray) -> NDArray:
        return np.array(self.deviations)[explained]

    def _standardised(self, logits: Tensor, explained: Tensor) -> Tensor:
        centred = logits - logits.new_tensor(self.blank)
        return value_at(centred / logits.new_tensor(self.deviations), explained)

    def margin(self, logits: Tensor, explained: Tensor, against: Tensor | None = None) -> Tensor:
        return self._standardised(logits, explained)

    def target_name(self, chosen: str, one_logit: bool) -> str:
        if chosen == "probability":
            raise InterpError("A regressor gives values, and no probability. Leave `target=` out.")
        return "value"

    def target(
        self, name: str, logits: Tensor, explained: Tensor, against: Tensor | None
    ) -> Tensor:
        return value_at(logits, explained)

    def is_for(self, logits: NDArray, explained: int) -> bool:
        return bool(logits[explained] > self.blank[explained])

    def answers(self, logits: Tensor, explained: Tensor) -> Tensor:
        return value_at(logits, explained)

    def confidence(self, logits: Tensor, explained: Tensor, answers: Tensor) -> Tensor:
        by_row = (-1, *[1] * (logits.dim() - 2))
        deviations = logits.new_tensor(self.deviations)[explained]
        moved = value_at(logits, explained) - answers.view(by_row)
        return -moved.abs() / deviations.view(by_row)

    def has_changed(self, logits: Tensor, explained: Tensor, answers: Tensor) -> Tensor:
        return self.confidence(logits, explained, answers) < -CHANGED

    def differ(self, first: NDArray, second: NDArray) -> NDArray[np.bool_]:
        return np.asarray((np.abs(first - second) / self.deviations > CHANGED).any(1))

    def probabilities(self, logits: NDArray) -> NDArray[np.float64]:
        return logits.astype(np.float64)

    def predictions(self, logits: NDArray) -> tuple[int, ...]:
        return ()

    def columns(self, logits: NDArray) -> dict[str, Any]:
        return {"values": logits.astype(np.float64).tolist()}

    def labelled(self, corpus: Corpus, classes: Sequence[str]) -> Corpus:
        """A model may have been trained on scaled labels or on raw ones. Its outputs show which."""
        if corpus.rescaled is None:
            return corpus

        def distance(option: Corpus) -> float:
            rows, truths = option.fair_order(256), values_of(option, classes)
            known = [truth.true for row in rows if (truth := truths[row])] or [self.means]
            means, deviations = np.nanmean(known, 0), np.nanstd(known, 0)
            return float((np.abs(means - self.means) + np.abs(deviations - self.deviations)).sum())

        return min(corpus, corpus.rescaled, key=distance)

    def truths(
        self, corpus: Corpus, classes: Sequence[str], spellings: Sequence[object] | None
    ) -> Sequence[Truth]:
        if spellings:
            raise InterpError("`labels=` names classes, and a regressor has none. Leave it out.")
        return values_of(corpus, classes)

    def describe_labels(
        self, corpus: Corpus, truths: Sequence[Truth], classes: Sequence[str]
    ) -> str:
        return "values" if any(truths[:10_000]) else ""

    def truth_columns(self, truths: Sequence[Truth]) -> dict[str, Any]:
        known = [each if isinstance(each, Values) else None for each in truths]
        return super().truth_columns(truths) | {
            "true_values": [each and list(each.true) for each in known],
            "naive_values": [list(each.naive) if each and each.naive else None for each in known],
        }

    def true_answer(self, truth: Truth, explained: int) -> int | None:
        return None

    def is_right(self, logits: NDArray, truth: Truth) -> bool | None:
        return None

    def score(self, logits: NDArray, truths: Sequence[Truth]) -> tuple[float | None, int]:
        known = [(row, each.true) for row, each in enumerate(truths) if isinstance(each, Values)]
        if len(known) < 2:
            return None, len(known)
        rows, true = zip(*known, strict=True)
        scores = list(map(r_squared, logits[list(rows)].T, np.array(true).T, strict=True))
        return (float(np.mean(scores)) if np.isfinite(scores).all() else None), len(known)

    def fit(
        self, examples: pd.DataFrame, classes: Sequence[str], clusters: pd.Series | None = None
    ) -> dict[str, Any]:
        return {"errors": forecast_errors(examples, classes, clusters)}

    def loss(self, logits: Tensor, wanted: Tensor) -> Tensor:
        return torch.square((logits - wanted) / logits.new_tensor(self.deviations)).mean()

    def tuning_goals(self, original: NDArray, truths: Sequence[Truth]) -> NDArray:
        """Halfway to the labels, where there are any.

        A class hides a model's small errors, and a value does not. To copy all of those, a model
        may need the very attention that is to be repaired.
        """
        goals = original.astype(np.float64)
        for goal, truth in zip(goals, truths, strict=True):
            if isinstance(truth, Values):
                goal += np.nan_to_num(truth.true - goal) / 2
        return goals

    def cost(self, original: NDArray, changed: NDArray, truths: Sequence[Truth]) -> float:
        (before, labelled), (after, _) = (self.score(each, truths) for each in (original, changed))
        if before is None or after is None or labelled < LEAST_LABELLED:
            return super().cost(original, changed, truths)
        return max(before - after, 0.0)

    def expected_loss(self, original: NDArray, changed: NDArray) -> float:
        """Of R², if the original is as good a predictor as there is."""
        return float(np.square((original - changed) / self.deviations).mean())
