"""Packs texts and scores for the page's explorer, within a size that stays easy to pass on."""

import base64
import gzip
import json
from collections.abc import Callable, Mapping, Sequence
from itertools import chain, zip_longest
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from interp.report import palette
from interp.report.text import one_line, pieces
from interp.report.view import predictions_of
from interp.runs import wording

BUDGET = 12_000_000  # Bytes of the page.
_BYTES_A_SCORE, _BYTES_A_CHARACTER, _BYTES_A_TEXT = 8 / 3, 0.75, 120
_LEVELS = 32_767


class Track(NamedTuple):
    """One column of token scores. `suffix` ends the names of its columns explained and against."""

    column: str
    name: str
    signed: bool
    sampled_only: bool = False
    suffix: str = ""


def choose_texts(texts: pd.DataFrame, tracks: Sequence[Track]) -> pd.Index:
    """All if they fit; else by turns the sampled, least agreed, confidently wrong and random."""
    scores = (
        sum(texts["sampled"] if track.sampled_only else 1 for track in tracks) * texts["length"]
    )
    characters = texts["text"].map(lambda text: len(text.encode()))
    cost = _BYTES_A_SCORE * scores + _BYTES_A_CHARACTER * characters + _BYTES_A_TEXT
    wrong = texts[~texts["correct"].fillna(True)]
    queues = (
        texts.index[texts["sampled"]],
        texts["agreement"].nsmallest(200).index,
        wrong["confidence"].nlargest(200).index,
        texts.sample(frac=1, random_state=0).index,
    )
    order = list(
        dict.fromkeys(e for e in chain.from_iterable(zip_longest(*queues)) if e is not None)
    )
    return cost[order].index[cost[order].cumsum() <= BUDGET].sort_values()


def _outcome(row: Mapping[str, Any], classes: Sequence[str]) -> str:
    predicted = wording.outcome(classes, predictions_of(row))
    if row["correct"] is None or row["correct"]:
        return predicted + ", correct" * bool(row["correct"])
    labels = [classes[int(index)] for index in row.get("labels", [row["label"]])]
    return f"{predicted}, but labelled {', '.join(labels) or 'with none'}"


def pack(
    texts: pd.DataFrame,
    tokens_of: Callable[[Sequence[int]], pd.DataFrame],
    tracks: Sequence[Track],
    classes: Sequence[str],
    task: str,
    facts: Callable[[Mapping[str, Any]], list[str]],
) -> dict[str, Any]:
    """`texts` is indexed by example, and has the columns of a run's examples and `agreement`."""
    chosen = choose_texts(texts, tracks)
    tokens = tokens_of(chosen)
    words, unknown = tokens["token"].tolist(), tokens["unknown"].to_numpy()
    sentence = tokens["sentence"].to_numpy() if "sentence" in tokens else np.zeros(len(tokens))
    columns = [tokens[track.column].to_numpy() for track in tracks]
    sides: dict[tuple[str, str], int] = {}

    def sides_of(row: Mapping[str, Any], suffix: str) -> int:
        explained, against = row[f"explained{suffix}"], row.get(f"against{suffix}")
        return sides.setdefault(palette.sides(classes, explained, task, against), len(sides))

    records, levels, stop, offset = [], [], 0, 0
    rows = texts.loc[chosen].astype(object)
    for example, row in rows.where(rows.notna(), None).to_dict("index").items():
        start, stop = stop, stop + row["length"]
        peaks = [float(np.abs(column[start:stop]).max()) for column in columns]
        records.append(
            {
                "id": example,
                "pieces": "\x1f".join(pieces(row["text"], words[start:stop])),
                "unknown": np.flatnonzero(unknown[start:stop]).tolist(),
                "offset": offset,
                "peaks": [None if np.isnan(peak) else float(f"{peak:.5g}") for peak in peaks],
                "sides": [sides_of(row, track.suffix) for track in tracks],
                "facts": facts(row),
                "outcome": one_line(_outcome(row, classes)),
                "predictions": list(predictions_of(row)),
                "sentences": (np.flatnonzero(np.diff(sentence[start:stop])) + 1).tolist(),
                **{key: row[key] for key in ("label", "correct", "length")},
                **{key: row[key] and round(row[key], 7) for key in ("confidence", "agreement")},
            }
        )
        for column, peak in zip(columns, peaks, strict=True):
            if not np.isnan(peak):  # Cube roots keep three digits down to a millionth of the peak.
                levels.append(np.cbrt(column[start:stop] / (peak or 1)) * _LEVELS)
                offset += row["length"]
    content = {
        "texts": records,
        "tracks": [{"name": one_line(track.name), "signed": track.signed} for track in tracks],
        "classes": [one_line(name) for name in classes],
        "sides": [[*map(one_line, each)] for each in sides],
        "colours": {
            "supports": palette.SUPPORTS,
            "opposes": palette.OPPOSES,
            "weight": palette.WEIGHT,
        },
        "levels": _LEVELS,
    }
    scores = np.concatenate([[], *levels]).round().astype("<i2")
    packed = gzip.compress(json.dumps(content, ensure_ascii=False).encode(), 4, mtime=0)
    return {
        "texts": base64.b64encode(packed).decode(),
        "scores": base64.b64encode(scores.tobytes()).decode(),
        "held": len(chosen),
        "total": len(texts),
    }
