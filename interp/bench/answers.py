"""What a reader asks of the timings: what is fastest, how long it takes, and what got slower."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from interp.bench import timings
from interp.bench.timings import BOTH, CASE, FORWARD, MODULES, SPEED

SATURATED = 0.9  # Of the best throughput.
_PARTS = {"classifier": "Whole classifier: {}", "rnn": "RNN: {}", "attention": "Attention: {}"}
_DEVICES = {"cpu": "CPU", "cuda": "CUDA"}


def subject_name(suite: str, case: str, hidden: int, device: str = "") -> str:
    name = _PARTS[suite].format(case) if suite in _PARTS else f"{suite}: {case}"
    name = f"{name}, {hidden} units" if hidden else name
    return f"{name}, on {_DEVICES.get(device, device)}" if device else name


def contender_name(suite: str, contender: str) -> str:
    ours = {"attention": "bmm", "rnn": "fused", "classifier": "fused"}
    if contender == timings.OURS:
        return f"{ours[suite]} (attn-interp)" if suite in ours else "attn-interp"
    return {"compiled": "torch.compile", "sdpa": "scaled dot product"}.get(contender, contender)


def case_name(row: dict[str, Any]) -> str:
    sizes = [f"{name} {row[name]:,}" for name in ("batch", "length") if row[name]]
    subject = subject_name(row["suite"], row["case"], row["hidden"], row["device"])
    contender = contender_name(row["suite"], row["contender"])
    return ", ".join(filter(None, [subject, row["phase"], *sizes, contender]))


@dataclass(frozen=True)
class Fastest:
    """For one subject and phase. `cells` has the fastest exact contender by batch and length."""

    file: str
    subject: str
    phase: str
    batches: list[int]
    lengths: list[int]
    cells: dict[tuple[int, int], dict[str, Any]]
    saturation: dict[int, int | None]  # By length; None if the largest batch still gains.


def fastest(table: pd.DataFrame, file: str = "") -> list[Fastest]:
    """From the cases of one file."""
    found = []
    for suite in MODULES:
        rows = table[(table["suite"] == suite) & table["phase"].isin([FORWARD, BOTH])]
        for (*subject, phase), group in rows.groupby(["case", "hidden", "device", "phase"]):
            sizes = group.sort_values("seconds").groupby(["batch", "length"])
            cells = {size: cell for size, each in sizes if (cell := _winner(suite, each))}
            batches, lengths = (sorted({size[axis] for size in cells}) for axis in (0, 1))
            saturation = {length: _saturation(cells, length) for length in lengths}
            name = subject_name(suite, *subject)
            found.append(Fastest(file, name, phase, batches, lengths, cells, saturation))
    return found


def _winner(suite: str, ranked: pd.DataFrame) -> dict[str, Any] | None:
    """Contenders whose middle halves overlap the winner's are level with it."""
    exact = timings.exact(ranked)
    if exact.empty:
        return None
    best: dict[str, Any] = exact.iloc[0].to_dict()
    level = exact["contender"][~(exact["q1"] > best["q3"])] if best["rounds"] > 1 else []
    names = dict.fromkeys([best["contender"], *level])
    return best | {"names": [contender_name(suite, name) for name in names]}


def _saturation(cells: dict[tuple[int, int], dict[str, Any]], length: int) -> int | None:
    speeds = {batch: cell[SPEED] for (batch, own), cell in cells.items() if own == length}
    first = min(batch for batch in speeds if speeds[batch] >= SATURATED * max(speeds.values()))
    return None if first == max(speeds) else first


def crossovers(ratios: pd.DataFrame) -> list[dict[str, Any]]:
    """The smallest measured size from which CUDA is always ahead; None if there is none."""
    found = []
    for (*subject, phase), rows in ratios.groupby(["suite", "case", "hidden", "phase"]):
        behind = max(rows["positions"][rows["ratio"] <= 1], default=0)
        ahead = min(rows["positions"][rows["positions"] > behind], default=None)
        found.append({"name": f"{subject_name(*subject)}, {phase}", "positions": ahead})
    return found


def every_case(table: pd.DataFrame) -> pd.DataFrame:
    """The table of the page and of timings.csv."""
    names = map(contender_name, table["suite"], table["contender"], strict=True)
    return table[CASE].assign(
        contender=list(names),
        median_ms=1e3 * table["seconds"],
        q1_ms=1e3 * table["q1"],
        q3_ms=1e3 * table["q3"],
        rounds=table["rounds"],
        noisy=table["noisy"],
        tokens_per_second=table[SPEED],
        gflops=table["gflops"],
        peak_mb=table["peak_memory_bytes"] / 1e6,
        file=table["file"],
    )
