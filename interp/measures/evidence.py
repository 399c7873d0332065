"""Which words of a text matter, found by deleting them.

Deleting one word misses evidence that is repeated, since the other repeats make up for it. So
integrated gradients propose a group of words, the group is deleted, and each of its words is put
back alone.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from interp.engine.target import Target
from interp.methods.protocol import Cases
from interp.stats.similarity import top_count

GROUP_PERCENT = 20  # A group is at most this much of its text,
SHORT_GROUP = 5  # or this many words, if that is more.
SIZES_AT_ONCE = 4
TOKENS_AT_ONCE = 2**22
DECIDING_CHANGE = 0.25  # In the probability. A smaller one flips only what was a toss-up.

Deletion = tuple[int, NDArray]
"""A text's index, and the positions to delete from it."""


@dataclass(frozen=True)
class Evidence:
    """What the words of one text do. Each array has a value for each token."""

    deleted: NDArray  # The size of the change in the target when the token is deleted.
    put_back: NDArray  # The same when it alone of the group is put back. 0 outside the group.
    opposes: NDArray[np.bool_]  # Whether deleting it strengthens the prediction.
    shared: float  # How much of the group's effect its single deletions miss.
    decides_deleted: NDArray[np.bool_]  # Whether deleting it clearly changes the prediction.
    decides_put_back: NDArray[np.bool_]
    # Whatever the target, these three are in the log-odds.
    log_odds: float
    largest_change: float  # By one word.
    group_change: float

    @property
    def influence(self) -> NDArray:
        return np.maximum(self.deleted, self.put_back)

    @property
    def support(self) -> NDArray:
        """The influence that is in favour of the prediction."""
        return np.where(self.opposes, self.put_back, self.influence)


def gather_evidence(cases: Cases) -> list[Evidence]:
    groups, remainders = _find_groups(cases)
    put_back = _logits_without(
        cases,
        (
            (index, np.delete(group, place))
            for index, group in enumerate(groups)
            for place in range(len(group))
        ),
    )
    by_text = np.split(put_back, np.cumsum([len(group) for group in groups])[:-1])
    return [
        _evidence(cases, index, group, remainders[index], by_text[index])
        for index, group in enumerate(groups)
    ]


def _find_groups(cases: Cases) -> tuple[list[NDArray], NDArray]:
    """Delete the best supporters until the log-odds have halved. Also gives the logits then."""
    log_odds = Target(cases.backend.model, "log-odds")
    wholes = log_odds.values(cases.logits, cases.targets)
    groups = [
        _supporters(np.sign(whole) * integral.scores)
        for whole, integral in zip(wholes, cases.integrals, strict=True)
    ]
    remainders, tried = cases.logits.copy(), 0
    while deletions := [
        (index, group[:size])
        for index, group in enumerate(groups)
        for size in range(tried + 1, min(tried + SIZES_AT_ONCE, len(group)) + 1)
    ]:
        for (index, words), logits in zip(
            deletions, _logits_without(cases, deletions), strict=True
        ):
            if len(words) <= len(groups[index]):  # Otherwise fewer words were enough.
                remainders[index] = logits
                if log_odds.values(logits[None], cases.targets[index])[0] / wholes[index] <= 0.5:
                    groups[index] = words
        tried += SIZES_AT_ONCE
    return groups, remainders


def _supporters(support: NDArray) -> NDArray:
    """The positions that may join the group, the best first. One word always stays."""
    most = min(max(top_count(len(support), GROUP_PERCENT), SHORT_GROUP), len(support) - 1)
    best = np.argsort(-support, kind="stable")[:most]
    return best[support[best] > 0]


def _logits_without(cases: Cases, deletions: Iterable[Deletion]) -> NDArray:
    """In pieces, since all the copies of a long text would not fit in memory."""
    found, texts, tokens = [cases.logits[:0]], [], 0
    for index, positions in deletions:
        text = cases.examples[index]
        texts.append(text.only(np.delete(np.arange(len(text)), positions)))
        tokens += len(text)
        if tokens > TOKENS_AT_ONCE:
            found.append(cases.backend.logits(texts))
            texts, tokens = [], 0
    return np.concatenate([*found, cases.backend.logits(texts)] if texts else found)


def _evidence(
    cases: Cases, index: int, group: NDArray, remainder: NDArray, put_back: NDArray
) -> Evidence:
    """`remainder` is the logits without the group, and `put_back` has a row for each member."""
    whole, without_each = cases.logits[index], cases.without_each[index]
    with_each = np.tile(remainder, (len(without_each), 1))
    with_each[group] = put_back
    in_log_odds = Target(cases.backend.model, "log-odds")
    log_odds = float(in_log_odds.values(whole[None], cases.targets[index])[0])

    def changes(target: Target) -> Sequence[NDArray]:
        """By the group, by each token deleted, and by each put back. Support is positive."""
        of_whole, of_remainder, of_without, of_with = (
            np.sign(log_odds) * target.values(np.atleast_2d(logits), cases.targets[index])
            for logits in (whole, remainder, without_each, with_each)
        )
        return (of_whole - of_remainder)[0], of_whole - of_without, of_with - of_remainder

    by_group, by_deleting, by_putting_back = changes(cases.backend.target)
    group_change, deleting_changes, putting_back_changes = changes(in_log_odds)
    return Evidence(
        deleted=np.abs(by_deleting),
        put_back=by_putting_back.clip(0),
        opposes=by_deleting < 0,
        shared=float(by_group - np.abs(by_deleting[group]).sum()),
        decides_deleted=_decides(cases, index, whole, without_each),
        decides_put_back=_decides(cases, index, remainder, with_each),
        log_odds=log_odds,
        largest_change=float(max(np.abs(deleting_changes).max(), putting_back_changes.max())),
        group_change=float(group_change),
    )


def _decides(cases: Cases, index: int, before: NDArray, after: NDArray) -> NDArray[np.bool_]:
    """Whether each row of logits `after` has clearly another prediction than `before`."""
    logits = np.vstack([before, after])
    probabilities = cases.backend.outcomes(logits, np.full(len(logits), cases.classes[index]))
    predicted = probabilities[0].argmax()
    fall = probabilities[0, predicted] - probabilities[1:, predicted]
    return (probabilities[1:].argmax(1) != predicted) & (fall >= DECIDING_CHANGE)
