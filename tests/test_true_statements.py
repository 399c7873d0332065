"""Counts, exit codes, advice and files say only what is so."""

import errno
import re
from itertools import count, permutations

import pytest
from scipy.stats import binomtest

import interp
from interp.report import exports, palette
from interp.report.pages import render
from interp.runs.comparison import Comparison
from interp.runs.ground_truth import _recommendation
from tests.constructed import constructed, keyword_texts
from tests.helpers import ROOT, TEXTS, reading


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path: path.read_bytes() for path in files if ".next" not in path.parts}


class TestCounts:
    def test_a_share_is_of_the_texts_that_it_was_measured_on(self, model, labelled, tmp_path):
        data = [(text, label if at % 4 else None) for at, (text, label) in enumerate(labelled)]
        run = interp.analyze(model, data, tmp_path, limit=40, sample=9)
        page, right = run.page.read_text(), run.examples["correct"].dropna()
        assert "Read 80 texts" in page and "40 texts of those were analysed" in page
        assert re.search(rf"right on {right.mean():.1%} \(.*?\) of {len(right)} labelled", page)
        assert (run.cues["labelled"] + run.cues["labelled_elsewhere"] == len(right)).all()
        for name, table in exports.tables_of(page).items():
            shares = [
                cell for row in table.rows for cell in row if re.fullmatch(r"\S+%", cell.value())
            ]
            uncounted = [cell for cell in shares if not (cell.is_heading or "n" in cell.details())]
            assert name == "words" or not uncounted, name
        assert f"shares below are of {len(run.tokens)} tokens" in page

    def test_without_labels_each_prediction_is_counted(self, cli, tmp_path):
        interp.save(constructed(), "m")
        (tmp_path / "a.txt").write_text("\n".join(text for text, _ in keyword_texts(7)))
        out = cli("analyze", "m", "--data", "a.txt", "--sample", 0, "--out", "run").out
        for shown in (" ".join(out.split()), (tmp_path / "run" / "report.html").read_text()):
            assert "predicts negative for 4 texts and positive for 3 texts" in shown

    def test_all_or_none_of_a_few_texts_is_no_certainty(self, tmp_path, no_report):
        runs = [interp.analyze(constructed(), keyword_texts(6), tmp_path / n) for n in "ab"]
        wilson = binomtest(6, 6).proportion_ci(method="wilson").low
        compared = Comparison(runs).summary
        for share in (
            runs[0].summary["accuracy"],
            compared["pairs"][0]["same_prediction"],
            compared["models"]["a"]["accuracy"],
        ):
            assert (share["mean"], share["low"]) == pytest.approx((1, wilson), abs=1e-5)
        flips = runs[0].summary["attention_tests"]["uniform_flips"]
        assert (flips["mean"], flips["high"]) == pytest.approx((0, 1 - wilson), abs=1e-5)

    def test_every_method_is_in_the_figure_of_agreement(self, model, labelled, tmp_path, no_report):
        methods = ["ig", "grad-x-input", "grad-norm", "loo", "attention-x-value"]
        run = interp.analyze(model, labelled, tmp_path, methods=methods, sample=5)
        assert len(run.figures()["agreement-distribution"].axes[0].get_yticklabels()) == 5


@pytest.mark.parametrize(
    "change,reason",
    [
        (lambda rows: rows, None),
        (lambda rows: [(text, 1 - label) for text, label in rows], "no better than chance"),
        (lambda rows: rows + [(" ", 1)] * 360, "Left out: 360 of 400 texts"),
        (lambda rows: [(text + " odd" * 40, label) for text, label in rows], "are unknown"),
    ],
)
def test_a_gate_does_not_pass_on_a_broken_run(change, reason, cli, tmp_path, no_report):
    interp.save(constructed(), "m")
    rows = [f"{text},{label}" for text, label in change(keyword_texts(40))]
    (tmp_path / "a.csv").write_text("\n".join(["text,label", *rows]))
    outcome = cli("analyze", "m", "--data", "a.csv", "--methods", "ig", "--require", "faithful")
    assert "Yes: attention" in outcome.out and outcome.code == (3 if reason else 0)
    assert not reason or reason in outcome.err


def test_capital_letters_are_no_fault_of_a_model_that_knows_some(tmp_path, no_report):
    model = constructed()
    tokens = [*model.vocabulary.tokens[:-3], "Rome", "Paris", "Oslo"]
    cased = reading(model, vocabulary=interp.vocabulary(tokens))
    run = interp.analyze(cased, ["W1 w9 w8 w7 w6 w5 w4 w9"], tmp_path, sample=0)
    assert run.cautions == []


class TestNothingIsLost:
    def test_a_full_disk_at_any_write_leaves_the_old_run_and_its_page(
        self, model, tmp_path, monkeypatch
    ):
        def one_figure(view):
            return {"words": figure}

        figure = interp.analyze(model, TEXTS, tmp_path, sample=0).figures()["words"]
        monkeypatch.setattr("interp.report.run_page.run_figures", one_figure)
        before = contents(tmp_path)

        def fsync(descriptor):
            if next(writes, None) is None:
                raise OSError(errno.ENOSPC, "No space left on device")

        for allowed in count():
            writes = iter(range(allowed))
            with monkeypatch.context() as patch:
                patch.setattr("os.fsync", fsync)
                try:
                    run = interp.analyze(model, TEXTS[:3], tmp_path, sample=0, overwrite=True)
                    break
                except OSError:
                    assert contents(tmp_path) == before
        assert allowed > 5 and len(run.examples) == 3 and "3 texts" in run.page.read_text()
        assert [path.name for path in (tmp_path / "figures").iterdir()] == ["words.png"]

    @pytest.mark.parametrize("job", ["train", "analyze", "plant", "bench"])
    def test_a_file_that_appears_meanwhile_is_kept_and_so_is_the_result(
        self, job, model, labelled, tmp_path, monkeypatch
    ):
        monkeypatch.setattr("interp.bench.page.benchmark_figures", lambda *tables: {})
        out, small = tmp_path / "out", {"epochs": 2, "spec": {"hidden_size": 4}}
        mine = out if job == "train" else out / "report.html"
        many = [(f"{text} w{at}", label) for at in (1, 2) for text, label in labelled]
        jobs = {
            "train": lambda **o: interp.train("bilstm-dot", labelled, out=out, **small, **o),
            "analyze": lambda **o: interp.analyze(model, TEXTS, out, sample=0, **o),
            "plant": lambda **o: interp.plant("bilstm-dot", many, out, **small, **o),
            "bench": lambda **o: interp.benchmark(model, out, batches=[1], lengths=[3], **o),
        }
        with pytest.raises(interp.InterpError, match=r"was kept\. The result is in .*out-2"):
            jobs[job](progress=lambda *_: mine.write_text("mine"))
        assert mine.read_text() == "mine"
        if job == "train":
            assert interp.load(tmp_path / "out-2").classes == ("0", "1")
        else:
            assert "<html" in (tmp_path / "out-2" / "report.html").read_text()
        assert job != "analyze" or len(interp.Run(tmp_path / "out-2").examples) == 4

    def test_explain_keeps_such_a_file_too(self, cli, checkpoint, tmp_path, monkeypatch):
        def render_slowly(*arguments, **context):
            (tmp_path / "a.html").write_text("mine")
            return render(*arguments, **context)

        monkeypatch.setattr("interp.results.render", render_slowly)
        assert cli("explain", checkpoint, "w1 w2", "--html", "a.html").code == 1
        assert (tmp_path / "a.html").read_text() == "mine"
        assert "w1" in (tmp_path / "a-2.html").read_text()


def test_advice_on_a_page_is_spelled_as_the_user_works(cli, tmp_path):
    run = interp.analyze(constructed(False), keyword_texts(40), "run", methods="ig")
    assert "<code>interp.repair()</code>" in run.page.read_text()
    cli("report", "run")
    page = run.page.read_text()
    assert "<code>interp repair</code>" in page and "<code>--methods ig</code>" in page
    assert "<code>interp.repair()</code>" in interp.write_report(run).page.read_text()


def test_methods_that_tie_on_a_planted_shortcut_are_all_named():
    def row(method, mean):
        precision = {"mean": mean, "low": mean - 0.02, "high": mean, "n": 99}
        return {"method": method, "precision": precision}

    for tied in permutations(["ig", "loo"]):
        found = _recommendation([*(row(each, 1.0) for each in tied), row("attention", 0.5)])
        assert all(name in found["headline"] for name in ("integrated", "leave-one-out", "tied"))
        assert "in 99 texts" in found["advice"] and "Attention finds 50%" in found["advice"]


@pytest.mark.parametrize("colour", [palette.ORANGE, palette.BLUE, palette.PURPLE])
def test_the_dark_theme_keeps_words_legible_on_a_full_colour(colour):
    css = (ROOT / "interp/report/templates/styles/page.css").read_text().split("dark)")[1]
    shade = float(re.search(r"--shade: ([\d.]+)", css)[1])
    paper, ink = (bytes.fromhex(re.search(rf"--{n}: #(\w+)", css)[1]) for n in ("paper", "ink"))

    def luminance(rgb):
        linear = [((part / 255 + 0.055) / 1.055) ** 2.4 for part in rgb]
        return 0.2126 * linear[0] + 0.7152 * linear[1] + 0.0722 * linear[2]

    under = [shade * own + (1 - shade) * back for own, back in zip(colour, paper, strict=True)]
    assert (luminance(ink) + 0.05) / (luminance(under) + 0.05) >= 4.5
