"""How faithful a model is on some texts, by deletion, and how it predicts beside the original."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypedDict

import numpy as np

from interp.data.labels import Truth
from interp.engine.backend import Backend
from interp.engine.module_check import checked_backend
from interp.engine.options import Options
from interp.measures.influence import influence_rows, influence_totals
from interp.methods.scoring import classify
from interp.models.model import Encoded, Model
from interp.records import Estimate
from interp.runs.levels import level_of
from interp.runs.summary import Level


class Judgement(TypedDict):
    level: Level
    recall: Estimate
    blind_spots: Estimate
    accuracy: float | None
    changed: float  # The share of predictions.
    expected_loss: float  # Of accuracy, if the original's probabilities are right.


@dataclass
class Jury:
    """Deletion is measured on the first `sample` texts, and predictions on all."""

    original: Backend
    texts: Sequence[Encoded]
    truths: Sequence[Truth]
    sample: int

    def __post_init__(self) -> None:
        self._examples = [text.example for text in self.texts]
        self._logits = self.original.logits(self._examples)

    def backend_for(self, model: Model) -> Backend:
        """For a tuned model: as plain as the original's, and checked on these texts."""
        engine: Any = self.original.name
        device = self.original.model.device
        return checked_backend(model, Options(engine=engine, device=str(device)), self.texts)

    def judge(self, backend: Backend) -> Judgement:
        task, sampled = backend.model.task, self.texts[: self.sample]
        rows = influence_rows(classify(backend, Options(), sampled))
        influence, _ = influence_totals(rows.assign(example=rows.index), 0)
        before, after = (
            [set(task.predictions(row)) for row in logits]
            for logits in (self._logits, backend.logits(self._examples))
        )
        right = [
            own == {*np.atleast_1d(truth)}
            for own, truth in zip(after, self.truths, strict=True)
            if truth is not None
        ]
        probabilities = task.probabilities(self._logits)
        losses = list(map(_expected_loss, probabilities, before, after))
        return Judgement(
            level=level_of(influence, len(sampled)),
            recall=influence["recall"],
            blind_spots=influence["blind_spots"],
            accuracy=float(np.mean(right)) if right else None,
            changed=float(np.mean([old != new for old, new in zip(before, after, strict=True)])),
            expected_loss=float(np.mean(losses)),
        )


def _expected_loss(probabilities: Any, before: set[int], after: set[int]) -> float:
    """A dropped class counts by its lead over a half, and an added one by its lag."""
    dropped = sum(probabilities[each] - 0.5 for each in before - after)
    return float(dropped + sum(0.5 - probabilities[each] for each in after - before))


def recall_of(judgement: Judgement) -> float:
    return judgement["recall"]["mean"] or 0.0
