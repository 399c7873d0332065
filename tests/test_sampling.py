"""The sample grows until the level is settled, and a doubt is never passed off as an answer."""

import math
from collections import Counter

import numpy as np
import pandas as pd
import pytest

import interp
from interp.measures.influence import influence_totals
from interp.measures.levels import standing_of
from interp.measures.sampling import STAGES, is_settled
from interp.runs.store import Store
from tests.constructed import constructed, keyword_texts

pytestmark = pytest.mark.usefixtures("no_report")


def simulated(random, recall=0.8, blind=0.0, decided=0.0):
    """Rows of the influence table. One hidden word decides a share `decided` of the texts."""
    count = STAGES[-1]
    is_decided = random.random(count) < decided
    return pd.DataFrame(
        {
            "example": range(count),
            "word": np.where(is_decided, "marker", np.arange(count).astype(str)),
            "recall": random.normal(recall, 0.25, count),
            "blind_spot": (is_decided | (random.random(count) < blind)).astype(float),
            "flips": is_decided,
        }
    ).assign(change=1.0, stands_out=True, level="partly", unevenness=0.5, follows_words=0.5)


def analysed(rows):
    size = next((size for size in STAGES if is_settled(rows[:size], 0)), STAGES[-1])
    return standing_of(influence_totals(rows[:size], 0), size)


@pytest.mark.parametrize("truth", [{"recall": 0.62}, {"decided": 0.045}], ids=str)
def test_two_settled_analyses_near_a_threshold_seldom_disagree(truth):
    random = np.random.default_rng(0)
    standings = [analysed(simulated(random, **truth)) for _ in range(200)]
    settled = Counter(each.level for each in standings if not each.between)
    assert sum(settled.values()) >= 30 and set(settled) <= {"faithful", "partly"}
    assert settled["faithful"] * settled["partly"] / math.comb(settled.total(), 2) < 0.05


def test_a_missed_word_that_decided_one_text_keeps_the_sample_growing():
    rows = simulated(np.random.default_rng(0))[:250]
    assert is_settled(rows, 0)
    rows.loc[7, ["blind_spot", "flips"]] = 1.0, True
    assert not is_settled(rows, 0)


@pytest.mark.parametrize("shown,size", [(True, 96), (False, 50)])
def test_a_plain_case_takes_few_texts(shown, size, tmp_path):
    run = interp.analyze(constructed(shown), keyword_texts(130), tmp_path, methods="ig")
    assert run.summary["data"]["sampled"] == run.summary["settings"]["sample"] == size
    assert run.examples["sampled"].sum() == len(run.table("influence")) == size
    assert len(run.examples) == 130 and not run.verdict["borderline"]
    assert "The sample could grow" in run.methods_paragraph


def close_case():
    """A hidden word decides 2.4% of the texts, and the threshold is 2%."""
    return constructed(marker_shown=False), keyword_texts(450, marked=0.024, fillers=8)


def test_a_close_case_takes_more_and_survives_an_interruption(tmp_path, monkeypatch):
    def interrupt(task, done, total):
        if done >= 200:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        interp.analyze(*close_case(), tmp_path, methods="ig", progress=interrupt)
    added, add_block = [], Store.add_block
    monkeypatch.setattr(Store, "add_block", lambda *a: added.append(a[1]) or add_block(*a))
    run = interp.analyze(*close_case(), tmp_path, methods="ig")
    assert added[0] == 5 and run.summary["data"]["sampled"] == 400 == len(run.table("influence"))
    assert run.verdict["borderline"] and run.verdict["between"] == ["partly", "faithful"]
    assert "between “Yes” and “In part”" in run.verdict["headline"]
    assert "a yes allows under 2%" in run.verdict["findings"][0]["evidence"]
    assert "You can show" not in run.verdict["advice"] and "`sample=450`" in run.verdict["advice"]


def test_a_given_sample_is_exact(tmp_path):
    run = interp.analyze(constructed(False), keyword_texts(130), tmp_path, methods="ig", sample=120)
    assert run.summary["data"]["sampled"] == 120 and "grew" not in run.methods_paragraph
    with pytest.raises(interp.InterpError, match="None or 'auto'"):
        interp.analyze(constructed(), keyword_texts(9), tmp_path, sample="some")


def test_a_gate_does_not_pass_on_a_doubt(cli, tmp_path):
    interp.save(constructed(), "m")
    (tmp_path / "a.txt").write_text("\n".join(text for text, _ in keyword_texts(60)))
    command = ["analyze", "m", "--data", "a.txt", "--overwrite", "--sample"]
    # No blind spot in 25 texts still allows one in 13% of all.
    doubt = cli(*command, 25, "--require", "faithful")
    assert doubt.code == 3 and "between faithful and partly" in doubt.err
    assert cli(*command, 25, "--require", "partly").code == 0
    assert cli(*command, "auto", "--require", "faithful").code == 0


def test_a_comparison_does_not_take_a_doubt_for_a_yes(tmp_path):
    runs = [
        interp.analyze(constructed(strength=n), keyword_texts(25), tmp_path / str(n), methods="ig")
        for n in (2, 3)
    ]
    report = interp.write_report(*runs, out=tmp_path / "both")
    assert "do not settle" in report.conclusion["headline"]
    assert report.pooled[0]["borderline"] and "Borderline" in report.pooled[0]["headline"]


def test_no_blind_spot_at_all_is_judged_by_the_usual_interval():
    """Of 50, Wilson's reaches 7% at 95%, and 14% at 99.5%."""
    few = simulated(np.random.default_rng(0))[:96].assign(stands_out=np.arange(96) < 50)
    assert is_settled(few, 0)
    one = simulated(np.random.default_rng(0))[:96].assign(stands_out=np.arange(96) < 80)
    one.loc[0, "blind_spot"] = 1.0
    assert not is_settled(one, 0)


def test_more_texts_are_taken_only_while_they_can_help():
    rows = simulated(np.random.default_rng(0))[:50]
    assert is_settled(rows.assign(stands_out=False), 0)
    assert not is_settled(rows.assign(stands_out=np.arange(50) < 5), 0)
    assert not is_settled(rows[:10].assign(stands_out=False), 0)
