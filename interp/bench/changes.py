"""What changed between two files of timings, and what could not be compared."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import pandas as pd

from interp.bench.answers import case_name, subject_name
from interp.bench.timings import CASE, OURS, SPEED

SLOWER = 1.15
_SUBJECT = ["case", "hidden"]


class Changes(NamedTuple):
    pairs: pd.DataFrame  # The later file's cases, with the earlier one's columns as *_before.
    only_before: int
    only_after: int
    differences: list[str]  # In the conditions, as sentences.

    @property
    def ours(self) -> pd.DataFrame:
        return self.pairs[self.pairs["contender"] == OURS]

    @property
    def slower(self) -> list[dict[str, Any]]:
        """Cases whose best round is now well behind most of their earlier ones. The worst first."""
        pairs = self.pairs
        # Per token, since a job may have been timed on other texts.
        scale = pairs["change"] * pairs["seconds"] / pairs["seconds_before"]
        behind = pairs[pairs["min"] > SLOWER * scale * pairs["q3_before"]].sort_values("change")
        rows = behind.to_dict("records")
        return [row | {"name": case_name(row), "times": 1 / row["change"]} for row in rows]


def changes_between(before: pd.DataFrame, after: pd.DataFrame) -> Changes:
    before, differences = before.copy(), []
    for suite, earlier, later in list(_like_parts(before, after)):
        is_it = (before["suite"] == suite) & (before[_SUBJECT] == earlier).all(axis=1)
        before.loc[is_it, _SUBJECT] = later
        differences.append(
            f"“{subject_name(suite, *later)}” is compared with “{subject_name(suite, *earlier)}”."
        )
    pairs = after.merge(before, on=[*CASE, "contender"], suffixes=("", "_before"))
    pairs["change"] = pairs[SPEED] / pairs[f"{SPEED}_before"]
    for column, what in (("threads", "number of threads"), ("device_name", "device")):
        values = pairs[[f"{column}_before", column]].dropna().drop_duplicates().to_numpy()
        differences += [
            f"The files differ in the {what}: {earlier} before, and {later} now."
            for earlier, later in values
            if earlier != later
        ]
    return Changes(pairs, len(before) - len(pairs), len(after) - len(pairs), differences)


def _like_parts(before: pd.DataFrame, after: pd.DataFrame) -> Iterator[tuple[str, list, list]]:
    """A subject that only the later file has took the place of one that only the earlier has.

    That is taken to be so where there is one of each in a suite, or one of each of a size.
    """
    for suite in after["suite"].unique():
        earlier, later = (
            set(table[table["suite"] == suite][_SUBJECT].itertuples(index=False, name=None))
            for table in (before, after)
        )
        gone, new = sorted(earlier - later), sorted(later - earlier)
        groups = [(gone, new)]
        if len(gone) > 1 or len(new) > 1:
            groups = [
                (
                    [each for each in gone if each[1] == size],
                    [each for each in new if each[1] == size],
                )
                for size in sorted({size for _, size in new})
            ]
        for old_ones, new_ones in groups:
            if len(old_ones) == len(new_ones) == 1:
                yield suite, list(old_ones[0]), list(new_ones[0])
