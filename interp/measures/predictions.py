"""What the model predicts, and how often it is right."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment

from interp.measures.protocol import Block, Measure, Rows, Setup, Totals
from interp.measures.tables import Tables
from interp.records import Chance
from interp.stats.intervals import estimates


class Predictions(Measure):
    name, title, costly = "predictions", "", False
    about = ""

    def rows(self, block: Block) -> Rows:
        cases = block.cases
        probabilities = block.setup.model.task.probabilities(cases.logits)
        columns = {
            "prediction": cases.logits.argmax(1),
            "confidence": np.max(probabilities, axis=1),
            "explained": cases.classes,
        }
        return {"examples": pd.DataFrame(columns)}

    def summarise(self, tables: Tables, setup: Setup) -> Totals:
        texts = tables.distinct
        correct = (texts["label"] == texts["prediction"]).astype("Float64")
        accuracy = estimates(correct.to_frame("accuracy"), setup.options.seed)
        return Totals(
            accuracy | {"chance": _chance(texts.dropna(subset="label"), setup.model.classes)}
        )


def _chance(texts: pd.DataFrame, classes: Sequence[str]) -> Chance | None:
    if texts.empty:
        return None
    shares = np.zeros((len(classes), len(classes)))
    np.add.at(shares, tuple(texts[["prediction", "label"]].to_numpy(int).T), 1 / len(texts))
    predicted, labelled = shares.sum(1), shares.sum(0)
    outputs, labels = linear_sum_assignment(shares, maximize=True)
    return Chance(
        accuracy=float(predicted @ labelled)
        if np.count_nonzero(labelled) > 1
        else 1 / len(classes),
        best_order=[classes[label] for label in labels],
        best_accuracy=float(shares[outputs, labels].sum()),
    )
