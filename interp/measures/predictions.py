"""What the model predicts, and how often it is right."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment

from interp.measures.protocol import Block, Measure, Rows, Setup, Totals
from interp.measures.tables import Tables
from interp.models.task import MULTI_LABEL
from interp.records import Chance
from interp.stats.intervals import proportion


class Predictions(Measure):
    name, title, costly = "predictions", "Predictions", False
    about = "What does the model predict, and where is it wrong?"

    def rows(self, block: Block) -> Rows:
        cases, task = block.cases, block.setup.model.task
        predicted = [task.predictions(logits) for logits in cases.logits]
        probabilities = task.probabilities(cases.logits)
        correct = [
            None if truth is None else {*np.atleast_1d(truth)} == {*own}
            for truth, own in zip(block.truths, predicted, strict=True)
        ]
        columns: dict[str, Any] = {
            "prediction": pd.array([own[0] if own else None for own in predicted], "Int64"),
            "confidence": cases.outcomes.max(1),
            "explained": cases.classes,
            "correct": pd.array(correct, "boolean"),
            "outcome": cases.outcomes.argmax(1),
            "true_outcome": pd.array(
                [*map(task.true_outcome, block.truths, cases.classes)], "Int64"
            ),
        }
        if cases.against is not None:
            columns["against"] = cases.against
        if task is MULTI_LABEL:
            columns |= {
                "predictions": [*map(list, predicted)],
                "probabilities": probabilities.tolist(),
            }
        return {"examples": pd.DataFrame(columns)}

    def summarise(self, tables: Tables, setup: Setup) -> Totals:
        texts, classes = tables.distinct, setup.model.classes
        accuracy = proportion(texts["correct"])
        if setup.model.task is MULTI_LABEL:
            labels = _by_label(texts, classes)
            given = [each["predicted"] for each in labels]
            return Totals(
                {"accuracy": accuracy, "chance": None, "labels": labels, "predicted": given}
            )
        counts = np.zeros((len(classes), len(classes)), int)
        np.add.at(counts, tuple(texts[["prediction", "label"]].dropna().to_numpy(int).T), 1)
        confusion = [
            {
                "label": int(label),
                "prediction": int(predicted),
                "texts": int(counts[predicted, label]),
            }
            for predicted, label in np.argwhere(counts)
        ]
        by_class = np.bincount(texts["prediction"].to_numpy(int), minlength=len(classes))
        return Totals(
            {
                "accuracy": accuracy,
                "chance": _chance(counts, classes),
                "confusion": confusion,
                "predicted": by_class.tolist(),
            }
        )


def _chance(counts: np.ndarray, classes: Sequence[str]) -> Chance | None:
    """`counts` are of each prediction and label."""
    if not counts.any():
        return None
    shares = counts / counts.sum()
    predicted, labelled = shares.sum(1), shares.sum(0)
    outputs, labels = linear_sum_assignment(shares, maximize=True)
    return Chance(
        accuracy=float(predicted @ labelled)
        if np.count_nonzero(labelled) > 1
        else 1 / len(classes),
        best_order=[classes[label] for label in labels],
        best_accuracy=float(shares[outputs, labels].sum()),
    )


def _by_label(texts: pd.DataFrame, classes: Sequence[str]) -> list[dict[str, Any]]:
    predicted = np.stack(texts["probabilities"]) > 0.5
    known, found = texts["labels"].notna().to_numpy(), []
    for index, name in enumerate(classes):
        applies = np.array([index in labels for labels in texts["labels"][known]], bool)
        says = predicted[known, index]
        found.append(
            {
                "label": name,
                "predicted": int(predicted[:, index].sum()),
                "explained": int((texts["explained"] == index).sum()),
                "accuracy": proportion(pd.Series(says == applies)),
                "precision": proportion(pd.Series(applies[says])),
                "recall": proportion(pd.Series(says[applies])),
            }
        )
    return found
