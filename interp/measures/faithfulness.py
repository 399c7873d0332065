"""What happens to the prediction when the tokens that a method ranks first are deleted.

After ERASER (DeYoung et al. 2020). Counts are rounded up, and tokens are deleted, not masked.
"""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import softmax

from interp.data.vocabulary import Ids
from interp.measures.agreement import top_count

AOPC_PERCENTS = (1, 5, 10, 20, 50)
CURVE_PERCENTS = (1, 5, 10, 20, 30, 50, 70, 90)
ONE_BY_ONE = 50  # Further deletions go in steps of 1% of the text, which keeps the time linear.

Logits = Callable[[Sequence[Ids]], NDArray]


def places(scores: NDArray) -> NDArray:
    """0 for the highest score. Of tied tokens, the earlier comes first."""
    return np.argsort(np.argsort(-scores, kind="stable"))


def faithfulness(
    logits_of: Logits, texts: Sequence[Ids], scores: Sequence[NDArray], logits: NDArray
) -> pd.DataFrame:
    """A row for each text, given its scores and its own logits. p is the predicted class's."""
    ranks, predicted = [places(each) for each in scores], logits.argmax(1)
    variants = []
    for text, rank in zip(texts, ranks, strict=True):
        variants += [text[rank >= top_count(len(text), percent)] for percent in CURVE_PERCENTS]
        variants += [text[rank < top_count(len(text), percent)] for percent in AOPC_PERCENTS]
    altered = logits_of(variants).reshape(len(texts), -1, logits.shape[1])
    everything = softmax(np.hstack([logits[:, None], altered]).astype(np.float64), axis=2)
    without = [f"without_{percent}" for percent in (0, *CURVE_PERCENTS)]
    only = [f"only_{percent}" for percent in AOPC_PERCENTS]
    p = pd.DataFrame(everything[np.arange(len(texts)), :, predicted], columns=without + only)
    deleted = p[[f"without_{percent}" for percent in AOPC_PERCENTS]]
    return p.assign(
        comprehensiveness=p["without_0"] - deleted.mean(axis=1, skipna=False),
        sufficiency=p["without_0"] - p[only].mean(axis=1, skipna=False),
        tokens_to_flip=tokens_to_flip(logits_of, texts, ranks, predicted),
    )


def tokens_to_flip(
    logits_of: Logits, texts: Sequence[Ids], ranks: Sequence[NDArray], predicted: NDArray
) -> NDArray:
    """The share deleted, in rank order, when the prediction first changes; NaN if it never does."""
    shares = np.full(len(texts), np.nan)
    pending = {}
    for index, text in enumerate(texts):
        by_percent = [top_count(len(text), percent) for percent in range(1, 101)]
        pending[index] = np.union1d(np.arange(min(len(text), ONE_BY_ONE)) + 1, by_percent)
    ahead = 3  # Good rankings flip within a few tokens, and poor ones not for a long time.
    while pending:
        trials = [(index, count) for index, counts in pending.items() for count in counts[:ahead]]
        outcomes = logits_of([texts[index][ranks[index] >= count] for index, count in trials])
        for (index, count), outcome in zip(trials, outcomes.argmax(1), strict=True):
            if outcome != predicted[index] and index in pending:
                shares[index] = count / len(texts[index])
                del pending[index]
        pending = {
            index: counts[ahead:] for index, counts in pending.items() if len(counts) > ahead
        }
        ahead = min(2 * ahead, 12)
    return shares
