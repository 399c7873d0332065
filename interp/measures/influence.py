"""Does attention find the words that matter? This measure decides the verdict's level.

A word's influence is the size of the change in the target when it is deleted.
"""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from interp.engine.target import Target
from interp.measures.protocol import Block, Measure, Rows, Setup, Totals
from interp.measures.tables import Tables
from interp.methods.protocol import Cases
from interp.methods.scoring import reclassify
from interp.records import InfluenceTotals, MissedWord
from interp.stats.intervals import estimates, proportion
from interp.stats.similarity import top_count, top_membership

PERCENTS = (5, 10, 20)
STANDS_OUT = 2  # Times the median word's influence.
LEAST_CHANGE = 0.02  # In the log-odds; and as a share of what the sample's stronger words do.
UNIFORM = 0.01  # The share of the attention that would have to move to make it even.
POSITIONAL = 0.1  # How much of that share moves when every word changes its place.
PARTED = 0.1  # The share of a word's integrated gradient below which its deletion misses it.
LISTED_WORDS, LISTED_TEXTS = 50, 200


class Influence(Measure):
    name, title, costly = "influence", "Words that matter", True
    about = (
        "Does attention find the words that matter? Each word is deleted in turn, and its "
        "influence is how far that moves the prediction. The verdict rests on this."
    )

    def rows(self, block: Block) -> Rows:
        rows = influence_rows(block.cases, block.scores.get("ig"))
        return {self.name: rows.assign(example=block.examples)[["example", *rows]]}

    def summarise(self, tables: Tables, setup: Setup) -> Totals:
        totals, table = influence_totals(tables[self.name], setup.options.seed)
        return Totals({self.name: totals}, {self.name: table})


def influence_rows(cases: Cases, ig: Sequence[NDArray] | None = None) -> pd.DataFrame:
    backend = cases.backend
    influences = [np.abs(each) for each in cases.deletion_effects(backend.target)]
    log_odds = cases.deletion_effects(Target(backend.model, "log-odds"))
    tops = [int(cases.places(index, each).argmin()) for index, each in enumerate(influences)]
    shortened = [text.without_token(top) for text, top in zip(cases.examples, tops, strict=True)]
    after = backend.outcomes(backend.logits(shortened), cases.classes)
    flips = after.argmax(1) != cases.outcomes.argmax(1)
    records: list[dict[str, Any]] = []
    for index, (influence, top) in enumerate(zip(influences, tops, strict=True)):
        attention = cases.attention[index]
        records.append(
            {
                "word": cases.tokens[index][top],
                "position": top,
                "change": abs(log_odds[index][top]),
                "flips": flips[index],
                "stands_out": stands_out(influence),
                "recall": recall(attention, influence),
                "blind_spot": blind_spot(attention, top),
                "confirms_ig": _confirmed(np.abs(ig[index]), influence) if ig else np.nan,
                "unevenness": _moved(attention, np.ones(len(attention))),
            }
        )
    return pd.DataFrame(records).assign(follows_words=_follows_words(cases))


def influence_totals(table: pd.DataFrame, seed: int) -> tuple[InfluenceTotals, pd.DataFrame]:
    """And the table, with a column for the texts that count."""
    # Elsewhere the most influential word is noise, and says nothing about the attention.
    least = LEAST_CHANGE * max(1, table["change"].quantile(0.9))
    table = table.assign(counted=table["stands_out"] & (table["change"] >= least))
    counted = table[["recall", "blind_spot"]].where(table["counted"])
    totals = InfluenceTotals(
        recall=estimates(counted, seed)["recall"],
        blind_spots=proportion(counted["blind_spot"]),
        missed=_missed_words(table[counted["blind_spot"] == 1]),
        pattern=_pattern(table),
        parted=proportion((table["confirms_ig"].dropna() < PARTED).astype(float)),
    )
    return totals, table


def recall(scores: NDArray, influence: NDArray) -> float:
    """The influence in the top-scored tokens: 0 for a random ranking, 1 for the best one."""
    counts = [top_count(len(scores), percent) for percent in PERCENTS]
    found, best = (
        sum(top_membership(ranking, count) @ influence for count in counts)
        for ranking in (scores, influence)
    )
    by_chance = sum(counts) * influence.mean()
    return (
        float((found - by_chance) / (best - by_chance)) if best > 1.000001 * by_chance else np.nan
    )


def blind_spot(attention: NDArray, position: int) -> float:
    """1 if the token is in the less attended half. A tie across the very middle counts a half."""
    above, below = (attention > attention[position]).sum(), (attention < attention[position]).sum()
    if above == below and above + below + 1 < len(attention):
        return 0.5
    return float(above > below)


def stands_out(influence: NDArray) -> bool:
    descending = np.sort(influence)[::-1]
    return len(influence) > 1 and descending[0] > STANDS_OUT * descending[len(influence) // 2]


def _confirmed(sizes: NDArray, influence: NDArray) -> float:
    """The influence of the word with the largest score, as a share of that score."""
    return influence[sizes.argmax()] / sizes.max() if sizes.max() > LEAST_CHANGE else np.nan


def _moved(first: NDArray, second: NDArray) -> float:
    """The share of one attention that must move to give the other."""
    shares = [(each + 1e-300) / (each + 1e-300).sum() for each in np.array([first, second], float)]
    return float(np.abs(shares[0] - shares[1]).sum() / 2)


def _follows_words(cases: Cases) -> list[float]:
    """How far the attention on each position moves when the words are rotated."""
    rotated = [text.with_ids(np.roll(text.ids, max(1, len(text) // 3))) for text in cases.examples]
    return list(map(_moved, cases.attention, reclassify(cases, examples=rotated).attention))


def _pattern(table: pd.DataFrame) -> Literal["uniform", "position"] | None:
    """A text of one token has its attention even, whatever the model."""
    longer = table[table["recall"].notna()]
    if longer["unevenness"].mean() < UNIFORM:
        return "uniform"
    if longer["follows_words"].mean() < POSITIONAL * longer["unevenness"].mean():
        return "position"
    return None


def _missed_words(blind: pd.DataFrame) -> list[MissedWord]:
    """The commonest first, and of those that are as common, the most influential."""
    by_word = blind.sort_values("change", ascending=False).groupby("word", sort=False)
    missed = [
        MissedWord(
            word=str(word),
            texts=len(rows),
            flips=int(rows["flips"].sum()),
            examples=sorted(rows["example"][:LISTED_TEXTS].tolist()),
        )
        for word, rows in by_word
    ]
    return sorted(missed, key=lambda each: -each["texts"])[:LISTED_WORDS]
