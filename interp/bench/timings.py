"""Results of the benchmark suite, as tables."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from interp.errors import InterpError, blaming
from interp.files import read_text, require_file

OURS, SPEED = "interp", "tokens_per_second"
LABELS, SIZES = ["suite", "case", "phase", "device"], ["hidden", "batch", "length"]
CASE = LABELS + SIZES
MODULES = ("attention", "rnn", "classifier")


def results_table(records: Sequence[Mapping[str, Any]]) -> pd.DataFrame:
    """A row for each case and contender. A size that does not apply is 0."""
    extra = [
        "contender",
        SPEED,
        "seconds",
        "gflops",
        "peak_memory_bytes",
        "device_name",
        "threads",
        "versions",
    ]
    table = pd.DataFrame(records).reindex(columns=CASE + extra)
    table[SIZES] = table[SIZES].fillna(0).astype(int)
    table[[*LABELS, "contender"]] = (
        table[[*LABELS, "contender"]].astype(object).fillna("").astype(str)
    )
    numbers = [SPEED, "seconds", "gflops", "peak_memory_bytes"]
    return table.astype(dict.fromkeys(numbers, float)).drop_duplicates(
        [*CASE, "contender"], keep="last"
    )


def read_results(path: Path) -> pd.DataFrame:
    require_file(path, "benchmark file")
    remedy = (
        "Make it with `pytest --benchmark-only --benchmark-json FILE` in a clone of attn-interp."
    )
    with blaming(f"{path} is not a pytest-benchmark result", remedy):
        records = [
            each["extra_info"] | {"seconds": each["stats"]["median"]}
            for each in json.loads(read_text(path))["benchmarks"]
            if each["extra_info"].get(SPEED, 0) > 0
        ]
        if not records:
            raise InterpError(f"{path} holds no case of this suite. {remedy}")
        return results_table(records)


def speedups(table: pd.DataFrame) -> pd.DataFrame:
    """A row for each case and peer, with our speed over the peer's."""
    ours = table[table["contender"] == OURS]
    both = ours.merge(
        table[table["contender"] != OURS][[*CASE, "contender", SPEED]],
        on=CASE,
        suffixes=("", "_peer"),
    )
    return both.assign(peer=both["contender_peer"], speedup=both[SPEED] / both[f"{SPEED}_peer"])


def over_fastest_peer(table: pd.DataFrame) -> pd.DataFrame:
    """A row a case. An inexact contender does another job, so it is no peer."""
    rows = speedups(table[~table["contender"].str.contains("inexact")])
    return rows.loc[rows.groupby(CASE, sort=False)["speedup"].idxmin()]


def lowest_speedups(table: pd.DataFrame) -> pd.DataFrame:
    """Each job, and for the modules the range over their grid."""
    rows = over_fastest_peer(table)
    rows = rows.assign(length=rows["length"].where(~rows["suite"].isin(MODULES), 0))
    groups = rows.groupby([*LABELS, "hidden", "length"], sort=False)["speedup"]
    return groups.agg(lowest="min", median="median", highest="max").reset_index()


def changes(before: pd.DataFrame, after: pd.DataFrame) -> pd.DataFrame:
    both = after.merge(
        before[[*CASE, "contender", SPEED]], on=[*CASE, "contender"], suffixes=("", "_before")
    )
    both = both[both["contender"] == OURS]
    return both.assign(change=both[SPEED] / both[f"{SPEED}_before"])


def cuda_against_cpu(table: pd.DataFrame) -> pd.DataFrame:
    """Our modules' speed on CUDA over that on the CPU, by the positions in a batch."""
    ours = table[(table["contender"] == OURS) & table["suite"].isin(MODULES)]
    keys = [key for key in CASE if key != "device"]
    both = ours[ours["device"] == "cuda"].merge(
        ours[ours["device"] == "cpu"], on=keys, suffixes=("", "_cpu")
    )
    return both.assign(
        positions=both["batch"] * both["length"], ratio=both[SPEED] / both[f"{SPEED}_cpu"]
    )


def crossovers(ratios: pd.DataFrame) -> list[dict[str, Any]]:
    """The smallest measured size from which CUDA is always ahead; None if there is none."""
    found = []
    for (suite, case, phase, hidden), rows in ratios.groupby(["suite", "case", "phase", "hidden"]):
        behind = max(rows["positions"][rows["ratio"] <= 1], default=0)
        ahead = min(rows["positions"][rows["positions"] > behind], default=None)
        found.append({"name": f"{suite}, {case}, {phase}, {hidden} units", "positions": ahead})
    return found
