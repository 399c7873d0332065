"""The rule that turns recall and blind spots into a level. docs/methods.md states it."""

from typing import NamedTuple

from interp.records import Estimate, InfluenceTotals, Level
from interp.stats.intervals import bounds

LEAST_TEXTS = 20
LEAST_FOR_A_PATTERN = 5
GOOD_RECALL, POOR_RECALL = 0.6, 0.25
FEW_BLIND_SPOTS, MANY_BLIND_SPOTS = 0.1, 0.4
# A missed word rules out a yes if it decides this many texts, and this share of them.
DECIDING_TEXTS, DECIDING_SHARE = 3, 0.02


class Standing(NamedTuple):
    """`between` has the lowest and the highest level that the intervals allow, if those differ."""

    level: Level
    between: tuple[Level, ...] = ()


def level_of(recall: float, blind_spots: float, hides_a_decider: bool = False) -> Level:
    if recall < POOR_RECALL or blind_spots >= MANY_BLIND_SPOTS:
        return "unfaithful"
    if recall >= GOOD_RECALL and blind_spots < FEW_BLIND_SPOTS and not hides_a_decider:
        return "faithful"
    return "partly"


def standing_of(influence: InfluenceTotals, sampled: int) -> Standing:
    if influence["pattern"] and sampled >= LEAST_FOR_A_PATTERN:
        return Standing("unfaithful")
    if sampled < LEAST_TEXTS:
        return Standing("too-few-texts")
    if influence["recall"]["n"] < LEAST_TEXTS:
        return Standing("inconclusive")
    least_recall, recall, most_recall = bounds(influence["recall"])
    least_blind, blind_spots, most_blind = bounds(influence["blind_spots"])
    surely, probably, possibly = hides_a_decider(influence["decided_unseen"])
    lowest = level_of(least_recall, most_blind, possibly)
    highest = level_of(most_recall, least_blind, surely)
    if lowest == highest:
        return Standing(lowest)
    if (lowest, highest) == ("unfaithful", "faithful"):
        return Standing("inconclusive", (lowest, highest))
    return Standing(level_of(recall, blind_spots, probably), (lowest, highest))


def hides_a_decider(decided: Estimate) -> tuple[bool, bool, bool]:
    """Whether one missed word decides too many texts: surely, by the mean, and possibly."""
    low, share, high = bounds(decided)
    is_repeated = round(share * decided["n"]) >= DECIDING_TEXTS
    # A word that has not been seen to decide is no suspect, however wide its interval is.
    is_suspect = share > DECIDING_SHARE / 2
    return (
        is_repeated and low >= DECIDING_SHARE,
        is_repeated and share >= DECIDING_SHARE,
        is_suspect and high >= DECIDING_SHARE,
    )
