"""What the model predicts, and how often it is right."""

import numpy as np
import pandas as pd

from interp.measures.protocol import Block, Measure, Rows, Setup, Totals
from interp.measures.tables import Tables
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
        texts = tables.analysed
        correct = (texts["label"] == texts["prediction"]).astype("Float64")
        return Totals(estimates(correct.to_frame("accuracy"), setup.options.seed))
