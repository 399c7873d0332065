"""`interp bench`, the answers on its page, and the suite's commands as the manual types them."""

import json
import os
import re
import shlex
import subprocess
import sys

import pandas as pd
import pytest
import torch

import interp
from interp.bench import answers
from interp.bench.cases import Subject, Workload
from interp.bench.changes import changes_between
from interp.bench.stopwatch import Case, Patience, time_cases
from interp.bench.timings import OURS, results_table
from tests import habits
from tests.helpers import ROOT, model_of, plain_model, random_choices


@pytest.fixture
def quick(monkeypatch):
    monkeypatch.setattr("interp.api.benchmarking.Patience", lambda: Patience(2, 0, 0))
    monkeypatch.setattr("interp.bench.page.benchmark_figures", lambda *tables: {})


def timed(contender, batch, ms, spread=0.01, hidden=128, **others):
    labels = {"suite": "rnn", "case": "BiGRU", "phase": "forward", "device": "cpu", "length": 256}
    labels |= {"contender": contender, "batch": batch, "hidden": hidden} | others
    low, high = (ms * (1 + side * spread) / 1e3 for side in (-1, 1))
    stats = {"median": ms / 1e3, "min": low, "q1": low, "q3": high, "rounds": 9}
    return {"extra_info": labels | {"tokens_per_second": batch * 256e3 / ms}, "stats": stats}


def test_the_fastest_exact_variant_and_where_throughput_stops_growing():
    cases = [timed(OURS, batch, ms) for batch, ms in ((1, 5), (8, 10), (32, 38))]
    cases += [timed("packed", 1, 4), timed("packed", 8, 10.1), timed("padded (inexact)", 8, 1)]
    small, large = answers.fastest(results_table([*cases, timed(OURS, 1, 1, hidden=8)]))
    assert large.subject == "RNN: BiGRU, 128 units, on CPU" and len(small.cells) == 1
    assert {size[0]: (cell["names"], cell["seconds"]) for size, cell in large.cells.items()} == {
        1: (["packed"], 0.004),
        8: (["fused (attn-interp)", "packed"], 0.01),
        32: (["fused (attn-interp)"], 0.038),
    }
    assert large.saturation == {256: 8} and small.saturation == {256: None}


def test_only_what_got_slower_beyond_its_noise_is_named(cli, tmp_path, quick):
    files = {
        "a.json": [timed(OURS, batch, 10) for batch in (1, 8, 32)],
        "b.json": [timed(OURS, 1, 10.5), timed(OURS, 8, 20), timed(OURS, 32, 15, spread=0.4)],
    }
    for name, cases in files.items():
        (tmp_path / name).write_text(json.dumps({"benchmarks": cases}))
    (slower,) = changes_between(*map(results_table, files.values())).slower
    assert slower["batch"] == 8 and slower["times"] == pytest.approx(2)
    assert cli("bench-report", *files, "--out", "out").code == 0
    page = (tmp_path / "out" / "report.html").read_text()
    assert slower["name"] in page and "1 of 6 cases are noisy" in page
    (tmp_path / "b.json").write_text(json.dumps({"benchmarks": files["a.json"]}))
    assert "--overwrite" in cli("bench-report", *files, "--out", "out").err


def compared(tmp_path, before, after):
    paths = [tmp_path / name / "benchmark.json" for name in ("old", "new")]
    for path, cases in zip(paths, (before, after), strict=True):
        path.parent.mkdir()
        path.write_text(json.dumps({"benchmarks": cases}))
    return interp.write_benchmark_report(*paths, out=tmp_path / "out").page.read_text()


@pytest.mark.parametrize("sizes", [[128], [32, 128]])
def test_like_parts_of_other_models_are_compared_and_the_rest_is_counted(sizes, tmp_path, quick):
    same = timed(OURS, 1, 1, suite="attention", case="dot")
    before = [timed(OURS, batch, 10, hidden=size) for batch in (1, 8) for size in sizes]
    after = [timed(OURS, 1, 20, hidden=size, case="BiGRU of 2 layers") for size in sizes]
    page, count = compared(tmp_path, [same, *before], [same, *after]), len(sizes)
    assert f"{count} of them got slower" in page and "No case got slower" not in page
    assert f"{count + 1} cases could be compared" in page and f"Left out: {count} case" in page
    assert "“RNN: BiGRU of 2 layers, 128 units” is compared with “RNN: BiGRU, 128 units”" in page


def test_each_time_is_traceable_to_its_file(tmp_path, quick):
    before = [timed(OURS, 1, 10, threads=2), timed("packed", 1, 3, threads=2)]
    page = compared(tmp_path, before, [timed(OURS, 1, 7, threads=8)])
    old, new = page.split(", in <bdi>old/benchmark.json")[1].split(", in <bdi>new/benchmark.json")
    assert "<b>3 ms</b>" in old and "<b>7 ms</b>" in new and "<b>3 ms</b>" not in new
    assert "number of threads: 2 before, and 8 now" in page and "Nothing is known of the" in page
    times = pd.read_csv(tmp_path / "out" / "timings.csv").groupby("file")["median_ms"].agg(list)
    assert times.to_dict() == {"old/benchmark.json": [10, 3], "new/benchmark.json": [7]}


def test_contenders_take_turns_until_none_is_noisy(monkeypatch):
    def rounds(first, second, turn=0):
        clock, order = [0], []
        monkeypatch.setattr("interp.bench.stopwatch.time.perf_counter", lambda: clock[0])

        def case(name, durations):
            def work():
                order.append(name)
                clock[0] += durations.pop(0)

            return Case({}, work, 1)

        cases = [case("a", [9, *first]), case("b", [9, *second])]
        timings = time_cases(cases, torch.device("cpu"), Patience(3, turn, 100))
        return "".join(order[2:]), *(each.seconds for each in timings)

    assert rounds([1, 1, 1], [2, 2, 2]) == ("ababab", [1, 1, 1], [2, 2, 2])
    assert rounds([2] * 5, [1, 3, 1, 1, 1]) == ("ab" * 5, [2] * 5, [1, 3, 1, 1, 1])
    assert rounds([3, 1, 1] * 3, [5] * 3, turn=5) == ("aaab" * 3, [1, 1, 1], [5, 5, 5])


@pytest.mark.parametrize("seed", range(12))
def test_every_exact_contender_computes_what_the_model_does(seed):
    subject = Subject.of_model(model_of(plain_model(seed, **random_choices(seed))))
    workload = Workload(subject, torch.device("cpu"), 3, 7)
    for part, _, contenders in subject.contests(["packed"]):
        real = workload.present if part == "rnn" else slice(None)
        exact = [name for name in contenders if "inexact" not in name]
        ours, *others = (workload.way(part, name)[0]()[real] for name in exact)
        for theirs in others:
            torch.testing.assert_close(theirs, ours, atol=1e-5, rtol=0)


def test_bench_times_a_checkpoint_or_sizes(cli, checkpoint, model, quick, tmp_path):
    grid = ["--batches", "1,3", "--lengths", "5", "--devices", "cpu", "--out", "out"]
    assert "milliseconds" in cli("bench", checkpoint, *grid).out
    table = pd.read_csv("out/timings.csv")
    assert set(table["hidden"]) == {model.classifier.spec.hidden_size}
    assert set(table["suite"]) == {"attention", "rnn", "classifier"} and table["median_ms"].all()
    assert "--overwrite" in cli("bench", *grid).err
    sizes = "--hidden 4,6 --layers 2 --arch bigru-additive --contenders bfloat16 --overwrite"
    assert cli("bench", *grid, *sizes.split()).code == 0
    table = pd.read_csv("out/timings.csv")
    assert set(table["hidden"]) == {4, 6} and "BiGRU of 2 layers" in set(table["case"])
    assert "bfloat16 (inexact)" in set(table["contender"]) - {"packed"}
    assert cli("bench-report", "out/benchmark.json").code == 0
    for wrong in (["--batches", "x"], ["--batches", "0"], [checkpoint, "--hidden", "4"]):
        assert cli("bench", *wrong).code == 1


@pytest.mark.parametrize("kind", [habits.NormedHead, habits.Document, habits.FillsATensor])
def test_bench_times_a_module_without_a_spec(kind, quick, tmp_path):
    model = habits.wrapped(habits.built(kind))
    written = interp.benchmark(model, tmp_path, batches=[2], lengths=[25], devices=["cpu"])
    own = pd.read_csv(tmp_path / "timings.csv").query("contender == 'your module'")
    assert list(own["phase"]) == ["forward", "forward and backward"], written.advice


def test_the_suites_documented_options_work_from_the_root(tmp_path):
    manual = (ROOT / "docs" / "performance.md").read_text().split("| Option of the suite")[1]
    options = " ".join(re.findall(r"`(--[^`]+)`", manual.split("\n\n")[0]))
    command = [sys.executable, "-m", "pytest", "--benchmark-only", "--collect-only", "-q"]
    command += shlex.split(options.replace("FILE", "imdb-bigru"))
    alone = {name: value for name, value in os.environ.items() if "XDIST" not in name}
    done = subprocess.run(command, env=alone, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0 and "--grid" in options, done.stdout + done.stderr
    assert "cpu-32-500" in done.stdout and "tests/" not in done.stdout
