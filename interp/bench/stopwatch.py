"""Times one case soundly, and records what is needed to judge the figure."""

import contextlib
import ctypes
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from interp.bench.timings import NOISY, SPEED

_STATUS = Path("/proc/self/status")
MOST_ROUNDS = 200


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
    """A case gets `rounds` and `seconds`, and while it is noisy, more of both up to `at_most`."""

    rounds: int = 3
    seconds: float = 0.03
    at_most: float = 0.5


class Timing(NamedTuple):
    seconds: list[float]
    facts: dict[str, Any]
    result: Any

    def as_json(self) -> dict[str, Any]:
        """As pytest-benchmark stores a case."""
        quartiles = np.quantile(self.seconds, [0, 0.25, 0.5, 0.75, 1]).tolist()
        stats = dict(zip(("min", "q1", "median", "q3", "max"), quartiles, strict=True))
        return {"extra_info": self.facts, "stats": stats | {"rounds": len(self.seconds)}}


def time_case(case: Case, device: torch.device, patience: Patience) -> Timing:
    def once() -> tuple[float, Any]:
        arguments = case.prepare()
        _wait(device)
        start = time.perf_counter()
        result = case.work(*arguments)
        _wait(device)
        return time.perf_counter() - start, result

    held = _reset_peak(device)
    (case.warm_up or once)()
    seconds: list[float] = []
    while not _is_enough(seconds, patience):
        taken, result = once()
        seconds.append(taken)
    median, peak = float(np.median(seconds)), _peak(device)
    facts = {
        **case.labels,
        SPEED: case.tokens / median,
        "gflops": case.flop and case.flop / median / 1e9,
        "peak_memory_bytes": None if peak is None or held is None else peak - held,
        **_machine(device),
        "threads": torch.get_num_threads(),
        "tf32": {
            "matmul": torch.backends.cuda.matmul.fp32_precision,
            "rnn": torch.backends.cudnn.rnn.fp32_precision,  # type: ignore[attr-defined]
        },
    }
    return Timing(seconds, facts, result)


def _is_enough(seconds: list[float], patience: Patience) -> bool:
    if len(seconds) < patience.rounds:
        return False
    if len(seconds) >= MOST_ROUNDS or sum(seconds) >= patience.at_most:
        return True
    low, median, high = np.quantile(seconds, [0.25, 0.5, 0.75])
    return sum(seconds) >= patience.seconds and high - low <= NOISY * median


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
