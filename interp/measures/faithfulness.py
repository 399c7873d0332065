"""What happens to the answer when the units that a method ranks first are removed.

After ERASER (DeYoung et al. 2020). Counts are rounded up.
"""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from interp.measures.protocol import Block, Measure, Setup, TableRows, Totals
from interp.measures.tables import Tables
from interp.methods.protocol import Reactions
from interp.models.spans import Spans
from interp.stats.intervals import estimates, keyed_estimates, wide
from interp.stats.similarity import top_count

AOPC_PERCENTS = (1, 5, 10, 20, 50)
CURVE_PERCENTS = (1, 5, 10, 20, 30, 50, 70, 90)
ONE_BY_ONE = 50  # Further removals go in steps of 1% of the units, which keeps the time linear.
SPAN_PERCENTS = (*range(1, 10), *range(10, 101, 5))  # Where a single unit means little.

Trial = tuple[int, NDArray[np.bool_]]
"""The index of a ranking, and the units to remove from its example."""

React = Callable[[Sequence[Trial]], Reactions]


class Faithfulness(Measure):
    name, title, costly = "faithfulness", "Faithfulness", True
    about = (
        "Which ranking is right? {Removing} the {units} that a method ranks first should weaken "
        "the prediction, and keeping only those should leave it as it is."
    )

    def rows(self, block: Block) -> TableRows:
        cases, rankings = block.cases, _rankings(block)
        owners = np.repeat(np.arange(len(cases.examples)), len(rankings))

        def react(trials: Sequence[Trial]) -> Reactions:
            copies = (cases.without(owners[ranking], removed) for ranking, removed in trials)
            originals = owners[[ranking for ranking, _ in trials]]
            return cases.reactions(cases.backend.logits_in_pieces(copies), originals)

        by_example = enumerate(zip(*rankings.values(), strict=True))
        ranks = [cases.places(index, scores) for index, each in by_example for scores in each]
        keys = {"example": block.examples[owners], "method": [*rankings] * len(cases.examples)}
        counts = [_counts_to_try(cases.spans[owner]) for owner in owners]
        measured = removal_effects(react, ranks, cases.confidence[owners], counts)
        effects = measured.columns.drop("tokens_to_flip")
        measured[effects] = measured[effects].mul(cases.effect_scale[owners], axis=0)
        return {"faithfulness": pd.DataFrame(keys).join(measured)}

    def summarise(self, tables: Tables, setup: Setup) -> Totals:
        table, seed = tables["faithfulness"], setup.options.seed
        never = table["tokens_to_flip"].isna().groupby(table["method"]).sum()
        # Leaving out the texts that never flip would flatter the worst rankings.
        values = wide(
            table.fillna({"tokens_to_flip": 1.0}),
            ["method"],
            ("comprehensiveness", "sufficiency", "tokens_to_flip"),
        )
        floor = values[[(measure, "random") for measure, _ in values.columns]].to_numpy()
        over_random = estimates(values - floor, seed, clusters=tables.clusters)
        means = keyed_estimates(values, ["method"], seed, tables.clusters)
        for each in means:
            each["minus_random"] = over_random[each["measure"], each["method"]]
            if each["measure"] == "tokens_to_flip":
                each["never_flipped"] = int(never[each["method"]])
        percents = {f"without_{percent}": percent for percent in (0, *CURVE_PERCENTS)}
        curves = keyed_estimates(
            wide(table, ["method"], [*percents]), ["method"], seed, tables.clusters
        )
        for point in curves:
            point["percent"] = percents[point.pop("measure")]
        return Totals({"faithfulness": means, "deletion_curves": curves})


def _rankings(block: Block) -> dict[str, list[NDArray]]:
    """Signed scores rank by support for the prediction, also where another class was explained."""
    setup, cases, rankings = block.setup, block.cases, {}
    signs = [1 if is_predicted else -1 for is_predicted in cases.is_predicted]
    for method in setup.methods:
        scores = block.scores[method.name]
        pairs = zip(scores, signs, strict=True)
        rankings[method.name] = [each * sign for each, sign in pairs] if method.signed else scores
        if method is setup.reference and method.signed:
            rankings[setup.yardstick] = [np.abs(each) for each in scores]
    return rankings


def _counts_to_try(spans: Spans) -> NDArray:
    """The numbers of removed units at which the answer is checked for a change."""
    if spans.width > 1:
        return np.unique([top_count(spans.units, percent) for percent in SPAN_PERCENTS])
    by_percent = [top_count(spans.units, percent) for percent in range(1, 101)]
    return np.union1d(np.arange(min(spans.units, ONE_BY_ONE)) + 1, by_percent)


def removal_effects(
    react: React, ranks: Sequence[NDArray], confidence: NDArray, counts: Sequence[NDArray] = ()
) -> pd.DataFrame:
    """A row for each ranking, from its units' places and the confidence on its whole example."""
    trials: list[Trial] = []
    for index, rank in enumerate(ranks):
        trials += [(index, rank < top_count(len(rank), k)) for k in CURVE_PERCENTS]
        trials += [(index, rank >= top_count(len(rank), k)) for k in AOPC_PERCENTS]
    confidences, changed = (each.reshape(len(ranks), -1) for each in react(trials))
    without = [f"without_{percent}" for percent in (0, *CURVE_PERCENTS)]
    only = [f"only_{percent}" for percent in AOPC_PERCENTS]
    table = pd.DataFrame(np.column_stack([confidence, confidences]), columns=without + only)
    removed = table[[f"without_{percent}" for percent in AOPC_PERCENTS]]
    known = [
        {top_count(len(rank), k): flips for k, flips in zip(CURVE_PERCENTS, curve, strict=False)}
        for rank, curve in zip(ranks, changed, strict=True)
    ]
    return table.assign(
        comprehensiveness=confidence - removed.mean(axis=1, skipna=False),
        sufficiency=confidence - table[only].mean(axis=1, skipna=False),
        tokens_to_flip=share_to_flip(react, ranks, known, counts),
    )


def share_to_flip(
    react: React,
    ranks: Sequence[NDArray],
    known: Sequence[Mapping[int, bool]],
    to_try: Sequence[NDArray] = (),
) -> NDArray:
    """The share removed, in rank order, when the answer first changes; NaN if it never does.

    `known` says for each ranking whether some numbers of removals change it.
    """
    shares = np.full(len(ranks), np.nan)
    pending = {}
    for index, (rank, tried) in enumerate(zip(ranks, known, strict=True)):
        counts = to_try[index] if to_try else _counts_to_try(Spans(len(rank)))
        if flipping := [count for count, flips in tried.items() if flips]:
            shares[index], counts = min(flipping) / len(rank), counts[counts < min(flipping)]
        if len(untried := np.setdiff1d(counts, list(tried))):
            pending[index] = untried
    ahead = 3  # Good rankings flip within a few units, and poor ones not for a long time.
    while pending:
        sizes = [(index, count) for index, counts in pending.items() for count in counts[:ahead]]
        changed = react([(index, ranks[index] < count) for index, count in sizes]).changed
        for (index, count), flips in zip(sizes, changed, strict=True):
            if flips and index in pending:
                shares[index] = count / len(ranks[index])
                del pending[index]
        pending = {
            index: counts[ahead:] for index, counts in pending.items() if len(counts) > ahead
        }
        ahead = min(2 * ahead, 8)
    return shares
