"""The tasks of classifiers. An answer is a class or, of a label, whether it applies."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import scipy
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from interp.data.corpus import Corpus
from interp.data.labels import Truth, class_indices, class_sets
from interp.models.task import Task, value_at
from interp.records import Chance
from interp.stats.intervals import proportion

CLOSE_CALL = 0.02  # In logits. Rounding moves a review's by 0.001 at most.


class Classification(Task):
    confidence_name = "probability"

    @abstractmethod
    def _answer_logits(self, logits: Tensor, explained: Tensor) -> Tensor:
        """Those of the possible answers, which exclude each other."""

    def target(
        self, name: str, logits: Tensor, explained: Tensor, against: Tensor | None
    ) -> Tensor:
        if name == "logit" and against is None:
            return value_at(logits, explained)
        log_odds = self.margin(logits, explained, against)
        # The gradient of a plain sigmoid, p (1 - p), rounds to zero on a confident text.
        return nn.functional.logsigmoid(log_odds).exp() if name == "probability" else log_odds

    def answers(self, logits: Tensor, explained: Tensor) -> Tensor:
        return self._answer_logits(logits, explained).argmax(-1)

    def confidence(self, logits: Tensor, explained: Tensor, answers: Tensor) -> Tensor:
        return value_at(self._answer_logits(logits, explained).softmax(-1), answers)

    def has_changed(self, logits: Tensor, explained: Tensor, answers: Tensor) -> Tensor:
        return self.answers(logits, explained) != answers.view(-1, *[1] * (logits.dim() - 2))

    def differ(self, first: NDArray, second: NDArray) -> NDArray[np.bool_]:
        pairs = zip(map(self.predictions, first), map(self.predictions, second), strict=True)
        return np.array([set(one) != set(other) for one, other in pairs])

    def is_right(self, logits: NDArray, truth: Truth) -> bool | None:
        true = {truth} if isinstance(truth, int) else set(truth or ())
        return None if truth is None else true == set(self.predictions(logits))

    def expected_loss(self, original: NDArray, changed: NDArray) -> float:
        """A dropped class counts by its lead over a half, and an added one by its lag."""
        before, after = set(self.predictions(original)), set(self.predictions(changed))
        lead = self.probabilities(original) - 0.5
        return float(lead[[*before - after]].sum() - lead[[*after - before]].sum())


class SingleLabel(Classification):
    """Each example has exactly one class."""

    name, has_rivals = "single-label", True

    def describe_logits(self, count: int) -> str:
        return f"the logits of {count} classes, under a softmax"

    def margin(self, logits: Tensor, explained: Tensor, against: Tensor | None = None) -> Tensor:
        if against is not None:
            return value_at(logits, explained) - value_at(logits, against)
        others = logits.scatter(1, explained[:, None], -torch.inf)
        return value_at(logits, explained) - others.logsumexp(1)

    def _answer_logits(self, logits: Tensor, explained: Tensor) -> Tensor:
        return logits

    def is_close_call(self, logits: NDArray) -> NDArray[np.bool_]:
        return np.diff(np.sort(logits))[:, -1] < CLOSE_CALL

    def probabilities(self, logits: NDArray) -> NDArray[np.float64]:
        return torch.from_numpy(logits.astype(np.float64)).softmax(-1).numpy()

    def predictions(self, logits: NDArray) -> tuple[int, ...]:
        return (int(logits.argmax()),)

    def truths(
        self, corpus: Corpus, classes: Sequence[str], spellings: Sequence[object] | None
    ) -> Sequence[Truth]:
        return class_indices(corpus, classes, spellings)

    def truth_columns(self, truths: Sequence[Truth]) -> dict[str, Any]:
        return {"label": pd.array(truths, "Int64")}

    def true_answer(self, truth: Truth, explained: int) -> int | None:
        return truth if isinstance(truth, int) else None

    def fit(
        self, examples: pd.DataFrame, classes: Sequence[str], clusters: pd.Series | None = None
    ) -> dict[str, Any]:
        counts = np.zeros((len(classes), len(classes)), int)
        np.add.at(counts, tuple(examples[["prediction", "label"]].dropna().to_numpy(int).T), 1)
        confusion = [
            {"label": label, "prediction": predicted, "texts": int(counts[predicted, label])}
            for predicted, label in np.argwhere(counts).tolist()
        ]
        given = np.bincount(examples["prediction"].to_numpy(int), minlength=len(classes))
        chance = _chance(counts / counts.sum(), classes) if confusion else None
        return {"chance": chance, "confusion": confusion, "predicted": given.tolist()}

    def loss(self, logits: Tensor, wanted: Tensor) -> Tensor:
        return nn.functional.cross_entropy(logits, wanted)


def _chance(shares: NDArray, classes: Sequence[str]) -> Chance:
    """`shares` are of the texts with each prediction and label."""
    predicted, labelled = shares.sum(1), shares.sum(0)
    has_one_class = np.count_nonzero(labelled) == 1
    outputs, labels = scipy.optimize.linear_sum_assignment(shares, maximize=True)
    return Chance(
        accuracy=1 / len(classes) if has_one_class else float(predicted @ labelled),
        best_order=[classes[label] for label in labels],
        best_accuracy=float(shares[outputs, labels].sum()),
    )


class MultiLabel(Classification):
    """Each label applies or does not, whatever the others do."""

    name = "multi-label"

    def describe_logits(self, count: int) -> str:
        return f"the logits of {count} labels, each under its own sigmoid"

    def margin(self, logits: Tensor, explained: Tensor, against: Tensor | None = None) -> Tensor:
        return value_at(logits, explained)

    def _answer_logits(self, logits: Tensor, explained: Tensor) -> Tensor:
        own = value_at(logits, explained)
        return torch.stack([torch.zeros_like(own), own], -1)

    def is_close_call(self, logits: NDArray) -> NDArray[np.bool_]:
        return np.abs(logits).min(1) < CLOSE_CALL

    def probabilities(self, logits: NDArray) -> NDArray[np.float64]:
        return torch.from_numpy(logits.astype(np.float64)).sigmoid().numpy()

    def predictions(self, logits: NDArray) -> tuple[int, ...]:
        return tuple(np.argsort(-logits, kind="stable")[: (logits > 0).sum()].tolist())

    def columns(self, logits: NDArray) -> dict[str, Any]:
        given = [list(self.predictions(row)) for row in logits]
        return {"predictions": given, "probabilities": self.probabilities(logits).tolist()}

    def truths(
        self, corpus: Corpus, classes: Sequence[str], spellings: Sequence[object] | None
    ) -> Sequence[Truth]:
        return class_sets(corpus, classes, spellings)

    def truth_columns(self, truths: Sequence[Truth]) -> dict[str, Any]:
        return super().truth_columns(truths) | {"labels": truths}

    def true_answer(self, truth: Truth, explained: int) -> int | None:
        return int(explained in truth) if isinstance(truth, tuple) else None

    def fit(
        self, examples: pd.DataFrame, classes: Sequence[str], clusters: pd.Series | None = None
    ) -> dict[str, Any]:
        predicted = np.stack(examples["probabilities"]) > 0.5
        known, found = examples["labels"].notna().to_numpy(), []
        for index, name in enumerate(classes):
            applies = np.array([index in labels for labels in examples["labels"][known]], bool)
            says = predicted[known, index]
            right = pd.Series(says == applies, examples.index[known])
            found.append(
                {
                    "label": name,
                    "predicted": int(predicted[:, index].sum()),
                    "explained": int((examples["explained"] == index).sum()),
                    "accuracy": proportion(right, clusters=clusters),
                    "precision": proportion(right[says], clusters=clusters),
                    "recall": proportion(right[applies], clusters=clusters),
                }
            )
        return {"labels": found, "predicted": predicted.sum(0).tolist()}

    def loss(self, logits: Tensor, wanted: Tensor) -> Tensor:
        return nn.functional.binary_cross_entropy_with_logits(logits, wanted)


SINGLE_LABEL = SingleLabel()
MULTI_LABEL = MultiLabel()
