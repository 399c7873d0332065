"""How many texts a verdict takes, where the user did not say."""

import pandas as pd

from interp.measures.influence import influence_totals
from interp.measures.levels import standing_of

STAGES = (50, 96, 150, 250, 400)
"""The sample grows through these sizes, and stops at the first that settles the level."""

# Each stage is another chance to stop on a fluke, so stopping asks for more than the usual 95%.
STOPPING_CONFIDENCE = 0.995
LEAST_FOR_A_YES = 96  # Fewer texts would too often lack a hidden word that decides one in 25.


def stages_for(available: int) -> list[int]:
    return sorted({min(size, available) for size in STAGES})


def is_settled(rows: pd.DataFrame, seed: int) -> bool:
    """From the rows that `influence_rows` gave for the sample so far."""
    totals = influence_totals(rows, seed, STOPPING_CONFIDENCE)
    if (
        totals["blind_spots"]["mean"] == 0
    ):  # For none at all, Wilson's interval is cautious already.
        totals["blind_spots"] = influence_totals(rows, seed)["blind_spots"]
    standing = standing_of(totals, len(rows))
    # A hidden word that has decided one text may turn out to decide too many.
    has_suspect = bool(totals["decided_unseen"]["mean"])
    if standing.level == "faithful" and (len(rows) < LEAST_FOR_A_YES or has_suspect):
        return False
    if standing.level in ("faithful", "partly", "unfaithful"):
        return not standing.between
    # Where no word matters in any text, more texts will not help.
    return standing.level == "inconclusive" and not totals["recall"]["n"]
