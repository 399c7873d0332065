"""The run folder: its contents, and that nothing in it is ever lost."""

import errno
import json
import signal
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import stats

import interp
from interp.engine.fused.spec_backend import SpecBackend
from interp.measures import adversary
from interp.records import find
from interp.runs import folders
from interp.runs.measuring import Measurer
from tests.helpers import TEXTS, model_of, plain_model, random_texts, reading

pytestmark = pytest.mark.usefixtures("no_report")


def assert_same(actual, expected):
    for table in expected.summary["tables"]:
        pd.testing.assert_frame_equal(
            actual.table(table), expected.table(table), check_exact=False, atol=1e-9, rtol=0
        )
    assert actual.summary | {"command": None} == expected.summary | {"command": None}


def test_the_tables_agree_with_explain_and_the_summary_with_the_tables(run, model, labelled):
    texts, labels = map(list, zip(*labelled, strict=True))
    results = interp.explain(model, texts)
    columns = ["example", "position", "token", "attention", "ig"]
    pd.testing.assert_frame_equal(
        run.tokens[columns], results.to_frame()[columns], check_dtype=False
    )
    assert run.examples["prediction"].tolist() == [each.prediction for each in results]
    assert run.summary["accuracy"]["mean"] == pytest.approx(
        np.mean(run.examples["prediction"] == labels)
    )
    taus = pd.Series(
        [stats.kendalltau(each.scores["attention"], abs(each.scores["ig"]))[0] for each in results]
    )
    pair = {"measure": "kendall", "first": "attention", "second": "ig"}
    assert find(run.summary["agreement"], **pair)["mean"] == pytest.approx(taus.mean(), abs=1e-5)
    wrong = taus[(run.examples["prediction"] != labels).to_numpy(bool)]
    assert find(run.summary["splits"], group="wrong", **pair)["mean"] == pytest.approx(
        wrong.mean(), abs=1e-5
    )
    assert (
        run.tokens.dropna(subset="loo")["example"].nunique() == run.summary["data"]["sampled"] == 22
    )
    assert run.summary["trust"]["captum_check"]["difference"] < 1e-4


def test_word_weights(run):
    tokens = run.tokens.assign(
        weight=run.tokens["attention"] * run.tokens.groupby("example")["token"].transform("size")
    )
    expected = tokens.groupby("token")["weight"].mean()
    np.testing.assert_allclose(
        run.words.set_index("token")["attention"].sort_index(), expected, rtol=1e-5
    )


def test_a_limit_is_a_fair_sample_of_sorted_data(model, tmp_path):
    data = [(text, index >= 200) for index, text in enumerate(random_texts(400))]
    run = interp.analyze(
        model, interp.Data(data, labels=["False", "True"]), tmp_path, limit=60, sample=0
    )
    assert len(run.examples) == 60 and 20 < run.examples["label"].sum() < 40
    assert run.examples["text"].tolist() == [data[row][0] for row in run.examples["example"]]


def test_a_fused_engine_that_disagrees_with_captum_stops_the_run(model, tmp_path, monkeypatch):
    honest = SpecBackend._backward
    monkeypatch.setattr(
        SpecBackend,
        "_backward",
        lambda *arguments: tuple(1.1 * part for part in honest(*arguments)),
    )
    with pytest.raises(interp.InterpError, match=r"differ by (9\.9|10\.0)%"):
        interp.analyze(model, TEXTS, tmp_path, device="cpu")
    assert len(interp.analyze(model, TEXTS, tmp_path, engine="captum").tables.analysed) == 4


def test_bad_texts_are_recorded_and_the_run_goes_on(tmp_path):
    plain = plain_model()
    module = plain.__class__(plain.spec)

    def poisoned(module, ids, lengths, mask):
        return [part * (torch.nan if ids.shape[1] == 3 else 1.0) for part in module(ids)]

    model = interp.wrap(
        module,
        vocab=model_of(plain).vocabulary,
        tokenizer=str.split,
        call=poisoned,
        lift=False,
    )
    run = interp.analyze(
        model,
        [(TEXTS[0], 1), (" ", 0), ("w1 w2 w3", 0), (TEXTS[3], 0)],
        tmp_path,
        methods="ig",
        sample=0,
    )
    assert [cause and cause[:18] for cause in run.examples["failure"].fillna("")] == [
        "",
        "The text is empty.",
        "The model's output",
        "",
    ]
    assert run.summary["data"]["failed"] == 2 and run.summary["accuracy"]["n"] == 2
    assert set(run.tokens["example"]) == {0, 3}


def test_a_run_in_which_every_text_fails_is_an_error_and_leaves_the_folder_free(model, tmp_path):
    with pytest.raises(interp.InterpError, match=r"No text could be analysed\. The text is empty"):
        interp.analyze(model, ["", " "], tmp_path)
    assert len(interp.analyze(model, TEXTS, tmp_path, sample=0).examples) == 4


@pytest.mark.parametrize("writes", [0, 2, 5, 7, 9, 13, 16])
def test_a_full_disk_at_any_write_loses_nothing(
    writes, run, model, labelled, tmp_path, monkeypatch
):
    remaining = iter(range(writes + 1))

    def fsync(descriptor):
        if next(remaining, None) is None:
            raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(OSError):
        patch.setattr("os.fsync", fsync)
        interp.analyze(model, labelled, tmp_path, sample=22)
    assert_same(interp.analyze(model, labelled, tmp_path, sample=22), run)
    assert {path.name for path in tmp_path.glob(".*")} <= {".lock"}


def test_after_a_kill_only_the_rest_is_computed(
    run, model, checkpoint, labelled, tmp_path, monkeypatch
):
    script = f"""
import os, interp, interp.measures.adversary
interp.measures.adversary.STEPS = {adversary.STEPS}
def progress(task, done, total):
    if task == "Attributions":
        os.kill(os.getpid(), {int(signal.SIGKILL)})
model = interp.load({str(checkpoint)!r})
interp.analyze(model, {labelled!r}, {str(tmp_path)!r}, sample=22, progress=progress)
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == -signal.SIGKILL
    with pytest.raises(interp.InterpError, match="unfinished"):
        interp.write_report(tmp_path)
    sizes, block = [], Measurer.block
    monkeypatch.setattr(
        Measurer,
        "block",
        lambda self, rows, sampled: sizes.append(len(rows)) or block(self, rows, sampled),
    )
    assert_same(interp.analyze(model, labelled, tmp_path, sample=22), run)
    interp.analyze(model, labelled, tmp_path, sample=22)
    assert sizes == [58]


def test_results_do_not_depend_on_the_number_of_threads(tmp_path):
    model, earlier, runs = interp.load("imdb-bigru", max_tokens=60), torch.get_num_threads(), []
    try:
        for threads in (1, 3):
            torch.set_num_threads(threads)
            runs.append(
                interp.analyze(
                    model, "imdb", tmp_path / str(threads), limit=30, sample=8, device="cpu"
                )
            )
            runs[-1].summary["trust"].pop("captum_check")  # Captum's own rounding does.
    finally:
        torch.set_num_threads(earlier)
    assert_same(*runs)


@pytest.mark.parametrize(
    "change,named",
    [
        ({"data": TEXTS[:3]}, "data"),
        ({"baseline": "mean"}, "baseline"),
        ({"model": model_of(plain_model(1))}, "model"),
    ],
)
def test_another_run_is_never_overwritten_unasked(model, change, named, tmp_path):
    first = {"model": model, "data": TEXTS, "out": tmp_path, "sample": 2}
    before = interp.analyze(**first).summary
    with pytest.raises(interp.InterpError, match=f"differs in '{named}'.*overwrite=True"):
        interp.analyze(**first | change)
    assert interp.Run(tmp_path).summary == before
    assert interp.analyze(**first | change | {"sample": 0}, overwrite=True).faithfulness.empty


def test_unrelated_files_are_never_touched(run, model, tmp_path):
    (tmp_path / "thesis.txt").write_text("mine")
    with pytest.raises(interp.InterpError, match=r"thesis\.txt"):
        interp.analyze(model, TEXTS, tmp_path)
    with pytest.raises(interp.InterpError, match=r"thesis\.txt"):
        interp.write_report(run, out=tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["thesis.txt"]
    interp.analyze(model, TEXTS, tmp_path, sample=0, overwrite=True)
    assert (tmp_path / "thesis.txt").read_text() == "mine"


def test_two_processes_cannot_write_one_run(checkpoint, tmp_path):
    command = [
        sys.executable,
        "-c",
        "from interp.cli.main import main; main()",
        "analyze",
        checkpoint,
        "--data",
        "toy",
        "--out",
        tmp_path,
        "--overwrite",
    ]
    with folders.locked(tmp_path):
        done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 1 and "Another process is writing" in done.stderr


def test_a_newer_run_is_refused(model, tmp_path):
    interp.analyze(model, TEXTS, tmp_path, sample=0)
    for name in ("run.json", "summary.json"):
        (tmp_path / name).write_text(json.dumps({"format_version": 99}))
    for action in (
        lambda: interp.write_report(tmp_path),
        lambda: interp.analyze(model, TEXTS, tmp_path),
    ):
        with pytest.raises(interp.InterpError, match=r"format version 99.*Upgrade"):
            action()


def test_another_tokenizer_function_is_another_run(model, tmp_path):
    interp.analyze(reading(model, tokenizer=lambda text: text.split()), TEXTS, tmp_path, sample=0)
    with pytest.raises(interp.InterpError, match="differs in"):
        interp.analyze(
            reading(model, tokenizer=lambda text: text.split()[::-1]), TEXTS, tmp_path, sample=0
        )


def test_progress_counts_the_texts_of_each_block(model, labelled, tmp_path, no_report, monkeypatch):
    monkeypatch.setattr("interp.runs.analysis.USUAL_SIZE", model.network.size // 24)
    told = []
    interp.analyze(
        model, labelled[:20], tmp_path, sample=5, progress=lambda *each: told.append(each)
    )
    sample, rest = ([each[1:] for each in told if word in each[0]] for word in ("sample", "Attrib"))
    assert sorted(set(sample)) == [(0, 5), (2, 5), (4, 5), (5, 5)]
    assert sorted(set(rest)) == [(0, 15), (10, 15), (15, 15)]
