"""How far each pair of methods agrees, text by text."""

import numpy as np
import pandas as pd

from interp.measures.protocol import Block, Measure, Setup, TableRows, Totals
from interp.measures.tables import Tables
from interp.models.model import Model
from interp.records import KeyedEstimate
from interp.stats.intervals import keyed_estimates, wide
from interp.stats.similarity import SIMILARITIES, similarities

PAIR = ("first", "second")


class Agreement(Measure):
    name, title, costly = "agreement", "Agreement", False
    about = (
        "Do attention and the other methods rank the {units} of a {example} alike? Scores are "
        "compared by their size, without their sign. A low agreement does not say which is wrong."
    )

    def rows(self, block: Block) -> TableRows:
        names = np.array(list(block.scores))
        first, second = np.triu_indices(len(names), 1)
        by_text = zip(*block.scores.values(), strict=True)
        values = [similarities(np.stack(scores))[:, first, second].T for scores in by_text]
        keys = {
            "example": np.repeat(block.examples, len(first)),
            "first": np.tile(names[first], len(block.examples)),
            "second": np.tile(names[second], len(block.examples)),
        }
        columns = dict(zip(SIMILARITIES, np.concatenate(values).T, strict=True))
        return {"agreement": pd.DataFrame(keys | columns)}

    def summarise(self, tables: Tables, setup: Setup) -> Totals:
        table, seed = tables["agreement"], setup.options.seed
        table = table[table["example"].isin(tables.distinct.index)]
        kendall, splits = wide(table, PAIR, ["kendall"]), list[KeyedEstimate]()
        for by, groups in _groupings(tables.distinct, setup.model).items():
            for group, rows in kendall.groupby(groups.reindex(kendall.index), observed=True):
                found = keyed_estimates(rows, PAIR, seed, tables.clusters)
                splits += ({"by": by, "group": str(group), **each} for each in found)
        means = keyed_estimates(wide(table, PAIR, SIMILARITIES), PAIR, seed, tables.clusters)
        return Totals({"agreement": means, "splits": splits})


def _groupings(texts: pd.DataFrame, model: Model) -> dict[str, pd.Series]:
    length = texts["length"].astype(int)
    edges = np.unique(np.quantile(length, [0.25, 0.5, 0.75, 1], method="lower"))
    starts = [length.min(), *(edges[:-1] + 1)]
    units = model.domain.nouns.forms["positions"]
    lengths = [f"{start}–{end} {units}" for start, end in zip(starts, edges, strict=True)]
    by_length = {"length": pd.cut(length, [0, *edges], labels=lengths)}
    if model.task.has_values:
        return by_length
    predicted = pd.Categorical.from_codes(texts["prediction"].fillna(-1).astype(int), model.classes)
    right = texts["correct"].dropna()
    return {
        "predicted class": pd.Series(predicted, texts.index),
        "correctness": right.map({True: "correct", False: "wrong"}),
        "confidence": pd.cut(
            texts["confidence"].astype(float),
            [0, 0.7, 0.9, 0.99, np.inf],
            right=False,
            labels=["under 70%", "70–90%", "90–99%", "99% or more"],
        ),
        **by_length,
    }
