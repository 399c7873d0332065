"""A new measure needs no change to any existing file."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest

import interp
from interp.data.sources import read_corpus
from tests.helpers import TEXTS


class Peak(interp.Measure):
    name, title, costly = "peak", "Peak <weight>", False
    about = "How much attention does the most attended word get?"

    def rows(self, block):
        peaks = [weights.max() for weights in block.scores["attention"]]
        return {"peak": pd.DataFrame({"example": block.examples, "largest": peaks})}


def test_it_gets_a_table_a_summary_and_a_section(model, tmp_path):
    run = interp.analyze(model, TEXTS, tmp_path, measures=[Peak()], sample=2)
    expected = run.tokens.groupby("example")["attention"].max()
    np.testing.assert_array_equal(run.table("peak")["largest"], expected)
    assert run.summary["peak"]["largest"]["mean"] == pytest.approx(expected.mean(), rel=1e-5)
    run.page.unlink()
    script = "import sys, interp; interp.write_report(sys.argv[1])"  # Where the class is unknown.
    subprocess.run([sys.executable, "-c", script, tmp_path], check=True)
    section = run.page.read_text().split('<section id="peak">')[1].split("</section>")[0]
    assert all(
        part in section for part in ("Peak &lt;weight&gt;", Peak.about, f"{expected.mean():.3g}")
    )
    interp.analyze(model, TEXTS, tmp_path, sample=0, overwrite=True)
    assert not (tmp_path / "peak.parquet").exists()


def test_one_that_cannot_run_says_why(model, tmp_path):
    class Picky(Peak):
        def obstacle(self, setup):
            return f"It needs three classes, not {len(setup.model.classes)}."

    run = interp.analyze(model, TEXTS, tmp_path, measures=[Picky()], sample=0)
    assert "Not run. It needs three classes, not 2." in run.page.read_text()
    assert run.table("peak").empty


@pytest.mark.parametrize("name", ["words", "verdict", "tokens", "../x"])
def test_its_name_must_be_new_and_plain(model, name, tmp_path):
    with pytest.raises(interp.InterpError, match="Rename the measure"):
        interp.analyze(model, TEXTS, tmp_path, measures=[type("Named", (Peak,), {"name": name})()])


def test_code_that_changed_for_only_some_texts_is_computed_again(model, labelled, tmp_path):
    doubled = set()

    class Changing(Peak):
        def rows(self, block):
            values = [2.0 if example in doubled else 1.0 for example in block.examples]
            return {"peak": pd.DataFrame({"example": block.examples, "value": values})}

    def analysed(**options):
        return interp.analyze(model, labelled, tmp_path, measures=[Changing()], sample=5, **options)

    def interrupt(task, done, total):
        if task == "Report":
            raise KeyboardInterrupt

    last = read_corpus(interp.Data(labelled), "test").fair_order()[-2:]
    with pytest.raises(KeyboardInterrupt):
        analysed(progress=interrupt)
    for count, example in enumerate(last, 1):
        doubled.add(example)
        assert analysed().table("peak")["value"].sum() == 80 + count


def test_a_column_of_flags_is_a_share(model, tmp_path, no_report):
    class Always(Peak):
        def rows(self, block):
            return {"peak": pd.DataFrame({"example": block.examples, "holds": True})}

    share = interp.analyze(model, TEXTS, tmp_path, measures=[Always()]).summary["peak"]["holds"]
    assert share["low"] == pytest.approx(binomtest(4, 4).proportion_ci(method="wilson").low)


@pytest.mark.parametrize(
    "tables,message",
    [
        (lambda examples: {"Peak": {"example": examples}}, "lower-case name"),
        (lambda examples: {"peak": {"value": examples}}, "a column example"),
        (lambda examples: {"examples": {"length": examples}}, "must give new columns"),
        (lambda examples: {"examples": {"mine": examples[1:]}}, "must give new columns"),
    ],
)
def test_its_tables_must_fit(tables, message, model, tmp_path):
    class Odd(Peak):
        def rows(self, block):
            return {name: pd.DataFrame(each) for name, each in tables(block.examples).items()}

    with pytest.raises(interp.InterpError, match=message):
        interp.analyze(model, TEXTS, tmp_path, measures=[Odd()])
