"""Times a case with the product's stopwatch, and hands the rounds to pytest-benchmark."""

import pytest
import torch

from interp.bench.stopwatch import Case, Patience, time_case

LONG_JOB_TOKENS = 100_000


class Timer:
    def __init__(self, benchmark, grid, device):
        self.benchmark, self.grid, self.device = benchmark, grid, torch.device(device)

    def __call__(self, work, *, tokens, flop=None, warm_up=None, **labels):
        """Time `work()` and return its result."""
        return self.time(Case(labels, work, tokens, flop, warm_up=warm_up))

    def time(self, case):
        if self.benchmark.disabled:
            return self.benchmark(lambda: case.work(*case.prepare()))
        patience = self.grid.patience
        if case.warm_up and case.tokens > LONG_JOB_TOKENS:
            patience = Patience(1, 0, 0)
        timing = time_case(case, self.device, patience)
        self.benchmark.group = "{suite}: {case}".format(**case.labels)
        self.benchmark.extra_info.update(timing.facts)
        # pytest-benchmark has no public way to go on until the rounds are steady.
        self.benchmark._mode = "stopwatch"
        rounds = self.benchmark._make_stats(1)
        for seconds in timing.seconds:
            rounds.update(seconds)
        return timing.result

    def require_useful(self, contender, texts):
        """Of the two ways to run Captum, skips one that cannot be the faster here."""
        shared = self.device.type == "cpu" and texts > 1 and self.grid.patience.seconds
        if "worker" in contender and not shared:
            pytest.skip("Worker processes are timed on several texts on the CPU, in a real grid")
        if "threads" in contender and shared and not self.grid.thorough:
            pytest.skip("On several texts a worker a core is faster; --grid full times both")
