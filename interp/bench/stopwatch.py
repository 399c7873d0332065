"""Times the contenders of a case soundly, and records what is needed to judge the figures."""

import contextlib
import ctypes
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from interp.bench.timings import NOISY, SPEED

_STATUS = Path("/proc/self/status")


@dataclass(frozen=True)
class Case:
    """`work(*prepare())` is timed. A long job brings a short `warm_up`."""

    labels: Mapping[str, Any]
    work: Callable[..., Any]
    tokens: int
    flop: float | None = None
    prepare: Callable[[], tuple] = tuple
    warm_up: Callable[[], Any] | None = None


class Patience(NamedTuple):
    """Contenders get `rounds` turns, and while one is noisy, more of them up to `at_most` seconds.

    A turn repeats the work for `turn` seconds, since the first call finds the caches cold.
    Slow contenders stop after two rounds, if those took them `plenty` of seconds on average.
    """

    rounds: int = 3
    turn: float = 0.01
    at_most: float = 0.5
    plenty: float = float("inf")


class Timing(NamedTuple):
    seconds: list[float]
    facts: dict[str, Any]
    result: Any

    def as_json(self) -> dict[str, Any]:
        """As pytest-benchmark stores a case."""
        quartiles = np.quantile(self.seconds, [0, 0.25, 0.5, 0.75, 1]).tolist()
        stats = dict(zip(("min", "q1", "median", "q3", "max"), quartiles, strict=True))
        return {"extra_info": self.facts, "stats": stats | {"rounds": len(self.seconds)}}


def time_cases(cases: Sequence[Case], device: torch.device, patience: Patience) -> list[Timing]:
    """The cases take turns, so that whatever else the machine does slows them all alike."""
    peaks = []
    for case in cases:
        held = _reset_peak(device)
        case.warm_up() if case.warm_up else _once(case, device)
        peak = _peak(device)
        peaks.append(None if peak is None or held is None or case.warm_up else peak - held)
    seconds: list[list[float]] = [[] for _ in cases]
    results, spent = [None] * len(cases), 0.0
    while not _is_enough(seconds, spent / len(cases), patience):
        for at, case in enumerate(cases):
            turn: list[float] = []
            while not turn or sum(turn) < patience.turn:
                taken, results[at] = _once(case, device)
                turn.append(taken)
            seconds[at].append(float(np.median(turn)))
            spent += sum(turn)
    return [
        Timing(own, _facts(case, float(np.median(own)), peak, device), result)
        for case, own, peak, result in zip(cases, seconds, peaks, results, strict=True)
    ]


def _once(case: Case, device: torch.device) -> tuple[float, Any]:
    arguments = case.prepare()
    _wait(device)
    start = time.perf_counter()
    result = case.work(*arguments)
    _wait(device)
    return time.perf_counter() - start, result


def _is_enough(seconds: list[list[float]], spent: float, patience: Patience) -> bool:
    if len(seconds[0]) < patience.rounds:
        return len(seconds[0]) > 1 and spent >= patience.plenty
    low, median, high = np.quantile(seconds, [0.25, 0.5, 0.75], axis=1)
    return spent >= patience.at_most or bool((high - low <= NOISY * median).all())


def _facts(case: Case, seconds: float, peak: int | None, device: torch.device) -> dict[str, Any]:
    return {
        **case.labels,
        SPEED: case.tokens / seconds,
        "gflops": case.flop and case.flop / seconds / 1e9,
        "peak_memory_bytes": peak,
        **_machine(device),
        "threads": torch.get_num_threads(),
        "tf32": {
            "matmul": torch.backends.cuda.matmul.fp32_precision,
            "rnn": torch.backends.cudnn.rnn.fp32_precision,  # type: ignore[attr-defined]
        },
    }


@cache
def _machine(device: torch.device) -> dict[str, Any]:
    return {
        "device": device.type,
        "device_name": torch.cuda.get_device_name(device)
        if device.type == "cuda"
        else torch.cpu.get_capabilities().get("cpu_name"),
        "versions": {name: version(name) for name in ("attn-interp", "torch", "captum", "numba")},
    }


def _wait(device: torch.device) -> None:
    if device.type == "cuda":
        torch.cuda.synchronize(device)


def _reset_peak(device: torch.device) -> int | None:
    """Returns the memory in use now, above which the peak is counted."""
    if device.type == "cuda":
        torch.cuda.reset_peak_memory_stats(device)
    else:
        with contextlib.suppress(OSError, AttributeError, TypeError):
            ctypes.CDLL(None).malloc_trim(0)  # Or memory freed by earlier cases would hide it.
            Path("/proc/self/clear_refs").write_text("5")
    return _peak(device)


def _peak(device: torch.device) -> int | None:
    """Of the GPU's tensors, or of this process where Linux reports it."""
    if device.type == "cuda":
        return torch.cuda.max_memory_allocated(device)
    _, reported, rest = (_STATUS.read_text() if _STATUS.exists() else "").partition("VmHWM:")
    return 1024 * int(rest.split()[0]) if reported else None
