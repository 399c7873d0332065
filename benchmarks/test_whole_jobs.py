"""Start-up, and whole jobs against an earlier release. Each runs in a process of its own."""

import multiprocessing
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import pytest

from benchmarks import public_jobs
from tests.helpers import ROOT

pytestmark = pytest.mark.cpu_only


def test_start_up(timer):
    def run(*command):
        return lambda _: subprocess.run(command, capture_output=True, text=True, check=True).stdout

    program = Path(sys.executable).with_name("interp")
    ways = {
        "interp": run(program, "explain", "imdb-bilstm", "A dull plot, but a wonderful cast."),
        "import torch": run(sys.executable, "-c", "import torch"),
    }
    assert "wonderful" in timer(ways, [0], size=len, suite="start-up", case="explain")["interp"]


@pytest.fixture(scope="module")
def releases(pytestconfig):
    if not (earlier := pytestconfig.getoption("earlier")):
        pytest.skip("Pass --earlier with a checkout of a release")
    spawn = multiprocessing.get_context("spawn")
    with (
        ProcessPoolExecutor(1, spawn, public_jobs.use_checkout, (ROOT,)) as ours,
        ProcessPoolExecutor(1, spawn, public_jobs.use_checkout, (earlier,)) as theirs,
    ):
        yield {"interp": ours, "the earlier release": theirs}


def time_job(timer, releases, job, checkpoint, count):
    def run(pool, reviews):
        return pool.submit(job, checkpoint, len(reviews)).result()

    ways = {name: partial(run, pool) for name, pool in releases.items()}
    labels = {"suite": f"{job.__name__}, by release", "case": Path(checkpoint).stem}
    return timer(
        ways, range(count), size=len, short=range(0), once=job is not public_jobs.explain, **labels
    )


def test_integrated_gradients(timer, releases, checkpoint):
    ours, theirs = time_job(timer, releases, public_jobs.explain, checkpoint, 200).values()
    assert max(abs(a - b).sum() / abs(b).sum() for a, b in zip(ours, theirs, strict=True)) < 0.02


def test_analysis(timer, releases, checkpoint):
    assert set(time_job(timer, releases, public_jobs.analyze, checkpoint, 300).values()) == {300}


def test_repair(timer, releases):
    assert set(time_job(timer, releases, public_jobs.repair, "imdb-bilstm", 1).values()) == {1}
