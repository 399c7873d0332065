"""What the model predicts, and how often it is right."""

import pandas as pd

from interp.measures.protocol import Block, Measure, Setup, TableRows, Totals
from interp.measures.tables import Tables
from interp.stats.intervals import proportion


class Predictions(Measure):
    name, title, costly = "predictions", "Predictions", False
    about = "What does the model predict, and where is it wrong?"

    def rows(self, block: Block) -> TableRows:
        cases, task = block.cases, block.setup.model.task
        first = [next(iter(task.predictions(logits)), None) for logits in cases.logits]
        true_answers = list(map(task.true_answer, block.truths, cases.classes, strict=True))
        columns = {
            "prediction": pd.array(first, "Int64"),
            "confidence": cases.confidence,
            "explained": cases.classes,
            "correct": pd.array(
                list(map(task.is_right, cases.logits, block.truths, strict=True)), "boolean"
            ),
            "outcome": cases.answers,
            "true_outcome": pd.array(true_answers, "Int64"),
        }
        if cases.targets.against is not None:
            columns["against"] = cases.targets.against
        return {"examples": pd.DataFrame(columns | task.columns(cases.logits))}

    def summarise(self, tables: Tables, setup: Setup) -> Totals:
        examples, model = tables.distinct, setup.model
        fit = model.task.fit(examples, model.classes, tables.clusters)
        return Totals(
            {"accuracy": proportion(examples["correct"], clusters=tables.clusters), "chance": None}
            | fit
        )
