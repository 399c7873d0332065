"""How much of a text's evidence its heat map of attention shows."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from interp.measures.evidence import Evidence
from interp.models.spans import Spans
from interp.stats.similarity import top_count, top_membership

PERCENTS = (5, 10, 20)
# A weight is faint if it exceeds the text's smallest by less than either of these.
FAINT_OF_EVEN_SHARE, FAINT_OF_LARGEST = 0.1, 0.02
CLEAR_LEAD = 1.25  # Times another word's influence.
TIE_BREAKS, MOST_SHUFFLED = 200, 400_000  # A long input averages over its many ties by itself.

STANDS_OUT = 2  # Times the median word's influence.
LEAST_CHANGE = 0.02  # In the task's margin.
LEAST_SHARE = 0.2  # Of the example's margin.


def visible_weights(attention: NDArray) -> NDArray:
    """The weights as a reader sees them: 0 for those that look like the palest."""
    weights = attention.astype(np.float64)
    faint = max(FAINT_OF_EVEN_SHARE * weights.mean(), FAINT_OF_LARGEST * weights.max())
    return np.where(weights - weights.min() < faint, 0, weights)


def at_resolution(weights: NDArray, spans: Spans) -> NDArray:
    """Visible weights, blurred as removing whole spans blurs the influence.

    Otherwise a map that points exactly at one deciding step would miss that step's neighbours.
    """
    return weights if spans.width == 1 else visible_weights(spans.means(spans.sums(weights)))


def has_words_that_matter(evidence: Evidence) -> bool:
    """If not, the most influential word is noise, and says nothing about the attention.

    That is so where a model predicts a class because the words for the others are absent.
    """
    descending = np.sort(evidence.influence)[::-1]
    strongest = max(evidence.largest_change, evidence.group_change)
    return bool(
        descending[0] > STANDS_OUT * descending[len(descending) // 2]
        and evidence.largest_change >= LEAST_CHANGE
        and strongest >= LEAST_SHARE * abs(evidence.margin)
    )


def recall(weights: NDArray, evidence: Evidence, random: np.random.Generator) -> float:
    """The influence in the top-weighted tokens: 0 for a random ranking, 1 for the best one.

    Repeats stand in for each other, so together they count for no more than the effect that they
    share. A map that shows one of five repeats shows that evidence.
    """
    influence, length = evidence.influence, len(weights)
    repeated = influence - evidence.removed
    limit = max(evidence.shared, repeated.max())
    counts = np.array([top_count(length, percent) for percent in PERCENTS])
    tries = min(TIE_BREAKS, MOST_SHUFFLED // length) if repeated.sum() > limit else 1
    shuffles = random.permuted(np.tile(np.arange(length), (tries, 1)), axis=1)

    def held_by(ranking: NDArray) -> float:
        """The mean over the ways to break ties; of the excess over the limit, a sample's mean."""
        total = sum(top_membership(ranking, count) @ influence for count in counts)
        orders = np.take_along_axis(shuffles, np.argsort(-ranking[shuffles], kind="stable"), 1)
        excess = repeated[orders].cumsum(1)[:, counts - 1] - limit
        return float(total - excess.clip(0).mean(0).sum())

    def top_sums(values: NDArray) -> NDArray:
        return np.sort(values)[::-1].cumsum()[counts - 1]

    best = np.minimum(top_sums(influence), top_sums(evidence.removed) + limit).sum()
    by_chance = held_by(np.zeros(length))
    if best <= 1.000001 * by_chance:
        return np.nan
    return float(np.clip((held_by(weights) - by_chance) / (best - by_chance), -1, 1))


def missed_word(weights: NDArray, evidence: Evidence, reach: int = 0) -> int | None:
    """The position of a word that the map should show and does not, if there is one.

    It is unseen: faint, or in the less attended half. And either it has clearly more influence
    than any word that is seen, or it decides the prediction and no word that is seen gives clearly
    more support. The second catches a map on a full stop whose removal only upsets the model.

    Steps within `reach` of each other are removed together. So a step beside a seen one with more
    support is the flank of evidence that the map shows.
    """
    unseen = (weights == 0) | (weights < np.median(weights))
    influence, support = evidence.influence, evidence.support
    leads = influence > CLEAR_LEAD * influence[~unseen].max(initial=0)
    decides = evidence.decides_removed & (CLEAR_LEAD * support >= support[~unseen].max(initial=0))
    seen_nearby = sliding_window_view(np.pad(support * ~unseen, reach), 2 * reach + 1).max(1)
    missed = np.flatnonzero(unseen & (leads | (decides & (support >= seen_nearby))))
    return int(missed[influence[missed].argmax()]) if len(missed) else None
