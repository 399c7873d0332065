"""Cuts a text into the pieces that a figure can draw one by one, and orders them on a line.

Matplotlib shapes and orders the characters within a piece. Their order among each other follows
Unicode's bidirectional algorithm, which python-bidi supplies.
"""

import unicodedata
from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

from bidi import algorithm

from interp.report.passages import Word

_FROM_RIGHT = "\u200f"
_RIGHT_TO_LEFT = ("R", "AL")


class Piece(NamedTuple):
    """Characters of one direction; at an odd `level` it is right to left.

    `owners` has each character's word. A piece without owners is a space.
    """

    text: str
    level: int
    owners: tuple[Word, ...] = ()

    @property
    def drawn(self) -> str:
        """Marks and brackets have no direction of their own, so they are given one."""
        has_letter = any(unicodedata.bidirectional(each) in _RIGHT_TO_LEFT for each in self.text)
        return _FROM_RIGHT * (self.level % 2 and not has_letter) + self.text


def reads_from_right(words: Sequence[Word]) -> bool:
    """By the first letter, as a browser decides."""
    return bool(algorithm.get_base_level("".join(word.text for word in words)))


def pieces_of(words: Sequence[Word]) -> list[Piece]:
    """In the order of reading. Any gap is one space."""
    characters: list[tuple[str, Word | None, int]] = []
    cluster, previous = 0, " "
    for word in words:
        if word.gap and characters:
            cluster, previous = cluster + 1, " "
            characters.append((" ", None, cluster))
        cluster += previous == " " or not _joins(previous, word.text[:1] or " ")
        characters += [(each, word, cluster) for each in word.text]
        previous = word.text[-1:] or " "
    levels = _levels("".join(each for each, *_ in characters), reads_from_right(words))
    pieces = []
    for (level, _), run in groupby(zip(levels, characters, strict=True), _level_and_cluster):
        text, owners, _ = zip(*(character for _, character in run), strict=True)
        pieces.append(Piece("".join(text), level, tuple(filter(None, owners))))
    return pieces


def _level_and_cluster(pair: tuple[int, tuple[str, Word | None, int]]) -> tuple[int, int]:
    level, (_, _, cluster) = pair
    return level, cluster


def _joins(before: str, after: str) -> bool:
    """Whether two tokens must be shaped together, as a letter and its vowel mark."""
    kinds = [unicodedata.category(each) for each in (before, after)]
    if kinds[1].startswith("M") or "Cf" in kinds:
        return True
    is_cursive = unicodedata.bidirectional(before) == unicodedata.bidirectional(after) == "AL"
    return kinds[1].startswith("L") and (kinds[0].startswith("M") or is_cursive)


def _levels(text: str, from_right: bool) -> list[int]:
    storage = algorithm.get_empty_storage() | {"base_level": int(from_right)}
    algorithm.get_embedding_levels("".join(map(_stand_in, text)), storage)
    algorithm.explicit_embed_and_overrides(storage, False)
    algorithm.resolve_weak_types(storage, False)
    algorithm.resolve_neutral_types(storage, False)
    algorithm.resolve_implicit_levels(storage, False)
    return [each["level"] for each in storage["chars"]]


def _stand_in(character: str) -> str:
    """The library drops joiners, and stops at unassigned characters. An accent is as passive."""
    return "\u0301" if unicodedata.bidirectional(character) in ("BN", "") else character


def from_left(line: Sequence[Piece]) -> list[Piece]:
    """One line's pieces, as they stand on it."""
    entries: list[dict] = [
        {"ch": "x", "orig": "L", "level": each.level, "piece": each} for each in line
    ]
    algorithm.reorder_resolved_levels({"chars": entries, "base_level": 0}, False)
    return [entry["piece"] for entry in entries]
