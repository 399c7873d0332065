"""What happens to the answer when the units that a method ranks first are removed.

After ERASER (DeYoung et al. 2020). Counts are rounded up.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import islice, pairwise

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
FLIPPED, SAFE_LEADS, GAPS_AT_ONCE = -1.0, 100, 2

Trial = tuple[int, NDArray[np.bool_]]
"""The index of a ranking, and the units to remove from its example."""

React = Callable[[Sequence[Trial]], Reactions]


class Faithfulness(Measure):
    name, title, costly = "faithfulness", "Faithfulness", True
    about = (
        "Which method ranks best? {Removing} the {units} that a method ranks first should weaken "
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
        {0: whole}
        | {top_count(len(rank), k): z for k, z in zip(CURVE_PERCENTS, curve, strict=False)}
        for rank, whole, curve in zip(
            ranks, _leads(confidence, np.False_), _leads(confidences, changed), strict=True
        )
    ]
    counts = counts or [_counts_to_try(Spans(len(rank))) for rank in ranks]
    return table.assign(
        comprehensiveness=confidence - removed.mean(axis=1, skipna=False),
        sufficiency=confidence - table[only].mean(axis=1, skipna=False),
        tokens_to_flip=share_to_flip(react, ranks, known, counts),
    )


def _leads(confidence: NDArray, changed: NDArray | np.bool_) -> NDArray:
    """The answer's log-odds, or `FLIPPED`. A value has none, and so counts as about to change."""
    probability = np.nan_to_num(confidence).clip(0.5, 1 - 1e-9)
    return np.where(changed, FLIPPED, np.log(probability / (1 - probability)))


def share_to_flip(
    react: React,
    ranks: Sequence[NDArray],
    leads: Sequence[dict[int, float]],
    counts: Sequence[NDArray],
) -> NDArray:
    """The share removed, in rank order, when the answer first changes; NaN if it never does.

    `leads` has the answer's lead after some numbers of removals, for each ranking. Others of its
    `counts` are added.
    """
    unsettled = list(range(len(ranks)))
    while trials := [
        (index, count)
        for index in unsettled
        for count in islice(_worth_trying(leads[index], counts[index]), GAPS_AT_ONCE)
    ]:
        found = _leads(*react([(index, ranks[index] < count) for index, count in trials]))
        for (index, count), lead in zip(trials, found, strict=True):
            leads[index][count] = lead
        unsettled = list(dict.fromkeys(index for index, _ in trials))
    flips = ([count for count, lead in own.items() if lead == FLIPPED] for own in leads)
    return np.array([min(own, default=np.nan) for own in flips]) / [len(rank) for rank in ranks]


def _worth_trying(leads: Mapping[int, float], counts: NDArray) -> Iterator[int]:
    """The middle of each gap before the first known flip, unless the answer is safe in it.

    A random walk from one lead to another seldom touches zero if their product is large beside
    its variance, which grows with the share of the remaining units that the gap removes.
    """
    units = int(counts[-1])
    for (first, before), (last, after) in pairwise([*sorted(leads.items()), (units + 1, 0.0)]):
        if before == FLIPPED:
            return
        low, high = bisect_right(counts, first), bisect_left(counts, last)
        if low < high:
            is_safe = before * after > SAFE_LEADS * (last - first) / (units - first)
            if units <= ONE_BY_ONE or not is_safe:
                yield int(counts[(low + high) // 2])
