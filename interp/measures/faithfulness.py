"""What happens to the prediction when the tokens that a method ranks first are deleted.

After ERASER (DeYoung et al. 2020). Counts are rounded up, and tokens are deleted, not masked.
"""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from interp.data.example import Example
from interp.measures.protocol import Block, Measure, Rows, Setup, Totals
from interp.measures.tables import Tables
from interp.stats.intervals import estimates, keyed_estimates, wide
from interp.stats.similarity import top_count

AOPC_PERCENTS = (1, 5, 10, 20, 50)
CURVE_PERCENTS = (1, 5, 10, 20, 30, 50, 70, 90)
ONE_BY_ONE = 50  # Further deletions go in steps of 1% of the text, which keeps the time linear.

Outcomes = Callable[[Sequence[Example], NDArray], NDArray]
"""From altered texts, and the index of each one's original, to probabilities [texts, outcomes]."""


class Faithfulness(Measure):
    name, title, costly = "faithfulness", "Faithfulness", True
    about = (
        "Which ranking is right? Delete the words that a method ranks first, and the prediction "
        "should weaken; keep only those, and it should hold."
    )

    def rows(self, block: Block) -> Rows:
        cases, backend = block.cases, block.cases.backend
        rankings = _rankings(block)
        owners = np.repeat(np.arange(len(cases.examples)), len(rankings))

        def outcomes(variants: Sequence[Example], originals: NDArray) -> NDArray:
            return backend.outcomes(backend.logits(variants), cases.classes[owners[originals]])

        texts = [text for text in cases.examples for _ in rankings]
        by_text = enumerate(zip(*rankings.values(), strict=True))
        ranks = [cases.places(index, scores) for index, each in by_text for scores in each]
        keys = {"example": block.examples[owners], "method": [*rankings] * len(cases.examples)}
        measured = deletion_effects(outcomes, texts, ranks, cases.outcomes[owners])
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
        over_random = estimates(values - floor, seed)
        means = keyed_estimates(values, ["method"], seed)
        for each in means:
            each["minus_random"] = over_random[each["measure"], each["method"]]
            if each["measure"] == "tokens_to_flip":
                each["never_flipped"] = int(never[each["method"]])
        percents = {f"without_{percent}": percent for percent in (0, *CURVE_PERCENTS)}
        curves = keyed_estimates(wide(table, ["method"], [*percents]), ["method"], seed)
        for point in curves:
            point["percent"] = percents[point.pop("measure")]
        return Totals({"faithfulness": means, "deletion_curves": curves})


def _rankings(block: Block) -> dict[str, list[NDArray]]:
    """Signed scores rank by support for the prediction, also where another class was explained."""
    setup, cases, rankings = block.setup, block.cases, {}
    predictions = map(setup.model.task.predictions, cases.logits)
    signs = [1 if each in own else -1 for each, own in zip(cases.classes, predictions, strict=True)]
    for method in setup.methods:
        scores = block.scores[method.name]
        pairs = zip(scores, signs, strict=True)
        rankings[method.name] = [each * sign for each, sign in pairs] if method.signed else scores
        if method is setup.reference and method.signed:
            rankings[setup.yardstick] = [np.abs(each) for each in scores]
    return rankings


def deletion_effects(
    outcomes: Outcomes, texts: Sequence[Example], ranks: Sequence[NDArray], original: NDArray
) -> pd.DataFrame:
    """A row for each text, from its tokens' places and its outcomes. p is the predicted one's."""
    predicted = original.argmax(1)
    variants = []
    for text, rank in zip(texts, ranks, strict=True):
        variants += [text.without(rank < top_count(len(text), k)) for k in CURVE_PERCENTS]
        variants += [text.only(rank < top_count(len(text), k)) for k in AOPC_PERCENTS]
    rows = np.arange(len(texts))
    altered = outcomes(variants, np.repeat(rows, len(variants) // len(texts)))
    everything = np.hstack([original[:, None], altered.reshape(len(texts), -1, original.shape[1])])
    without = [f"without_{percent}" for percent in (0, *CURVE_PERCENTS)]
    only = [f"only_{percent}" for percent in AOPC_PERCENTS]
    p = pd.DataFrame(everything[rows, :, predicted], columns=without + only)
    deleted = p[[f"without_{percent}" for percent in AOPC_PERCENTS]]
    curves = everything[:, 1 : len(without)].argmax(2) != predicted[:, None]
    known = [
        {top_count(len(text), k): flips for k, flips in zip(CURVE_PERCENTS, curve, strict=True)}
        for text, curve in zip(texts, curves, strict=True)
    ]
    return p.assign(
        comprehensiveness=p["without_0"] - deleted.mean(axis=1, skipna=False),
        sufficiency=p["without_0"] - p[only].mean(axis=1, skipna=False),
        tokens_to_flip=tokens_to_flip(outcomes, texts, ranks, predicted, known),
    )


def tokens_to_flip(
    outcomes: Outcomes,
    texts: Sequence[Example],
    ranks: Sequence[NDArray],
    predicted: NDArray,
    known: Sequence[Mapping[int, bool]] = (),
) -> NDArray:
    """The share deleted, in rank order, when the prediction first changes; NaN if it never does.

    `known` says for each text whether some numbers of deletions flip it.
    """
    shares = np.full(len(texts), np.nan)
    pending = {}
    for index, text in enumerate(texts):
        by_percent = [top_count(len(text), percent) for percent in range(1, 101)]
        counts = np.union1d(np.arange(min(len(text), ONE_BY_ONE)) + 1, by_percent)
        tried = known[index] if known else {}
        if flipping := [count for count, flips in tried.items() if flips]:
            shares[index], counts = min(flipping) / len(text), counts[counts < min(flipping)]
        if len(untried := np.setdiff1d(counts, list(tried))):
            pending[index] = untried
    ahead = 3  # Good rankings flip within a few tokens, and poor ones not for a long time.
    while pending:
        trials = [(index, count) for index, counts in pending.items() for count in counts[:ahead]]
        variants = [texts[index].without(ranks[index] < count) for index, count in trials]
        winners = outcomes(variants, np.array(trials)[:, 0]).argmax(1)
        for (index, count), winner in zip(trials, winners, strict=True):
            if winner != predicted[index] and index in pending:
                shares[index] = count / len(texts[index])
                del pending[index]
        pending = {
            index: counts[ahead:] for index, counts in pending.items() if len(counts) > ahead
        }
        ahead = min(2 * ahead, 8)
    return shares
