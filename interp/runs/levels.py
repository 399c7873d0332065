"""The rule that turns recall and blind spots into a level. docs/methods.md states it."""

from interp.records import Estimate, InfluenceTotals, MissedWord
from interp.runs.summary import Level

LEAST_TEXTS = 20
LEAST_FOR_A_PATTERN = 5
GOOD_RECALL, POOR_RECALL = 0.6, 0.25
FEW_BLIND_SPOTS, MANY_BLIND_SPOTS = 0.1, 0.4  # A random ranking has 0.5.
# How far past the line to a yes an interval may reach; twice that at the line to a no.
SLACK = 0.1
DECIDING_TEXTS, DECIDING_SHARE = 3, 0.02

HEADLINES: dict[Level, str] = {
    "faithful": "Yes: attention points at the words that drive this model.",
    "partly": "In part: attention finds some of the words that drive this model.",
    "unfaithful": "No: attention does not show what drives this model.",
    "inconclusive": "Inconclusive: these texts do not settle whether attention can be trusted.",
    "too-few-texts": "No verdict: too few texts.",
    "not-measured": "No verdict: faithfulness was not measured.",
}


def bounds(estimate: Estimate) -> tuple[float, float, float]:
    """Low, mean and high, of an estimate from at least two texts."""
    low, mean, high = estimate["low"], estimate["mean"], estimate["high"]
    assert low is not None and mean is not None and high is not None
    return low, mean, high


def level_of_means(recall: float, blind_spots: float) -> Level:
    if recall >= GOOD_RECALL and blind_spots < FEW_BLIND_SPOTS:
        return "faithful"
    return "unfaithful" if recall < POOR_RECALL or blind_spots >= MANY_BLIND_SPOTS else "partly"


def hidden_deciders(influence: InfluenceTotals) -> list[MissedWord]:
    """Words that attention misses again and again, although the prediction turns on them."""
    least = max(DECIDING_TEXTS, DECIDING_SHARE * influence["blind_spots"]["n"])
    return [each for each in influence["missed"] if each["flips"] >= least]


def level_of(influence: InfluenceTotals, sampled: int) -> Level:
    if influence["pattern"] and sampled >= LEAST_FOR_A_PATTERN:
        return "unfaithful"
    if sampled < LEAST_TEXTS:
        return "too-few-texts"
    if influence["recall"]["n"] < LEAST_TEXTS:
        return "inconclusive"
    low, recall, high = bounds(influence["recall"])
    least_blind, blind_spots, most_blind = bounds(influence["blind_spots"])
    level = level_of_means(recall, blind_spots)
    if level == "faithful" and hidden_deciders(influence):
        return "partly"
    if level == "faithful":
        settled = low >= GOOD_RECALL - SLACK and most_blind < FEW_BLIND_SPOTS + SLACK
    elif level == "unfaithful":
        settled = high < POOR_RECALL + 2 * SLACK or least_blind > MANY_BLIND_SPOTS - 2 * SLACK
    else:
        settled = low >= POOR_RECALL - 2 * SLACK
    return level if settled else "inconclusive"
