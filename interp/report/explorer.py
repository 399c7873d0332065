"""Packs texts and scores for the page's explorer, within a size that stays easy to pass on."""

import base64
import gzip
import json
from collections.abc import Callable, Mapping, Sequence
from itertools import chain, zip_longest
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from interp.measures.tables import Tables
from interp.records import Nouns, TextVerdict
from interp.report import palette
from interp.report.explorer_content import (
    LEVELS,
    Content,
    Shown,
    Texts,
    Windows,
    WindowSource,
    as_levels,
)
from interp.report.passages import TOP_WORDS
from interp.report.sections.trust import reading_of
from interp.report.text import one_line
from interp.report.view import outcome_of, predictions_of
from interp.runs import wording
from interp.runs.summary import ModelFacts, Summary
from interp.stats.similarity import kendall

BUDGET = 12_000_000  # Bytes of the page.
_BYTES_A_NUMBER, _BYTES_A_CHARACTER, _BYTES_A_RESULT = 8 / 3, 0.75, 120
_UNDEFINED = -32_768

Row = Mapping[str, Any]


class Source(NamedTuple):
    """One run. `texts` has its examples' columns, indexed by the numbers that the page shows."""

    name: str
    summary: Summary
    tables: Tables
    texts: pd.DataFrame
    unknown: str = "unknown"  # The column of the tokens that its model does not know.


class Track(NamedTuple):
    """One column of token scores, from one of the sources."""

    column: str
    name: str
    signed: bool
    sampled_only: bool = False
    source: int = 0


def content_of(sources: Sequence[Source], tracks: Sequence[Track]) -> Content:
    if not (channels := sources[0].summary["model"]["channels"]):
        return Texts()
    by_source = {
        each.source: at for at, each in enumerate(tracks) if each.column.split()[0] == "ig"
    }
    parts = [
        WindowSource(
            each.tables, each.texts.get("example", each.texts.index.to_series()), by_source.get(at)
        )
        for at, each in enumerate(sources)
    ]
    return Windows(channels, parts)


def choose_texts(
    sources: Sequence[Source],
    tracks: Sequence[Track],
    content: Content,
    notable: Sequence[pd.Index],
) -> pd.Index:
    """All if they fit; else by turns the sampled, `notable`, confidently wrong and random."""
    texts = sources[0].texts
    held = sum(sources[each.source].texts["sampled"] if each.sampled_only else 1 for each in tracks)
    numbers = content.numbers_held(texts["length"], held) + len(tracks) * (len(tracks) - 1) / 2
    characters = texts["text"].map(lambda text: len(text.encode()))
    cost = _BYTES_A_NUMBER * numbers + _BYTES_A_CHARACTER * characters
    cost += _BYTES_A_RESULT * len(sources)
    mistakes = texts["confidence"][~texts["correct"].fillna(True)]
    if "values" in texts:
        mistakes = texts.apply(_error, axis=1).dropna().astype(float)
    queues = (
        texts.index[texts["sampled"]],
        *notable,
        mistakes.nlargest(200).index,
        texts.sample(frac=1, random_state=0).index,
    )
    order = list(
        dict.fromkeys(e for e in chain.from_iterable(zip_longest(*queues)) if e is not None)
    )
    return cost[order].index[cost[order].cumsum() <= BUDGET].sort_values()


def pack(
    sources: Sequence[Source],
    tracks: Sequence[Track],
    chosen: pd.Index,
    tokens: pd.DataFrame,
    content: Content,
    facts: Callable[[Row, Nouns], list[str]],
) -> dict[str, Any]:
    """`tokens` are those of the `chosen` texts. explorer/data.js reads the result."""
    scores, nouns = (
        tokens[[each.column for each in tracks]].to_numpy().T,
        wording.nouns_of(sources[0].summary),
    )
    unknown = [tokens[source.unknown].to_numpy() for source in sources]
    sides: dict[palette.Sides, int] = {}
    records, numbers, stop, offset = [], [], 0, 0
    content.load(chosen)
    for example, *rows in zip(chosen, *(_rows(each, chosen) for each in sources), strict=True):
        own = slice(stop, stop := stop + rows[0]["length"])
        shown = content.show(example, rows[0]["text"], tokens.iloc[own], scores[:, own])
        peaks = np.abs(shown.scores).max(1)
        results = [
            _result(source, row, sides)
            | {"unknown": np.flatnonzero(flags[own]).tolist(), "facts": facts(row, nouns)}
            for source, row, flags in zip(sources, rows, unknown, strict=True)
        ]
        records.append(
            {
                "id": int(example),
                **shown.record,
                "length": shown.scores.shape[1],
                "offset": offset,
                "peaks": [None if np.isnan(peak) else float(f"{peak:.5g}") for peak in peaks],
                "results": results,
            }
        )
        numbers.append(_as_numbers(scores[:, own], shown, peaks))
        offset += len(numbers[-1])
    whole = {
        "kind": content.kind,
        "nouns": nouns.forms,
        "hasValues": wording.has_values(sources[0].summary),
        "texts": records,
        "total": len(sources[0].texts),
        "tracks": [
            {"name": one_line(each.name), "signed": each.signed, "source": each.source}
            for each in tracks
        ],
        "sources": [one_line(each.name) for each in sources],
        "classes": [one_line(name) for name in _class_names(sources)],
        "sides": [{"labels": [*map(one_line, labels)], "colours": own} for labels, own in sides],
        "unsigned": palette.PURPLE,
        "levels": LEVELS,
        "undefined": _UNDEFINED,
        "topWords": TOP_WORDS,
    }
    packed = gzip.compress(json.dumps(whole, ensure_ascii=False).encode(), 4, mtime=0)
    return {
        "texts": base64.b64encode(packed).decode(),
        "scores": base64.b64encode(b"".join(each.tobytes() for each in numbers)).decode(),
        "held": len(chosen),
        "total": len(sources[0].texts),
        "compares": len(sources) > 1,
        "kind": content.kind,
        "has_values": whole["hasValues"],
    }


def _rows(source: Source, chosen: pd.Index) -> list[Row]:
    rows = source.texts.loc[chosen].astype(object)
    return list(rows.where(rows.notna(), None).to_dict("records"))


def _class_names(sources: Sequence[Source]) -> Sequence[str]:
    """A model without names numbers its classes, so any other's names are the better."""
    every = [source.summary["model"]["classes"] for source in sources]
    return next((names for names in every if not "".join(names).isdigit()), every[0])


def _result(source: Source, row: Row, sides: dict[palette.Sides, int]) -> dict[str, Any]:
    """What one model made of one text. Its legend is a number in `sides`."""
    classes, task = source.summary["model"]["classes"], source.summary["model"]["task"]
    legend = palette.sides(classes, row["explained"], task, row.get("against"))
    ig = reading_of(row).convergence
    return {
        "outcome": one_line(_outcome(row, source.summary["model"])),
        "predictions": list(predictions_of(row)),
        "label": row["label"],
        "copy": bool(row.get("copy")),
        "correct": row["correct"],
        "confidence": row["confidence"] and round(row["confidence"], 7),
        "error": _error(row),
        "value": row["outcome"] if "values" in row else None,
        "sides": sides.setdefault(legend, len(sides)),
        "unconverged": bool(ig and not ig.converged),
        "map": _map_verdict(row, wording.nouns_of(source.summary)),
    }


def _map_verdict(row: Row, nouns: Nouns) -> dict[str, str] | None:
    """Only the texts of the sample have one."""
    if row.get("map_level") is None:
        return None
    verdict = TextVerdict(
        level=row["map_level"], recall=row["map_recall"], missed_word=row["map_missed_word"]
    )
    return {"level": verdict["level"], "answer": one_line(wording.text_answer(verdict, nouns))}


def _true_value(row: Row) -> float | None:
    values: Any = row.get("true_values")
    true = np.nan if np.ndim(values) == 0 else values[row["explained"]]
    return float(true) if np.isfinite(true) else None


def _error(row: Row) -> float | None:
    """Of a regressor, in the explained output."""
    true = _true_value(row)
    return None if true is None else abs(row["outcome"] - true)


def _outcome(row: Row, model: ModelFacts) -> str:
    predicted, classes = outcome_of(row, model), model["classes"]
    if (true := _true_value(row)) is not None:
        return (
            f"{predicted}, and the truth is {wording.value_outcome('value', true, model['unit'])}"
        )
    if row["correct"] is None:
        return predicted
    if row["correct"]:
        return f"{predicted}, correct"
    labels = [classes[int(index)] for index in row.get("labels", [row["label"]])]
    return f"{predicted}, but labelled {', '.join(labels) or 'with none'}"


def _as_numbers(scores: NDArray, shown: Shown, peaks: NDArray) -> NDArray[np.int16]:
    """τ for each pair of tracks, the scores of those tracks that the example has, and the rest."""
    known = ~np.isnan(peaks)
    taus = np.full((len(peaks), len(peaks)), np.nan)
    taus[np.ix_(known, known)] = kendall(scores[known])
    pairs = np.nan_to_num(taus[np.tril_indices(len(peaks), -1)] * LEVELS, nan=_UNDEFINED)
    levels = as_levels(shown.scores[known], peaks[known, None])
    return np.concatenate([pairs, levels, shown.numbers]).round().astype("<i2")
