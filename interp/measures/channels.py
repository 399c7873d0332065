"""Which channels drive a model of signals. Attention over time cannot show that."""

import numpy as np
import pandas as pd

from interp.measures.protocol import Block, Measure, Setup, TableRows, Totals
from interp.measures.tables import Tables
from interp.stats.intervals import estimates


class Channels(Measure):
    """It also keeps each window's values, which the pages draw."""

    name, title, costly = "channels", "Channels", False
    about = (
        "Which channels drive the model? Attention has one weight for a whole step, and cannot "
        "say. Integrated gradients give each channel of each step a score."
    )

    def rows(self, block: Block) -> TableRows:
        cases = block.cases
        columns = {"values": [example.values.ravel() for example in cases.examples]}
        if "ig" in block.scores:
            columns["ig"] = [each.scores.astype(np.float32).ravel() for each in cases.integrals]
        return {"windows": pd.DataFrame({"example": block.examples, **columns})}

    def summarise(self, tables: Tables, setup: Setup) -> Totals:
        if "ig" not in (method.name for method in setup.methods):
            return Totals({self.name: []})
        names, sizes = setup.model.domain.channel_names, {}
        for block in tables.blocks("windows", ["example", "ig"]):
            for example, scores in zip(block["example"], block["ig"], strict=True):
                sizes[example] = np.abs(scores).reshape(-1, len(names)).sum(0, dtype=float)
        table = pd.DataFrame(sizes, names).T.loc[tables.distinct.index]
        shares = table.div(table.sum(axis=1), axis=0)
        means = estimates(shares, setup.options.seed, clusters=tables.clusters)
        order = sorted(names, key=lambda name: -(means[name]["mean"] or 0))
        found = [{"channel": name, **means[name]} for name in order]
        listed = pd.DataFrame(found).rename(columns={"mean": "share"}).drop(columns="missing")
        return Totals({self.name: found}, {self.name: listed})
