"""How faithful a model is on some texts, and how it predicts beside the original."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypedDict

import pandas as pd

from interp.checking.module_check import checked_backend
from interp.engine.backend import Backend
from interp.engine.options import Options
from interp.measures.influence import influence_rows, influence_totals
from interp.measures.levels import standing_of
from interp.measures.sampling import is_settled
from interp.methods.scoring import classify
from interp.models.model import Model
from interp.records import Estimate, Level
from interp.repairing.texts import Text

IsEnough = Callable[[pd.DataFrame], bool]
LEAST_GAIN = 0.05  # In recall, for a repair to have helped.


class Judgement(TypedDict):
    """The level, recall and blind spots are from `sampled` texts, and the rest from all."""

    level: Level
    between: list[Level]  # As in a verdict.
    sampled: int
    recall: Estimate
    blind_spots: Estimate
    accuracy: float | None  # Of a regressor, R².
    labelled: int  # The texts that the accuracy is of.
    changed: float  # The share of predictions.
    expected_loss: float  # Of that score; see `Task.cost`.


class Evaluator:
    """Judges models on `texts`. The verdict's sample grows through the sizes in `stages`."""

    def __init__(self, original: Backend, texts: Sequence[Text], stages: Sequence[int]) -> None:
        self.original, self.texts, self.stages = original, texts, stages
        self._encoded = [text.encoded for text in texts]
        self._examples = [text.example for text in self._encoded]
        self._logits = original.logits(self._examples, original.rounds_copies)

    def backend_for(self, model: Model) -> Backend:
        """For a tuned model: as plain as the original's, and checked on these texts."""
        engine: Any = self.original.name
        device = self.original.model.device
        return checked_backend(model, Options(engine=engine, device=str(device)), self._encoded)

    def judge(self, backend: Backend, is_enough: IsEnough | None = None) -> Judgement:
        """The sample grows until it `is_enough`, or by default until it settles the level."""
        is_enough = is_enough or partial(is_settled, seed=0)
        task, rows = backend.model.task, self._influence(backend, is_enough)
        influence = influence_totals(rows, 0)
        standing = standing_of(influence, len(rows))
        logits = self._logits
        if backend is not self.original:
            logits = backend.logits(self._examples, backend.rounds_copies)
        truths = [text.truth for text in self.texts]
        score, labelled = task.score(logits, truths)
        return Judgement(
            level=standing.level,
            between=list(standing.between),
            sampled=len(rows),
            recall=influence["recall"],
            blind_spots=influence["blind_spots"],
            accuracy=score,
            labelled=labelled,
            changed=float(task.differ(self._logits, logits).mean()),
            expected_loss=task.cost(self._logits, logits, truths),
        )

    def judge_original(self, after: Judgement) -> Judgement:
        """On no more texts than `after`, if those show that the repair has helped."""

        def shows_gain(rows: pd.DataFrame) -> bool:
            is_lower = is_surely_under(recall_of(after) - LEAST_GAIN, rows)
            return (is_lower and len(rows) >= after["sampled"]) or is_settled(rows, 0)

        return self.judge(self.original, shows_gain)

    def _influence(self, backend: Backend, is_enough: IsEnough) -> pd.DataFrame:
        rows = pd.DataFrame()
        for stage in sorted({min(stage, len(self.texts)) for stage in self.stages}):
            more = influence_rows(classify(backend, Options(), self._encoded[len(rows) : stage]))
            rows = pd.concat([rows, more], ignore_index=True)
            rows["example"] = rows.index
            if self.texts[0].cluster is not None:
                rows["cluster"] = [text.cluster for text in self.texts[: len(rows)]]
            if is_enough(rows):
                break
        return rows


def is_surely_under(recall: float, rows: pd.DataFrame) -> bool:
    highest = influence_totals(rows, 0)["recall"]["high"]
    return highest is not None and highest < recall


def recall_of(judgement: Judgement) -> float:
    return judgement["recall"]["mean"] or 0.0
