import json
import re
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import jensenshannon
from scipy.stats import kendalltau

import interp
from interp.records import TEXT_NOUNS
from interp.report.comparison_page import _figures, _labels
from interp.runs.comparison import Comparison
from interp.runs.conclusion import conclude, named_cautions
from interp.runs.pairs import read_alike
from interp.stats.intervals import estimates
from tests.helpers import model_of, plain_model, reading


def test_a_comparison_matches_texts_by_content(run, labelled, tmp_path):
    other = model_of(plain_model(1), "other")
    second = interp.analyze(
        other,
        [*labelled[50:10:-1], ("w1 w1 w1 w1", 0)],
        tmp_path / "second",
        methods="ig",
        sample=5,
    )
    page = interp.write_report(run, second, out=tmp_path / "both").page
    summary = json.loads((page.parent / "comparison.json").read_text())
    ours = run.tokens.groupby("example")["attention"]
    expected = [
        jensenshannon(
            ours.get_group(row), interp.explain(other, labelled[row][0])[0].scores["attention"]
        )
        ** 2
        for row in range(11, 51)
    ]
    assert summary["shared_texts"] == 40
    assert "lacks them: 40 texts of tiny and 1 text of other." in summary["differences"][0]
    links = re.findall(r'href="([^"#]*report.html)"', page.read_text())
    assert {(page.parent / link).resolve() for link in links} == {run.page, second.page}
    assert summary["pairs"][0]["attention_jsd"]["mean"] == pytest.approx(
        np.mean(expected), abs=1e-5
    )


def test_runs_that_share_no_tokens_or_no_texts(run, model, labelled, tmp_path):
    cut = interp.analyze(reading(model, max_tokens=1), labelled, tmp_path / "cut", sample=0)
    assert (
        "read the same tokens in 0 of the 80"
        in interp.write_report(run, cut, out=tmp_path / "a").page.read_text()
    )
    apart = interp.analyze(model, ["w1 w1 w1 w1"], tmp_path / "apart", sample=0)
    with pytest.raises(interp.InterpError, match="share no text"):
        interp.write_report(run, apart, out=tmp_path / "b")


def test_a_comparison_loses_no_run_and_matches_no_class_by_guess(
    run, model, labelled, tmp_path, no_report
):
    def analysed(name, **changes):
        own = replace(model, name=f"a long name that every seed shares, {name}", **changes)
        return interp.analyze(own, [text for text, _ in labelled], tmp_path / name, sample=0)

    runs = [run, *map(analysed, "abc"), analysed("cut", domain=replace(model.text, max_tokens=6))]
    comparison = Comparison(runs)
    assert len(_figures(comparison)["compared-attention"].axes[0].get_yticklabels()) == 10
    summary = comparison.summary
    assert summary["models"][model.name]["attention_gain"]["n"] == 22
    assert (
        "cut has 6" in summary["differences"][0]
        and "cut read the same tokens in" in summary["differences"][1]
    )
    names = [("negative", "positive"), ("fresh", "rotten")]
    with pytest.raises(interp.InterpError, match=r"differently.*'fresh', 'rotten'"):
        Comparison([analysed(each[0], classes=each) for each in names])


def test_a_run_that_reads_other_tokens_costs_only_its_own_pairs(run, model, labelled, tmp_path):
    changes = {"same": model, "cut": reading(model, max_tokens=1)}
    runs = [interp.analyze(each, labelled, tmp_path / n, sample=0) for n, each in changes.items()]
    page = interp.write_report(runs[1], run, runs[0], out=tmp_path / "all").page
    pairs = json.loads((page.parent / "comparison.json").read_text())["pairs"]
    assert [pair["attention_jsd"]["n"] for pair in pairs] == [0, 0, 80]
    assert 'id="explorer"' in page.read_text() and "than the rest: cut." in page.read_text()
    assert (page.parent / "figures" / "compared-attention.png").exists()


def test_names_differ_however_long_or_alike(run, tmp_path):
    folders = [tmp_path / "experiment-with-dropout" / seed / "final-run-on-test" for seed in "12"]
    comparison = Comparison([interp.Run(shutil.copytree(run.folder, each)) for each in folders])
    assert list(comparison.runs) == ["1/final-run-on-test", "2/final-run-on-test"]
    names = [f"bilstm-with-dropout-and-glove-seed-{seed}-best-epoch" for seed in (1, 12)]
    assert list(_labels(names).values()) == ["…seed-1…", "…seed-12…"]
    assert len(set(_labels([names[0], f"{names[0]}-repaired"]).values())) == 2


def summary_of(level, recall=0.5, cautions=(), earlier_rule=False):
    estimate = {"mean": recall, "low": recall - 0.05, "high": recall + 0.05, "n": 50}
    verdict = {"level": level, "between": [], "earlier_rule": earlier_rule, "recall": estimate}
    model = {"nouns": TEXT_NOUNS._asdict(), "deviations": []}
    return {"verdict": verdict, "cautions": cautions, "model": model}


def concluded(summaries, same=0.95, apart=0.3, tau=0.5, texts=50, correct=None):
    means = {"same_prediction": same, "attention_jsd": apart, "attention_kendall": tau}
    pair = {
        name: {"mean": mean, "low": mean - 0.01, "high": mean + 0.01, "n": texts}
        for name, mean in means.items()
    }
    return conclude(summaries, [pair], pd.DataFrame(correct), lambda frame: estimates(frame, 0))


@pytest.mark.parametrize(
    "apart,tau,texts,claimed",
    [(0.085, 0.815, 20, True), (0.095, 0.9, 50, False), (0, 0.805, 50, False), (0, 0.9, 19, False)],
)
def test_weights_are_called_alike_only_where_the_numbers_bear_it(apart, tau, texts, claimed):
    summaries = {name: summary_of("partly") for name in "ab"}
    said = concluded(summaries, apart=apart, tau=tau, texts=texts)["sentences"][-1]
    assert ("nearly the same weights" in said) == claimed and f"of {texts} text" in said


@pytest.mark.parametrize(
    "levels,expected",
    [
        (("faithful", "faithful"), "any of these"),
        (("partly", "unfaithful"), "none of these"),
        (("partly", "faithful", "unfaithful"), "attention of b, but not that of a or c."),
        (("inconclusive", "faithful"), "attention of b."),
        (("too-few-texts", "partly"), "Do not rely on the attention of b."),
        (("not-measured", "inconclusive"), "do not settle"),
    ],
)
def test_the_conclusion_names_whose_attention_can_be_shown(levels, expected):
    summaries = {name: summary_of(level) for name, level in zip("abc", levels, strict=False)}
    assert expected in concluded(summaries)["headline"]


def test_the_conclusion_claims_only_clear_differences():
    summaries = {
        "a": summary_of("faithful", 0.8),
        "b": summary_of("faithful", 0.6, earlier_rule=True),
    }
    correct = {"a": [True] * 70 + [False] * 30, "b": [True] * 90 + [False] * 10}
    clear = concluded(summaries, correct=correct)
    said = " ".join(clear["sentences"])
    assert clear["headline"].endswith("attention of a.") and "no settled verdict on b" in said
    assert "ahead" not in said and "b is more accurate than a" in said
    assert "one of several" in said
    summaries["b"] = summary_of("faithful", 0.6)
    assert "clearly ahead of b" in concluded(summaries)["sentences"][0]
    summaries["b"], correct["b"] = summary_of("faithful", 0.75), [False] * 29 + [True] * 71
    said = " ".join(concluded(summaries, 0.6, correct=correct)["sentences"])
    assert "not clearly ahead" in said and "too close" in said and "several" not in said
    summaries["b"]["verdict"]["recall"]["n"] = 6
    few = concluded(summaries, correct={"a": [True] * 6, "b": [False] * 6})["sentences"]
    assert len(few) == 1 and "same prediction" in few[0]


def test_a_lead_within_the_intervals_is_not_claimed():
    summaries = {"a": summary_of("partly", 0.5), "b": summary_of("partly", 0.59)}
    correct = {"a": [True] * 72 + [False] * 28, "b": [False] * 2 + [True] * 68 + [False] * 30}
    correct["b"][-2:] = True, True
    said = " ".join(concluded(summaries, apart=0.105, correct=correct)["sentences"])
    assert "attention of b has the highest recall, 0.59" in said and "not clearly ahead" in said
    assert "too close" in said and "differently" not in said


def test_the_figures_of_a_comparison_are_those_of_the_runs(run, labelled, tmp_path, no_report):
    other = interp.analyze(model_of(plain_model(1), "other"), labelled, tmp_path / "a", sample=10)
    found, shared = Comparison([run, other]).summary, other.examples["sampled"]
    assert (found["shared_sample"], found["aligned_texts"], found["differences"]) == (10, 80, [])
    for name, each in (("tiny", run), ("other", other)):
        drops = each.faithfulness.pivot(index="example", columns="method")["comprehensiveness"]
        gains = drops.sub(drops["random"], axis=0).loc[shared.index[shared]].mean()
        expected = {
            "accuracy": each.examples["correct"].mean(),
            "agreement": each.tables.pair("attention", "ig")["kendall"].mean(),
            "attention_gain": gains["attention"],
            "reference_gain": gains["|ig|"],
            **each.examples[shared][["permutation_change", "adversarial_jsd"]].mean(),
        }
        means = {key: value["mean"] for key, value in found["models"][name].items()}
        assert means == pytest.approx(expected, abs=1e-5)
    shuffled = interp.analyze(
        model_of(plain_model(1), "other"), labelled[::-1], tmp_path / "b", sample=0
    )
    numbered = Comparison([run, shuffled]).texts["other"]
    assert numbered["text"].to_dict() == dict(enumerate(text for text, _ in labelled))
    (pair,) = found["pairs"]
    same = run.examples["prediction"] == other.examples["prediction"]
    assert pair["same_prediction"]["mean"] == pytest.approx(same.mean())
    for key, method in (("attention_kendall", "attention"), ("reference_kendall", "ig")):
        both = (each.tokens[method].abs().groupby(run.tokens["example"]) for each in (run, other))
        taus = [kendalltau(first, second)[0] for (_, first), (_, second) in zip(*both, strict=True)]
        assert pair[key]["mean"] == pytest.approx(np.mean(taus), abs=1e-5)


def test_cautions_name_their_runs():
    own = {"a": ["Both.", "One."], "b": ["Both."]}
    summaries = {name: summary_of("partly", cautions=each) for name, each in own.items()}
    assert named_cautions(summaries) == ["a and b: Both.", "a: One."]


@pytest.mark.parametrize(
    "second,ending",
    [
        (
            (0.97, 0.05, 0.9, 50),
            "95% to 97% of 50 texts, and give the words nearly the same weights.",
        ),
        ((0.95, 0.05, 0.5, 50), "on 95% of 50 texts."),
        ((0.95, 0.3, 0.9, 50), "on 95% of 50 texts."),
        ((0.95, 0.05, 0.9, 19), "on 95% of 50 texts."),
    ],
)
def test_a_claim_holds_for_every_pair(second, ending):
    def pair(*means_and_texts):
        *means, texts = means_and_texts
        found = [{"mean": x, "low": x - 0.01, "high": x + 0.01, "n": texts} for x in means]
        keys = "same_prediction", "attention_jsd", "attention_kendall"
        return dict(zip(keys, found, strict=True))

    summaries = {name: summary_of("partly") for name in "abc"}
    pairs = [pair(0.95, 0.05, 0.9, 50), pair(*second)]
    assert conclude(summaries, pairs, pd.DataFrame(), None)["sentences"][-1].endswith(ending)


def test_the_explorer_takes_the_runs_that_read_alike():
    aligned = {"ab": "1100", "ac": "1000", "ad": "1000", "bc": "1111", "bd": "1000", "cd": "1000"}
    pairs = {
        tuple(names): pd.DataFrame({"aligned": [flag == "1" for flag in flags]})
        for names, flags in aligned.items()
    }
    names, texts = read_alike(pairs, list("abcd"))
    assert (names, list(texts)) == (["a", "b", "c"], [0, 1])
