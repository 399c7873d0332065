"""The words and phrases that push the model towards each class."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from interp.measures.protocol import Block, Measure, Setup, TableRows, Totals
from interp.measures.tables import Tables
from interp.measures.words import kind_of
from interp.stats.intervals import proportion, rounded

LONGEST, LEAST_TEXTS = 3, 3
BOUND, PULLS = 0.5, 0.25  # A phrase's end words mostly occur in it, or give this share of its push.
COVERED = 0.7  # A piece gives way to a phrase that has this share of its texts.
CANDIDATES, KEPT, SHOWN, LINKED = 100, 50, 10, 500
NUMBERS = {
    "strength": float,
    "attribution": float,
    "texts": int,
    "accuracy": float,
    "labelled": int,
    "accuracy_elsewhere": float,
    "labelled_elsewhere": int,
}


class Cues(Measure):
    name, title, costly = "cues", "Cues", False
    about = (
        "What does the model lean on? These words and phrases push it hardest towards each class. "
        "One that should not matter, with an unusual accuracy beside it, may be a shortcut."
    )

    def obstacle(self, setup: Setup) -> str | None:
        return None if _signed(setup) else "Cues need a method with signed scores, such as ig."

    def rows(self, block: Block) -> TableRows:
        return {}

    def summarise(self, tables: Tables, setup: Setup) -> Totals:
        method, texts = _signed(setup)[0], tables.distinct
        stream = _Stream.of(tables, method, setup)
        found = [cue for size in range(LONGEST, 0, -1) for cue in stream.cues(size)]
        rows = []
        space = "" if all(len(word) == 1 for word in stream.words) else " "
        for cue in sorted(_without_pieces(found), key=lambda cue: -cue.strength):
            holds = texts.index.isin(cue.examples)
            here, elsewhere = (proportion(texts["correct"][part]) for part in (holds, ~holds))
            rows.append(
                {
                    "phrase": space.join(stream.words[word] for word in cue.words),
                    "class": setup.model.classes[cue.towards],
                    "strength": rounded(cue.strength),
                    "attribution": rounded(cue.total),
                    "texts": len(cue.examples),
                    "accuracy": here["mean"],
                    "labelled": here["n"],
                    "accuracy_elsewhere": elsewhere["mean"],
                    "labelled_elsewhere": elsewhere["n"],
                    "examples": cue.examples[:LINKED].tolist(),
                }
            )
        table = pd.DataFrame(rows, columns=["phrase", "class", *NUMBERS, "examples"], dtype=object)
        shown = table.groupby("class").head(SHOWN).to_dict("records")
        kept = table.groupby("class").head(KEPT).reset_index(drop=True).astype(NUMBERS)
        return Totals({self.name: {"method": method, "strongest": shown}}, {self.name: kept})


def _signed(setup: Setup) -> list[str]:
    return [each.name for each in setup.methods if each.signed and each.name != "random"]


@dataclass(frozen=True)
class _Cue:
    words: tuple[int, ...]
    towards: int
    total: float
    strength: float
    examples: NDArray


@dataclass(frozen=True)
class _Stream:
    """All texts' tokens, end to end. A score pushes towards one class, and perhaps from another."""

    words: list[str]
    word: NDArray
    example: NDArray
    score: NDArray
    towards: pd.Series  # By example.
    away: pd.Series | None

    @classmethod
    def of(cls, tables: Tables, method: str, setup: Setup) -> _Stream:
        texts, numbers, parts = tables.distinct, {"": 0}, []
        for block in tables.blocks("tokens", ["example", "token", "unknown", method]):
            tokens = block[block["example"].isin(texts.index)].dropna()
            # To the model all unknown words are one, so none of them is a cue.
            codes, own = pd.factorize(tokens["token"].mask(tokens["unknown"], ""))
            word = np.array([numbers.setdefault(each, len(numbers)) for each in own], int)[codes]
            parts.append((word, tokens["example"].to_numpy(), tokens[method].to_numpy(np.float32)))
        towards, away = texts["explained"].astype(int), texts.get("against")
        if len(setup.model.classes) == 2 and setup.model.task.has_rivals:
            away = 1 - towards
        word, example, score = map(np.concatenate, zip(*parts, strict=True))
        return cls([each or "?" for each in numbers], word, example, score, towards, away)

    def _occurrences(self, size: int) -> pd.DataFrame:
        """Of the phrases of `size` words that are common enough, each under a number."""
        starts = np.arange(max(0, len(self.word) - size + 1))
        starts = starts[self.example[starts] == self.example[starts + size - 1]]
        phrase = np.zeros(len(starts), int)
        for offset in range(size):
            word = self.word[starts + offset]
            phrase = pd.factorize(phrase * len(self.words) + word)[0]
            kept = (np.bincount(phrase)[phrase] >= LEAST_TEXTS) & (word > 0)
            starts, phrase = starts[kept], phrase[kept]
        scores = self.score[starts[:, None] + np.arange(size)].astype(float)
        pushes = {"total": scores.sum(1), "first": scores[:, 0], "last": scores[:, -1]}
        return pd.DataFrame(
            {"phrase": phrase, "example": self.example[starts], "start": starts, **pushes}
        )

    def cues(self, size: int) -> list[_Cue]:
        found = self._occurrences(size)
        facts = found.groupby("phrase").agg(
            start=("start", "first"), count=("start", "size"), texts=("example", "nunique")
        )
        sums = [
            sign
            * found[["total", "first", "last"]]
            .groupby([found["phrase"], found["example"].map(side).astype(int).rename("towards")])
            .sum()
            for sign, side in ((1, self.towards), (-1, self.away))
            if side is not None
        ]
        table = pd.concat(sums).groupby(level=[0, 1]).sum().reset_index().join(facts, on="phrase")
        table = table[(table["total"] > 0) & (table["texts"] >= LEAST_TEXTS)]
        if size > 1:
            table = table[self._belongs(table, "first", 0) & self._belongs(table, "last", size - 1)]
        # As if some more texts held the phrase to no effect, so that a rare one does not lead.
        doubt = 10 + len(self.towards) / 200
        table = table.assign(strength=table["total"] / (table["texts"] + doubt))
        best = table.sort_values("strength", ascending=False).groupby("towards").head(CANDIDATES)
        holders = found[found["phrase"].isin(best["phrase"])].groupby("phrase")["example"].unique()
        return [
            _Cue(
                tuple(self.word[row.start : row.start + size]),
                row.towards,
                row.total,
                row.strength,
                np.sort(holders[row.phrase]),
            )
            for row in best.itertuples()
        ]

    def _belongs(self, table: pd.DataFrame, end: str, offset: int) -> Any:
        word = self.word[table["start"].to_numpy(int) + offset]
        is_bound = table["count"] >= BOUND * np.bincount(self.word)[word]
        is_mark = np.array([kind_of(each, False) == "punctuation" for each in self.words])
        return (is_bound | (table[end] >= PULLS * table["total"])) & ~is_mark[word]


def _without_pieces(cues: list[_Cue]) -> list[_Cue]:
    most: dict[tuple[int, tuple[int, ...]], int] = {}
    for cue in cues:
        for size in range(1, len(cue.words)):
            for start in range(len(cue.words) - size + 1):
                key = cue.towards, cue.words[start : start + size]
                most[key] = max(most.get(key, 0), len(cue.examples))
    return [
        cue for cue in cues if most.get((cue.towards, cue.words), 0) < COVERED * len(cue.examples)
    ]
