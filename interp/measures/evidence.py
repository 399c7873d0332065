"""Which units of an example matter, found by removing them.

Removing one unit misses evidence that is repeated, since the other repeats make up for it. So
integrated gradients propose a group of units, the group is removed, and each of its members is put
back alone. Where the domain removes spans of units, the members are spans that do not overlap.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from interp.data.example import Example
from interp.engine.target import Targets
from interp.methods.protocol import Cases
from interp.models.spans import Spans
from interp.stats.similarity import top_count

GROUP_PERCENT = 20  # A group is at most this much of its example,
SHORT_GROUP = 5  # or this many members, if that is more.
SIZES_AT_ONCE = 4
DECIDING_CHANGE = 0.25  # In the confidence. A smaller one changes only what was a toss-up.


@dataclass(frozen=True)
class Evidence:
    """What the units of one example do. Each array has a value for each unit."""

    removed: NDArray  # The size of the change in the target when the unit is removed.
    put_back: NDArray  # The same when it alone of the group is put back. 0 outside the group.
    opposes: NDArray[np.bool_]  # Whether removing it strengthens the answer.
    shared: float  # How much of the group's effect its single removals miss.
    decides_removed: NDArray[np.bool_]  # Whether removing it clearly changes the answer.
    decides_put_back: NDArray[np.bool_]
    # Whatever the target, these three are in the task's margin, such as the log-odds.
    margin: float
    largest_change: float  # By one unit.
    group_change: float

    @property
    def influence(self) -> NDArray:
        return np.maximum(self.removed, self.put_back)

    @property
    def support(self) -> NDArray:
        """The influence that is in favour of the prediction."""
        return np.where(self.opposes, self.put_back, self.influence)

    def in_blocks(self, blocks: NDArray[np.int64]) -> Evidence:
        """Summed over stretches of units. `blocks` has each unit's."""
        signed = np.where(self.opposes, -self.removed, self.removed)
        return replace(
            self,
            removed=np.bincount(blocks, self.removed),
            put_back=np.bincount(blocks, self.put_back),
            opposes=np.bincount(blocks, signed) < 0,
            decides_removed=np.bincount(blocks, self.decides_removed) > 0,
            decides_put_back=np.bincount(blocks, self.decides_put_back) > 0,
        )


def gather_evidence(cases: Cases) -> list[Evidence]:
    # Evidence is for the answer, which is against the explained output if that lost.
    signs = np.where(cases.is_predicted | (cases.targets.margins.values(cases.logits) > 0), 1, -1)
    groups, remainders = _find_groups(cases, signs)
    put_back = cases.backend.logits_in_pieces(
        _without(cases, index, np.delete(group, member))
        for index, group in enumerate(groups)
        for member in range(len(group))
    )
    by_example = np.split(put_back, np.cumsum([len(group) for group in groups])[:-1])
    return [
        _evidence(cases, index, signs[index], group, remainders[index], by_example[index])
        for index, group in enumerate(groups)
    ]


def _without(cases: Cases, index: int, members: NDArray) -> Example:
    return cases.without(index, cases.spans[index].covered_by(members))


def _find_groups(cases: Cases, signs: NDArray) -> tuple[list[NDArray], NDArray]:
    """Remove the best supporters until the margin has halved. Also gives the logits then."""
    margins = cases.targets.margins
    halves = signs * margins.values(cases.logits) / 2
    attributions = cases.by_unit(integral.scores for integral in cases.integrals)
    groups = [
        _supporters(sign * each, spans)
        for sign, each, spans in zip(signs, attributions, cases.spans, strict=True)
    ]
    remainders, tried = cases.logits.copy(), 0
    while trials := [
        (index, group[:size])
        for index, group in enumerate(groups)
        for size in range(tried + 1, min(tried + SIZES_AT_ONCE, len(group)) + 1)
    ]:
        results = cases.backend.logits_in_pieces(_without(cases, *trial) for trial in trials)
        for (index, members), logits in zip(trials, results, strict=True):
            if len(members) <= len(groups[index]):  # Otherwise fewer were enough.
                remainders[index] = logits
                if signs[index] * margins[index].values(logits)[0] <= halves[index]:
                    groups[index] = members
        tried += SIZES_AT_ONCE
    return groups, remainders


def _supporters(support: NDArray, spans: Spans) -> NDArray:
    """The spans that may join the group, the best first. One span's worth of units always stays."""
    most = max(top_count(len(support), GROUP_PERCENT) // spans.width, SHORT_GROUP)
    sums = spans.sums(support)
    best = np.argsort(-sums, kind="stable")
    return spans.apart(best[sums[best] > 0], min(most, len(support) // spans.width - 1))


def _evidence(
    cases: Cases, index: int, sign: int, group: NDArray, remainder: NDArray, put_back: NDArray
) -> Evidence:
    """`remainder` is the logits without the group, and `put_back` has a row for each member."""
    whole, without_each, target = (
        cases.logits[index],
        cases.without_each[index],
        cases.targets[index],
    )
    with_each = np.tile(remainder, (len(without_each), 1))
    with_each[group] = put_back

    def changes(measured: Targets) -> tuple[float, NDArray, NDArray]:
        """By the group, by each unit removed, and by each put back. Support is positive."""
        of_whole, of_remainder, of_without, of_with = (
            sign * measured.values(logits) for logits in (whole, remainder, without_each, with_each)
        )
        return (of_whole - of_remainder)[0], of_whole - of_without, of_with - of_remainder

    def decides(with_it: NDArray, without_it: NDArray) -> NDArray[np.bool_]:
        there, gone = (
            cases.reactions(np.atleast_2d(each), index) for each in (with_it, without_it)
        )
        return (
            gone.changed & ~there.changed & (there.confidence - gone.confidence >= DECIDING_CHANGE)
        )

    by_group, by_removing, by_putting_back = changes(target)
    group_change, removing_changes, putting_back_changes = changes(target.margins)
    spans = cases.spans[index]
    return Evidence(
        removed=spans.means(np.abs(by_removing)),
        put_back=spans.spread(by_putting_back.clip(0), group),
        opposes=spans.means(by_removing) < 0,
        shared=spans.width * float(by_group - np.abs(by_removing[group]).sum()),
        decides_removed=spans.means(decides(whole, without_each)) >= 0.5,
        decides_put_back=spans.spread(decides(with_each, remainder), group),
        margin=float(target.margins.values(whole)[0]),
        largest_change=float(max(np.abs(removing_changes).max(), putting_back_changes.max())),
        group_change=float(group_change),
    )
