"""Does attention find the words that matter? This measure decides the verdict's level."""

from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from interp.measures import heat_map
from interp.measures.evidence import Evidence, gather_evidence
from interp.measures.levels import level_of
from interp.measures.protocol import Block, Measure, Setup, TableRows, Totals
from interp.measures.tables import Tables
from interp.methods.protocol import Cases
from interp.methods.scoring import reclassify
from interp.records import InfluenceTotals, MissedWord, TextVerdict
from interp.stats.intervals import CONFIDENCE, estimates, proportion, rounded

LEAST_OF_SAMPLE = 0.02  # Of the change that the top word makes in the sample's stronger texts.
UNIFORM = 0.01  # The share of the attention that would have to move to make it even.
POSITIONAL = 0.1  # How much of that share moves when every word changes its place.
POSITIONAL_IN_TIME = 0.25  # What is left beside a fixed peak is spread over a span, and pale.
LISTED_WORDS, LISTED_TEXTS = 50, 200


class Influence(Measure):
    name, title, costly = "influence", "{Units} that matter", True
    about = (
        "The verdict rests on this. A {unit}'s influence is how far the model's output moves when "
        "it is {removed}. Where several {units} say the same, {removing} one changes little. So "
        "such {units} are also taken out together, and put back one at a time."
    )

    def rows(self, block: Block) -> TableRows:
        rows = influence_rows(block.cases)
        verdicts = pd.DataFrame(text_verdicts(rows)).astype(
            {"recall": float, "missed_word": "string"}
        )
        if block.clusters is not None:
            rows["cluster"] = block.clusters
        return {
            self.name: rows.assign(example=block.examples)[["example", *rows]],
            "examples": verdicts.add_prefix("map_"),
        }

    def summarise(self, tables: Tables, setup: Setup) -> Totals:
        table = tables[self.name]
        totals = influence_totals(table, setup.options.seed)
        return Totals({self.name: totals}, {self.name: table.assign(counted=is_counted(table))})


def influence_rows(cases: Cases) -> pd.DataFrame:
    """A row a text; docs/formats.md describes the columns."""
    rows = [_row(cases, index, each) for index, each in enumerate(gather_evidence(cases))]
    return pd.DataFrame(rows).assign(follows_words=_follows_words(cases))


def _row(cases: Cases, index: int, evidence: Evidence) -> dict[str, Any]:
    weights, shown, block_of = _as_shown(cases, index, evidence)
    recall = heat_map.recall(weights, shown, cases.random(index, "recall"))
    reach = int(block_of[cases.spans[index].width - 1])  # A span's length, in slots.
    missed = heat_map.missed_word(weights, shown, reach)
    among = (
        evidence.influence if missed is None else (block_of == missed) * (1 + evidence.influence)
    )
    position = int(cases.places(index, among).argmin())
    stands_out = heat_map.has_words_that_matter(evidence) and not np.isnan(recall)
    row = {
        "word": _name_at(cases, index, position),
        "position": position,
        "change": evidence.largest_change,
        "flips": evidence.decides_removed[position] or evidence.decides_put_back[position],
        "stands_out": stands_out,
        "recall": recall,
        "blind_spot": float(missed is not None),
        "level": level_of(recall, missed is not None) if stands_out else "inconclusive",
        "unevenness": _unevenness(cases, index),
    }
    if cases.backend.model.domain.runs_in_time:
        latest_first = np.arange(len(weights), dtype=float)
        row["latest"] = heat_map.recall(latest_first, shown, cases.random(index, "recall"))
    return row


def _as_shown(cases: Cases, index: int, evidence: Evidence) -> tuple[NDArray, Evidence, NDArray]:
    """The visible weights and the evidence by the attention's own slots, and each unit's slot."""
    attention, spans = cases.attention[index], cases.spans[index]
    blocks = cases.examples[index].alignment.blocks()
    if blocks is None:
        weights = heat_map.at_resolution(heat_map.visible_weights(attention), spans)
        return weights, evidence, np.arange(len(attention))
    attention = np.bincount(blocks, attention)
    by_unit = heat_map.at_resolution(heat_map.visible_weights(attention)[blocks], spans)
    weights = np.bincount(blocks, by_unit) / np.bincount(blocks)
    return weights, evidence.in_blocks(blocks), blocks


def _name_at(cases: Cases, index: int, position: int) -> str:
    """A step's number says little, so evidence in signals goes by the channel that holds it."""
    if not (channels := cases.backend.model.domain.channel_names):
        return cases.tokens[index][position]
    reach = cases.spans[index].width // 2
    nearby = cases.integrals[index].scores[max(position - reach, 0) : position + reach + 1]
    return channels[int(np.abs(nearby).sum(0).argmax())]


def text_verdicts(rows: pd.DataFrame) -> list[TextVerdict]:
    return [
        TextVerdict(
            level=row["level"],
            recall=rounded(row["recall"]) if row["stands_out"] else None,
            missed_word=row["word"] if row["stands_out"] and row["blind_spot"] else None,
        )
        for row in rows.to_dict("records")
    ]


def is_counted(table: pd.DataFrame) -> pd.Series:
    """The texts that the verdict uses. Beside the others, a top word can be noise after all."""
    least = LEAST_OF_SAMPLE * table["change"].quantile(0.9)
    return table["stands_out"] & (table["change"] >= least)


def influence_totals(
    table: pd.DataFrame, seed: int, confidence: float = CONFIDENCE
) -> InfluenceTotals:
    counted = table[["recall", "blind_spot"]].where(is_counted(table))
    blind = table[counted["blind_spot"] == 1]
    deciders = blind["word"][blind["flips"]]
    decided = deciders.index[deciders == deciders.mode()[0]] if len(deciders) else []
    by_worst_word = counted["blind_spot"].dropna().index.to_series().isin(decided)
    clusters = table.get("cluster")
    totals = InfluenceTotals(
        recall=estimates(counted, seed, confidence, clusters)["recall"],
        blind_spots=proportion(counted["blind_spot"], confidence, clusters),
        decided_unseen=proportion(by_worst_word, confidence, clusters),
        missed=_missed_words(blind),
        pattern=_pattern(table),
        text_levels=table["level"].value_counts().to_dict(),
    )
    if "latest" in table:
        latest = table["latest"].where(is_counted(table))
        both = pd.DataFrame({"latest": latest, "over": counted["recall"] - latest})
        found = estimates(both, seed, confidence, clusters)
        totals["latest"], totals["over_latest"] = found["latest"], found["over"]
    return totals


def _moved(first: NDArray, second: NDArray) -> float:
    """The share of one attention that must move to give the other."""
    shares = [(each + 1e-300) / (each + 1e-300).sum() for each in np.array([first, second], float)]
    return float(np.abs(shares[0] - shares[1]).sum() / 2)


def _unevenness(cases: Cases, index: int) -> float:
    """By the attention's own slots, since even weights give a word of two pieces twice as much."""
    weights = cases.examples[index].alignment.to_slots(cases.weights[index])
    return _moved(weights, np.ones(len(weights)))


def _follows_words(cases: Cases) -> list[float]:
    """How far the attention on each position moves when the values are rotated."""
    rotated = [
        each.with_values(np.roll(each.values, max(1, len(each) // 3), axis=0))
        for each in cases.examples
    ]
    return list(
        map(_moved, cases.weights, reclassify(cases, examples=rotated).weights, strict=True)
    )


def _pattern(table: pd.DataFrame) -> Literal["uniform", "position"] | None:
    """A text of one token has its attention even, whatever the model."""
    longer = table[table["recall"].notna()]
    if longer["unevenness"].mean() < UNIFORM:
        return "uniform"
    most = POSITIONAL_IN_TIME if "latest" in table else POSITIONAL
    if longer["follows_words"].mean() < most * longer["unevenness"].mean():
        return "position"
    return None


def _missed_words(blind: pd.DataFrame) -> list[MissedWord]:
    """The commonest first, and of those that are as common, the most influential."""
    by_word = blind.sort_values("change", ascending=False).groupby("word", sort=False)
    missed = [
        MissedWord(
            word=str(word),
            texts=len(rows),
            flips=int(rows["flips"].sum()),
            examples=sorted(rows["example"][:LISTED_TEXTS].tolist()),
        )
        for word, rows in by_word
    ]
    return sorted(missed, key=lambda each: -each["texts"])[:LISTED_WORDS]
