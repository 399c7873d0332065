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
SUBJECT = ["suite", "case", "hidden", "device"]
MODULES = ("classifier", "rnn", "attention")
FORWARD, BACKWARD, BOTH = "forward", "backward", "forward and backward"
NOISY = 0.1  # Where the middle half of a case's rounds spans more of its median than this.


def results_table(cases: Sequence[Mapping[str, Any]]) -> pd.DataFrame:
    """From cases as pytest-benchmark stores them, a row each. A size that does not apply is 0."""
    numbers = [SPEED, "median", "min", "q1", "q3", "rounds", "gflops", "peak_memory_bytes"]
    names = [*LABELS, "contender"]
    table = pd.DataFrame([each["stats"] | each["extra_info"] for each in cases])
    table = table.reindex(columns=[*names, *SIZES, *numbers, "device_name", "threads", "versions"])
    table = table.astype(dict.fromkeys(numbers, float)).rename(columns={"median": "seconds"})
    table = table.fillna(dict.fromkeys(["min", "q1", "q3"], table["seconds"]))
    table[[*SIZES, "rounds"]] = table[[*SIZES, "rounds"]].fillna(0).astype(int)
    table[names] = table[names].astype(object).fillna("").astype(str)
    table["phase"] = table["phase"].replace({"both": BOTH, "inference": FORWARD})  # Of release 0.1.
    table["noisy"] = table["q3"] - table["q1"] > NOISY * table["seconds"]
    return table.drop_duplicates([*CASE, "contender"], keep="last")


def exact(table: pd.DataFrame) -> pd.DataFrame:
    """An inexact contender does another job, so it is no peer."""
    return table[~table["contender"].str.contains("inexact")]


def read_results(path: Path) -> pd.DataFrame:
    require_file(path, "benchmark file")
    remedy = "Make it with `interp bench`, or `pytest --benchmark-only --benchmark-json FILE`."
    with blaming(f"{path} is not a pytest-benchmark result", remedy):
        cases = json.loads(read_text(path))["benchmarks"]
        records = [each for each in cases if each["extra_info"].get(SPEED, 0) > 0]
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
    """A row a case."""
    rows = speedups(exact(table))
    return rows.loc[rows.groupby(CASE, sort=False)["speedup"].idxmin()]


def cuda_against_cpu(table: pd.DataFrame) -> pd.DataFrame:
    """The best exact speed on CUDA over that on the CPU, by the positions in a batch."""
    ours = exact(table[table["suite"].isin(MODULES)]).groupby(CASE, as_index=False)[SPEED].max()
    keys = [key for key in CASE if key != "device"]
    both = ours[ours["device"] == "cuda"].merge(
        ours[ours["device"] == "cpu"], on=keys, suffixes=("", "_cpu")
    )
    return both.assign(
        positions=both["batch"] * both["length"], ratio=both[SPEED] / both[f"{SPEED}_cpu"]
    )
