"""Accuracy and the verdict's numbers, split by one of the data's columns."""

from typing import Any

import numpy as np
import pandas as pd

from interp.data.columns import plain
from interp.data.corpus import Corpus
from interp.errors import InterpError, listing
from interp.measures.influence import is_counted
from interp.measures.protocol import Block, Measure, Setup, TableRows, Totals
from interp.measures.tables import Tables
from interp.stats.intervals import estimates, proportion

MOST_GROUPS, MOST_NUMBERS = 100, 12


class Groups(Measure):
    name, title, costly = "groups", "Groups", False
    about = "Does the answer hold for every part of the data? Small groups have wide intervals."

    def __init__(self, corpus: Corpus, column: str) -> None:
        columns = {"label": pd.Series(list(corpus.labels))} if any(corpus.labels) else {}
        columns |= {plain(name): cells for name, cells in corpus.columns.items()}
        if plain(column) not in columns:
            others = listing(columns) or "none"
            raise InterpError(f"{corpus.name} has no column {column!r} for `by=`. It has {others}.")
        self.column, self.groups = column, _groups(columns[plain(column)].reset_index(drop=True))
        if (count := self.groups.nunique()) > MOST_GROUPS:
            raise InterpError(f"{column!r} has {count:,} values, and `by=` takes {MOST_GROUPS}.")

    def rows(self, block: Block) -> TableRows:
        return {}

    def summarise(self, tables: Tables, setup: Setup) -> Totals:
        texts = tables.distinct[["correct"]].astype("Float64")
        if tables.analysed["sampled"].any():
            influence = tables["influence"].set_index("example")
            texts = texts.join(influence[is_counted(influence)][["recall", "blind_spot"]])
        texts = texts.reindex(columns=["correct", "recall", "blind_spot"]).astype(float)
        groups, clusters = self.groups[texts.index], tables.clusters
        if plain(self.column) == "label" and (labels := tables.distinct["label"]).notna().any():
            groups = labels.map(dict(enumerate(setup.model.classes))).fillna("(empty)")
        found: list[dict[str, Any]] = [
            {
                "group": str(group),
                "texts": len(rows),
                "accuracy": proportion(rows["correct"], clusters=clusters),
                "recall": estimates(rows[["recall"]], setup.options.seed, clusters=clusters)[
                    "recall"
                ],
                "blind_spots": proportion(rows["blind_spot"], clusters=clusters),
            }
            for group, rows in texts.groupby(groups, observed=True)
        ]
        return Totals({self.name: found})


def _groups(cells: pd.Series) -> pd.Series:
    """Many different numbers are cut into quarters."""
    names = cells.map(lambda cell: str(cell).strip() or None, na_action="ignore")
    numbers = pd.to_numeric(names, errors="coerce")
    finite = numbers.where(np.isfinite(numbers))
    # Versions such as 1.1 and 1.10 are names, as long as they are few enough to be groups.
    are_names = finite.nunique() < names[finite.notna()].nunique() <= MOST_GROUPS
    if numbers.count() < names.count() or finite.nunique() <= MOST_NUMBERS or are_names:
        return names.fillna("(empty)")
    edges = finite.quantile([0, 0.25, 0.5, 0.75, 1]).unique()
    quarters = pd.cut(finite, edges, include_lowest=True).cat.rename_categories(str)
    others = names.where(finite.isna()).fillna("(empty)")
    order = [*quarters.cat.categories, *others.unique()]
    return quarters.astype(object).fillna(others).astype(pd.CategoricalDtype(order))
