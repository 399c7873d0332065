"""The paragraph, table, figure and references for a reviewer, and the disclosure of a repair."""

import copy
import re
import shutil
import subprocess

import pandas as pd
import pytest
import safetensors.torch
import torch
from matplotlib.text import Text

import interp
from interp.adopt import repair_mark
from interp.data.builtin import imdb
from interp.report.figures.verdicts import verdict_figure
from interp.report.paper import Paper
from interp.report.references import WORKS
from interp.runs.pooling import pool_seeds
from interp.runs.verdict import judge
from tests.helpers import TEXTS, WORDS
from tests.test_findings import near, summary_of

needs_latex = pytest.mark.skipif(not shutil.which("bibtex"), reason="LaTeX is not installed")


@pytest.fixture(scope="module")
def tuned(tampered_run):
    return tampered_run


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    model, folder = interp.load("imdb-bigru", max_tokens=40), tmp_path_factory.mktemp("plain")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("interp.report.run_page.run_figures", lambda view: {})
        return interp.analyze(model, imdb("test").texts[:24], folder, sample=22)


@pytest.fixture(scope="module")
def compared(run, tuned, tmp_path_factory):
    folder = tmp_path_factory.mktemp("paper")
    interp.write_report(run, tuned, out=folder, formats=["tex", "pdf", "csv"])
    return folder


def says(sheet):
    return " ".join(text.get_text() for text in sheet.findobj(Text))


def test_the_table_has_each_runs_verdict(run, tuned, compared):
    table = pd.read_csv(compared / "tables" / "verdict.csv", dtype=str)
    assert table["Model"][:2].tolist() == [run.summary["model"]["name"], "50% a_b--c (repaired)"]
    for (_, row), each in zip(table.iterrows(), (run, tuned), strict=False):
        verdict = each.verdict
        answer = {"faithful": "yes", "partly": "in part", "unfaithful": "no"}[verdict["level"]]
        assert answer in row["Faithful?"].lower()
        assert float(row["Recall"]) == round(verdict["recall"]["mean"], 2)
        assert row["Blind spots"] == f"{verdict['blind_spots']['mean']:.0%}"
    latex = (compared / "tables" / "verdict.tex").read_text()
    assert r"\caption{Is the attention faithful?" in latex and "c was repaired" in latex
    assert "subtracts that for random words" in (compared / "tables" / "table.tex").read_text()


def test_the_figure_draws_the_means_and_intervals(run, tuned):
    sheet = verdict_figure({"first": run.summary, "second": tuned.summary})
    for axes, key in zip(sheet.axes, ("recall", "blind_spots"), strict=True):
        lines, dots = axes.collections
        for row, each in enumerate((run.verdict[key], tuned.verdict[key])):
            assert dots.get_offsets()[row].tolist() == [each["mean"], row]
            assert lines.get_segments()[row][:, 0].tolist() == [each["low"], each["high"]]
    assert "second (repaired)" in says(sheet) and "first (repaired)" not in says(sheet)


def test_the_paragraph_is_fit_to_paste(run, tuned, compared):
    paragraph = (compared / "methods.txt").read_text()
    for fact in ("scores 0 and the best one 1", "at least 0.6", "under 0.25", "reach 40%"):
        assert paragraph.count(fact) == 1
    assert "22 texts for" in paragraph and "26 texts for 50% a_b--c" in paragraph
    assert "50% a_b--c was repaired" in paragraph and paragraph.count("was repaired") == 1
    assert (
        "DataFrame"
        not in paragraph + tuned.methods_paragraph + tuned.page.read_text().split("<nav>")[0]
    )
    assert "repaired" not in run.methods_paragraph + run.page.read_text().split("</style>")[1]
    cited = set(re.findall(r"\\cite\{(\w+)\}", (compared / "methods.tex").read_text()))
    assert cited == set(re.findall(r"@\w+\{(\w+),", (compared / "methods.bib").read_text()))
    assert len(cited) == 7 and len({work.key for work in WORKS}) == len(WORKS)


def test_every_page_and_figure_discloses_a_repair(model, run, tuned, compared, tmp_path):
    figures = tuned.figures()
    assert len(figures) > 10 and all("Repaired model" in says(each) for each in figures.values())
    assert "Repaired model" in tuned._repr_html_() and "Repaired" not in run._repr_html_()
    for page in (tuned.page, compared / "report.html"):
        assert re.search("Repaired model|was repaired", page.read_text().partition("<section")[0])
    assert "was repaired" in (compared / "comparison.json").read_text()
    assert all("epaired" in path.read_text() for path in tuned.folder.glob("tables/*.tex"))
    interp.save(model.marked_as_repaired(), tmp_path / "plain.safetensors")
    texts = interp.explain(interp.load(tmp_path / "plain.safetensors"), TEXTS[:1])
    assert "Repaired model" in says(texts.figure()) and "Repaired model" in texts.to_html()


def test_a_repair_is_no_seed_of_its_original(run, tuned):
    summaries = {"first": run.summary, "second": copy.deepcopy(tuned.summary)}
    assert not pool_seeds(summaries) and "seeds" not in Paper(summaries).methods.paragraph
    summaries["second"]["model"]["repaired"] = False
    assert pool_seeds(summaries) and "pooled as its seeds" in Paper(summaries).methods.paragraph


@pytest.mark.parametrize(
    "figures,ground",
    [
        ({"influence": {"pattern": "position"}}, "of it depends on position alone"),
        ({"influence": {"decided_unseen": near(0.06)}}, "of it overlooks a word that decides"),
        ({"recall": 0.4}, None),
    ],
)
def test_a_caption_gives_the_ground_that_its_figures_do_not_show(figures, ground):
    summary = summary_of(settings={"fill": None}, **figures)
    paper = Paper({"it": summary | {"verdict": judge(summary)}})
    for caption in (paper.table_caption, paper.figure_caption):
        assert ground in caption if ground else "The attention of" not in caption


def test_runs_can_be_given_names(run, tuned, cli, tmp_path):
    command = "report", run.folder, tuned.folder, "--out", "both", "--names"
    assert "a different name for each" in cli(*command, "Ours,Ours").err
    assert "Tuned was repaired" in cli(*command, "Ours,Tuned").out


@needs_latex
@pytest.mark.parametrize("of", ["run", "comparison"])
def test_the_example_document_compiles(of, tuned, compared, tmp_path):
    folder = shutil.copytree(tuned.folder if of == "run" else compared, tmp_path / "paper")
    latex = ["pdflatex", "-halt-on-error"]
    for command in (latex, ["bibtex"], latex, latex):
        done = subprocess.run([*command, "methods.example"], cwd=folder, capture_output=True)
        log = done.stdout.decode(errors="replace")
        assert done.returncode == 0, log[-2000:]
    assert not re.search(r"Overfull \\hbox \(\d\d", log)
    assert "undefined" not in log and "figures/verdict.pdf" in log.replace("\n", "")


@pytest.mark.parametrize("name", ["weights.pt", "weights.safetensors"])
def test_a_file_of_bare_weights_keeps_the_mark(name, plain, tmp_path):
    path, state = tmp_path / name, plain.state_dict()
    options = {"preset": "bilstm-dot", "vocab": WORDS, "tokenizer": "whitespace"}
    if name.endswith(".pt"):
        torch.save(state, path)
    else:
        safetensors.torch.save_file(state, path)
    assert not interp.import_weights(path, **options).is_repaired
    if name == "weights.pt":
        path.write_bytes(repair_mark.with_mark(path.read_bytes()))
        torch.testing.assert_close(torch.load(path, mmap=True), state)
    else:
        safetensors.torch.save_file(state, path, repair_mark.METADATA)
    assert interp.import_weights(path, **options).is_repaired
