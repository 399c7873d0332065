"""A new measure needs no change to any existing file."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import interp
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
