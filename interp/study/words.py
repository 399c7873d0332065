"""Which words get the attention, which the attribution, and where the two part."""

import unicodedata
from typing import Any

import numpy as np
import pandas as pd
import pyarrow.parquet as pq

from interp.measures.intervals import rounded
from interp.study.run import RunTables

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
    return (
        "unknown words"
        if unknown
        else "stop words"
        if token.lower() in STOP_WORDS
        else "other words"
    )


def count_words(run: RunTables, reference: str) -> tuple[pd.DataFrame, dict[str, Any]]:
    """A table of all words, and its digest.

    A token's weight is its share of its text's attention, or of the absolute attribution, times
    the text's length: 1 is what an even spread would give it.
    """
    words, positions = [], []
    with pq.ParquetFile(run.folder / "tokens.parquet") as file:
        columns = ["example", "position", "token", "unknown", "attention", reference]
        for group in range(file.num_row_groups):  # A group holds whole texts.
            tokens = file.read_row_group(group, columns).to_pandas().dropna()
            sizes = tokens[["attention", reference]].abs().astype(float).set_axis(SIDES, axis=1)
            means = sizes.groupby(tokens["example"]).transform("mean")
            weights = (sizes / means).assign(count=1)[(means > 0).all(axis=1)]
            length = tokens["example"].map(run.analysed["length"]).astype(int)
            bins = (POSITION_BINS * (tokens["position"] + 0.5) / length).astype(int)
            weights["texts"] = ~tokens.duplicated(["example", "token"])
            words.append(weights.groupby([tokens["token"], tokens["unknown"]]).sum())
            positions.append(weights.groupby(bins).sum())
    totals = pd.concat(words).groupby(level=[0, 1]).sum().reset_index()
    totals["kind"] = list(map(kind_of, totals["token"], totals["unknown"]))
    by_kind = totals.groupby("kind")[[*SIDES, "count"]].sum()
    by_position = pd.concat(positions).groupby(level=0).sum()
    table = totals.assign(**{side: totals[side] / totals["count"] for side in SIDES})
    table = table.sort_values(["count", "token"], ascending=[False, True], ignore_index=True)
    least = int(np.clip(len(run.analysed) // 40, 1, 25))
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
