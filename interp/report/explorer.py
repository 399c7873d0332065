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

from interp.records import Nouns, TextVerdict
from interp.report import palette
from interp.report.passages import TOP_WORDS
from interp.report.sections.trust import reading_of
from interp.report.text import one_line, pieces, visible
from interp.report.view import predictions_of
from interp.runs import wording
from interp.runs.summary import Summary
from interp.stats.similarity import kendall

BUDGET = 12_000_000  # Bytes of the page.
_BYTES_A_NUMBER, _BYTES_A_CHARACTER, _BYTES_A_RESULT = 8 / 3, 0.75, 120
_LEVELS, _UNDEFINED = 32_767, -32_768

Row = Mapping[str, Any]


class Source(NamedTuple):
    """One run. `texts` has its examples' columns, indexed by the numbers that the page shows."""

    name: str
    summary: Summary
    texts: pd.DataFrame
    unknown: str = "unknown"  # The column of the tokens that its model does not know.


class Track(NamedTuple):
    """One column of token scores, from one of the sources."""

    column: str
    name: str
    signed: bool
    sampled_only: bool = False
    source: int = 0


def choose_texts(
    sources: Sequence[Source], tracks: Sequence[Track], notable: Sequence[pd.Index]
) -> pd.Index:
    """All if they fit; else by turns the sampled, `notable`, confidently wrong and random."""
    texts = sources[0].texts
    held = sum(sources[each.source].texts["sampled"] if each.sampled_only else 1 for each in tracks)
    numbers = held * texts["length"] + len(tracks) * (len(tracks) - 1) / 2
    characters = texts["text"].map(lambda text: len(text.encode()))
    cost = _BYTES_A_NUMBER * numbers + _BYTES_A_CHARACTER * characters
    cost += _BYTES_A_RESULT * len(sources)
    wrong = texts[~texts["correct"].fillna(True)]
    queues = (
        texts.index[texts["sampled"]],
        *notable,
        wrong["confidence"].nlargest(200).index,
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
    facts: Callable[[Row], list[str]],
) -> dict[str, Any]:
    """`tokens` are those of the `chosen` texts. explorer/data.js reads the result."""
    words, scores = tokens["token"].tolist(), tokens[[each.column for each in tracks]].to_numpy().T
    sentence = tokens["sentence"].to_numpy() if "sentence" in tokens else np.zeros(len(tokens))
    unknown = [tokens[source.unknown].to_numpy() for source in sources]
    sides: dict[palette.Sides, int] = {}
    records, numbers, stop, offset = [], [], 0, 0
    for example, *rows in zip(chosen, *(_rows(each, chosen) for each in sources), strict=True):
        own = slice(stop, stop := stop + rows[0]["length"])
        peaks = np.abs(scores[:, own]).max(1)
        results = [
            _result(source, row, sides)
            | {"unknown": np.flatnonzero(flags[own]).tolist(), "facts": facts(row)}
            for source, row, flags in zip(sources, rows, unknown, strict=True)
        ]
        typed = rows[0]["text"]
        shown = pieces(typed, words[own], tail=len(typed))
        records.append(
            {
                "id": int(example),
                "pieces": "\x1f".join(shown),
                # Where the tokens stand for the text, a search still reads the text.
                "typed": None if "".join(shown) == visible(typed) else visible(typed),
                "length": rows[0]["length"],
                "sentences": (np.flatnonzero(np.diff(sentence[own])) + 1).tolist(),
                "offset": offset,
                "peaks": [None if np.isnan(peak) else float(f"{peak:.5g}") for peak in peaks],
                "results": results,
            }
        )
        numbers.append(_as_numbers(scores[:, own], peaks))
        offset += len(numbers[-1])
    content = {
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
        "levels": _LEVELS,
        "undefined": _UNDEFINED,
        "topWords": TOP_WORDS,
    }
    packed = gzip.compress(json.dumps(content, ensure_ascii=False).encode(), 4, mtime=0)
    return {
        "texts": base64.b64encode(packed).decode(),
        "scores": base64.b64encode(b"".join(each.tobytes() for each in numbers)).decode(),
        "held": len(chosen),
        "total": len(sources[0].texts),
        "compares": len(sources) > 1,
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
        "outcome": one_line(_outcome(row, classes)),
        "predictions": list(predictions_of(row)),
        "label": row["label"],
        "copy": bool(row.get("copy")),
        "correct": row["correct"],
        "confidence": row["confidence"] and round(row["confidence"], 7),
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


def _outcome(row: Row, classes: Sequence[str]) -> str:
    predicted = wording.outcome(classes, predictions_of(row))
    if row["correct"] is None:
        return predicted
    if row["correct"]:
        return f"{predicted}, correct"
    labels = [classes[int(index)] for index in row.get("labels", [row["label"]])]
    return f"{predicted}, but labelled {', '.join(labels) or 'with none'}"


def _as_numbers(scores: NDArray, peaks: NDArray) -> NDArray[np.int16]:
    """τ for each pair of tracks, and then the scores of those tracks that the text has."""
    known = ~np.isnan(peaks)
    taus = np.full((len(peaks), len(peaks)), np.nan)
    taus[np.ix_(known, known)] = kendall(scores[known])
    pairs = np.nan_to_num(taus[np.tril_indices(len(peaks), -1)] * _LEVELS, nan=_UNDEFINED)
    # Cube roots keep three digits down to a millionth of the peak.
    levels = np.cbrt(scores[known] / np.maximum(peaks[known, None], 1e-38)) * _LEVELS
    return np.concatenate([pairs, levels.ravel()]).round().astype("<i2")
