"""Which words get the attention, which the attribution, and where the two part."""

import unicodedata
from typing import Any

import numpy as np
import pandas as pd

from interp.measures.protocol import Block, Measure, Setup, TableRows, Totals
from interp.measures.tables import Tables
from interp.stats.intervals import rounded

LISTED = 12
POSITION_BINS = 10
SIDES = ["attention", "attribution"]
STOP_WORDS = frozenset(
    """a about after all also am an and any are as at be been before being by can could d did do
    does for from had has have he her here him his how i if in into is it its ll m me my of on or
    our out re s she so some than that the their them then there these they this those to up us ve
    was we were what when where which while who will with would you your""".split()
)
"""English function words. Negations and contrasts carry meaning, so they are not among them."""


def kind_of(token: str, unknown: bool) -> str:
    if all(unicodedata.category(character)[0] in "PZ" for character in token):
        return "punctuation"
    if unknown:
        return "unknown words"
    return "stop words" if token.lower() in STOP_WORDS else "other words"


class Words(Measure):
    """A token's weight is its share of its text's attention, or of the absolute attribution, times
    the text's length: 1 is what an even spread would give it."""

    name, title, costly = "words", "Words", False
    about = "Which words get the attention, and which the attribution? 1 is an even share."

    def rows(self, block: Block) -> TableRows:
        return {}

    def summarise(self, tables: Tables, setup: Setup) -> Totals:
        table, digest = _digest(*_weigh(tables, setup.reference.name), len(tables.distinct))
        return Totals({self.name: digest}, {self.name: table})


def _weigh(tables: Tables, reference: str) -> tuple[list[pd.DataFrame], list[pd.DataFrame]]:
    """For each block of texts, the sums of the weights by word and by position."""
    words, positions = [], []
    columns = ["example", "position", "token", "unknown", "attention", reference]
    for block in tables.blocks("tokens", columns):
        tokens = block[block["example"].isin(tables.distinct.index)].dropna()
        sizes = tokens[["attention", reference]].abs().astype(float).set_axis(SIDES, axis=1)
        means = sizes.groupby(tokens["example"]).transform("mean")
        weights = (sizes / means).assign(count=1)[(means > 0).all(axis=1)]
        length = tokens["example"].map(tables.analysed["length"]).astype(int)
        bins = (POSITION_BINS * (tokens["position"] + 0.5) / length).astype(int)
        weights["texts"] = ~tokens.duplicated(["example", "token"])
        words.append(weights.groupby([tokens["token"], tokens["unknown"]]).sum())
        positions.append(weights.groupby(bins).sum())
    return words, positions


def _digest(
    words: list[pd.DataFrame], positions: list[pd.DataFrame], texts: int
) -> tuple[pd.DataFrame, dict[str, Any]]:
    """A table of all words, and what the report shows of it."""
    totals = pd.concat(words).groupby(level=[0, 1]).sum().reset_index()
    totals["kind"] = list(map(kind_of, totals["token"], totals["unknown"], strict=True))
    by_kind = totals.groupby("kind")[[*SIDES, "count"]].sum()
    by_position = pd.concat(positions).groupby(level=0).sum()
    table = totals.assign(**{side: totals[side] / totals["count"] for side in SIDES})
    table = table.sort_values(["count", "token"], ascending=[False, True], ignore_index=True)
    least = int(np.clip(texts // 40, 1, 25))
    common = table[table["texts"] >= least]
    gap = common["attention"] - common["attribution"]
    orders = {
        "most_attention": common["attention"],
        "most_attribution": common["attribution"],
        "attention_over_attribution": gap[gap > 0],
        "attribution_over_attention": -gap[gap < 0],
    }
    digest = {
        "least_texts": least,
        **{
            name: _records(common.loc[order.nlargest(LISTED).index, ["token", "count", *SIDES]])
            for name, order in orders.items()
        },
        "kinds": _records(
            (by_kind / by_kind.sum()).rename(columns={"count": "tokens"}).reset_index()
        ),
        "positions": _records(
            by_position[SIDES].div(by_position["count"], axis=0).rename_axis("tenth").reset_index()
        ),
    }
    return table[["token", "kind", "count", "texts", *SIDES]], digest


def _records(frame: pd.DataFrame) -> list[dict[str, Any]]:
    return [
        {key: rounded(value) if isinstance(value, float) else value for key, value in row.items()}
        for row in frame.to_dict("records")
    ]
