"""How alike the scores that several methods give one text are, by their size."""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy
from numpy.typing import NDArray

from interp.compiling import compiled

SIMILARITIES = ("kendall", "spearman", "pearson", "top_k", "jsd")
TOP_PERCENT = 10


def top_count(tokens: int, percent: int) -> int:
    """Rounded up."""
    return -(-tokens * percent // 100)


def top_membership(scores: NDArray, count: int) -> NDArray:
    """1 for each of the `count` highest along the last axis. Those tied for the last places share
    them, which gives the mean over all ways to break the tie."""
    threshold = np.partition(scores, -count, axis=-1)[..., [-count]]
    above, tied = scores > threshold, scores == threshold
    free = count - above.sum(-1, keepdims=True)
    return above + tied * free / tied.sum(-1, keepdims=True)


def kendall(scores: NDArray) -> NDArray:
    """Scores [methods, tokens] to τ-b, [methods, methods]; NaN where undefined."""
    return _kendall(scipy.stats.rankdata(np.abs(scores), axis=1))


def spearman(scores: NDArray) -> NDArray:
    """The same for ρ."""
    with np.errstate(invalid="ignore", divide="ignore"):
        return _normalised(_covariance(scipy.stats.rankdata(np.abs(scores), axis=1)))


def _kendall(ranks: NDArray) -> NDArray:
    count, tokens = ranks.shape
    concordance = np.empty((count, count))
    doubled, tree = (2 * ranks).astype(np.int64), np.empty(2 * tokens + 1, np.int64)
    _concordance(doubled, np.argsort(ranks, axis=1), tree, concordance)
    with np.errstate(invalid="ignore", divide="ignore"):
        return _normalised(concordance)


def similarities(scores: NDArray) -> NDArray:
    """Scores [methods, tokens] to [similarities, methods, methods]; NaN where undefined."""
    sizes = np.abs(scores).astype(np.float64)
    ranks, tokens = scipy.stats.rankdata(sizes, axis=1), sizes.shape[1]
    taus = _kendall(ranks)
    varies = np.isfinite(taus.diagonal())
    with np.errstate(invalid="ignore", divide="ignore"):
        shares = sizes / sizes.sum(1, keepdims=True)
        divergences = np.maximum(jensen_shannon(shares[:, None], shares[None]), 0)
        result = np.stack(
            [
                taus,
                _normalised(_covariance(ranks)),
                _normalised(_covariance(sizes)),
                _top_overlap(sizes),
                divergences if tokens > 1 else taus * np.nan,
            ]
        )
    result[:-1, ~np.outer(varies, varies)] = np.nan
    return result


def jensen_shannon(first: Any, second: Any, log: Callable = np.log) -> Any:
    """In nats, between distributions along the last axis. With torch's `log` it takes tensors."""

    def entropy(shares: Any) -> Any:
        return -(shares * log(shares + 1e-300)).sum(-1)

    return entropy((first + second) / 2) - (entropy(first) + entropy(second)) / 2


def _products(rows: NDArray) -> NDArray:
    return np.einsum("at,bt->ab", rows, rows)


def _covariance(rows: NDArray) -> NDArray:
    return _products(rows - rows.mean(1, keepdims=True))


def _normalised(products: NDArray) -> NDArray:
    return np.clip(products / np.sqrt(np.outer(products.diagonal(), products.diagonal())), -1, 1)


def _top_overlap(sizes: NDArray) -> NDArray:
    count = top_count(sizes.shape[1], TOP_PERCENT)
    return _products(top_membership(sizes, count)) / count


@compiled()
def _concordance(ranks: NDArray, order: NDArray, tree: NDArray, out: NDArray) -> None:
    """Concordant minus discordant pairs, for all methods at once; SciPy takes one pair a call.

    Tokens enter a Fenwick tree over the second method's ranks, in the first method's order.
    """
    for first in range(len(ranks)):
        for second in range(first, len(ranks)):
            for slot in range(len(tree)):
                tree[slot] = 0
            balance = entered = 0
            for token in order[first]:
                while ranks[first, order[first, entered]] < ranks[first, token]:
                    slot = ranks[second, order[first, entered]]
                    while slot < len(tree):
                        tree[slot] += 1
                        slot += slot & -slot
                    entered += 1
                balance -= entered  # Then add those below, and those not above.
                for bound in range(ranks[second, token] - 1, ranks[second, token] + 1):
                    slot = bound
                    while slot:
                        balance += tree[slot]
                        slot &= slot - 1
            out[first, second] = out[second, first] = balance
