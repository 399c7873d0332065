"""Times contenders with the product's stopwatch, and hands the rounds to pytest-benchmark."""

import torch

from interp.bench.stopwatch import Case, Patience, time_cases

LONG_JOB_TOKENS = 100_000


class Timer:
    def __init__(self, benchmark, grid, device):
        self.benchmark, self.grid, self.device = benchmark, grid, torch.device(device)

    def __call__(
        self, ways, inputs, *, size, short=None, samples=None, flop=None, once=False, **labels
    ):
        """Time `way(inputs)` for each contender, and return their results by name.

        `size(inputs)` counts tokens. A long job warms up on `short` inputs. A contender that is
        named in `samples` is timed on so many of the inputs.
        """

        def case(name, way):
            own = inputs[: (samples or {}).get(name)]
            warm_up = None if short is None else lambda: way(short)
            named = {"batch": len(inputs), "timed_texts": len(own), "contender": name} | labels
            tokens = size(own)
            return Case(named, lambda: way(own), tokens, flop and flop * tokens, warm_up=warm_up)

        return self.time([case(name, way) for name, way in ways.items()], once)

    def time(self, cases, once=False):
        names = [case.labels["contender"] for case in cases]
        if self.benchmark.disabled:
            results = self.benchmark(lambda: [case.work(*case.prepare()) for case in cases])
            return dict(zip(names, results, strict=True))
        is_long = once or (cases[0].warm_up and cases[0].tokens > LONG_JOB_TOKENS)
        timings = time_cases(
            cases, self.device, Patience(1, 0, 0) if is_long else self.grid.patience
        )
        # pytest-benchmark has no public way to record rounds that were timed elsewhere.
        self.benchmark._mode = "stopwatch"
        for name, timing in zip(names, timings, strict=True):
            entry = self.benchmark._make_stats(1)
            entry.name, entry.fullname = f"{entry.name} {name}", f"{entry.fullname} {name}"
            entry.group, entry.extra_info = "{suite}: {case}".format(**timing.facts), timing.facts
            for seconds in timing.seconds:
                entry.update(seconds)
        return {name: timing.result for name, timing in zip(names, timings, strict=True)}

    def ways_of_captum(self, ways, texts):
        """Of the two ways to run Captum, those that can be the faster here."""
        threads, workers = ways.items()
        if self.device.type != "cpu" or texts == 1 or not self.grid.patience.at_most:
            return dict([threads])
        return ways if self.grid.thorough else dict([workers])
