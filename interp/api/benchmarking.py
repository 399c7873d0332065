"""Timing a model's attention, RNN and whole classifier."""

import json
from collections.abc import Mapping, Sequence
from itertools import product
from pathlib import Path
from typing import Any

import torch

from interp import defaults, limits
from interp.api.entry import entry_point
from interp.api.reporting import Report
from interp.bench.answers import contender_name
from interp.bench.cases import OPTIONAL, Contest, Subject, Workload
from interp.bench.page import write_benchmarks
from interp.bench.stopwatch import Case, Patience, time_cases
from interp.bench.timings import results_table
from interp.devices import find_device
from interp.errors import InterpError, first_line, require_choice
from interp.files import PathLike, write_text
from interp.models.model import Model, require_model
from interp.progress import Progress, silent
from interp.report.pages import PAGE
from interp.runs.folders import claimed_for_report

RESULTS = "benchmark.json"


@entry_point
def benchmark(
    model: Model | None = None,
    out: PathLike = "reports/bench",
    *,
    arch: str | None = None,
    hidden: Sequence[int] = (),
    spec: Mapping[str, Any] | None = None,
    batches: Sequence[int] = defaults.BENCH_BATCHES,
    lengths: Sequence[int] = defaults.BENCH_LENGTHS,
    contenders: Sequence[str] = defaults.BENCH_CONTENDERS,
    devices: Sequence[str] = (),
    overwrite: bool = False,
    progress: Progress = silent,
) -> Report:
    """Time a model, or the preset `arch` at each `hidden` size, and write the page and tables.

    `devices` are by default the CPU, and a GPU if there is one.
    """
    for name in contenders:
        require_choice("contender", name, OPTIONAL)
    for batch, length in product(batches or [0], lengths or [0]):
        limits.require_range("A batch size", batch, 1)
        limits.require_range("A length", length, 1, limits.TEXT_TOKENS)
        limits.require_range("Batch times length", batch * length, 1, limits.BENCH_POSITIONS)
    subjects, folder = _subjects(model, arch, hidden, spec or {}), Path(out)
    places = list(dict.fromkeys(map(find_device, devices or ("cpu", "auto"))))
    workloads = list(product(subjects, places, batches, lengths))
    cases, left_out = [], dict[str, None]()
    # New timings are never those of the last call, so they replace none unasked.
    with claimed_for_report(folder, None, overwrite) as draft, torch.random.fork_rng([]):
        torch.default_generator.manual_seed(0)
        for done, (subject, device, batch, length) in enumerate(workloads):
            progress("Timing", done, len(workloads))
            workload = Workload(subject, device, batch, length)
            for contest in subject.contests(contenders):
                if runnable := _runnable(workload, contest, left_out):
                    cases += [each.as_json() for each in time_cases(runnable, device, Patience())]
        progress("Timing", len(workloads), len(workloads))
        if not cases:
            raise InterpError(f"Nothing could be timed: {next(iter(left_out))}")
        write_text(draft.path / RESULTS, json.dumps({"benchmarks": cases}, indent=1))
        advice = write_benchmarks({RESULTS: results_table(cases)}, draft, list(left_out))
    return Report(folder / PAGE, [*(f"Not timed: {each}" for each in left_out), *advice])


def _runnable(workload: Workload, contest: Contest, left_out: dict[str, None]) -> list[Case]:
    """The contenders' cases that run here. `left_out` is told why the others do not."""
    cases = []
    for contender in contest.contenders:
        try:
            trial = workload.case(contest.part, contest.phase, contender)
            trial.work(*trial.prepare())
            # A new one, or buffers that the trial has left would not count as its memory.
            cases.append(workload.case(contest.part, contest.phase, contender))
        except (InterpError, RuntimeError) as error:  # Such as no memory, or no compiler.
            name = contender_name(contest.part, contender)
            left_out[f"{name}, on {workload.device} ({first_line(error)})."] = None
    return cases


def _subjects(
    model: Model | None, arch: str | None, hidden: Sequence[int], spec: Mapping[str, Any]
) -> list[Subject]:
    if model is None:
        sizes = [{"hidden_size": size} for size in hidden] or [{}]
        return [
            Subject.of_preset(arch or defaults.BENCH_ARCH, **{**spec, **size}) for size in sizes
        ]
    require_model(model)
    if arch or hidden or spec:
        raise InterpError("A model brings its own sizes. Leave out `arch=`, `hidden=` and `spec=`.")
    return [Subject.of_model(model)]
