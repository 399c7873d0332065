"""The verdict on models whose truth is known, and on set-ups that are broken."""

import json
from dataclasses import replace

import numpy as np
import pytest
import torch

import interp
from interp.measures.levels import standing_of
from interp.runs.verdict import judge
from tests import known_truth, wild
from tests.constructed import (
    BAD,
    DECOY,
    GOOD,
    MARKER,
    constructed,
    first_word_model,
    first_word_texts,
    keyword_texts,
)
from tests.helpers import TEXTS, WORDS, model_of, plain_model

pytestmark = pytest.mark.usefixtures("no_report")


@pytest.fixture
def analyze(tmp_path_factory):
    return lambda *arguments, **options: interp.analyze(
        *arguments, tmp_path_factory.mktemp("run"), **{"methods": "ig"} | options
    )


@pytest.mark.parametrize("methods", ["ig", "grad-norm"])
@pytest.mark.parametrize("shown,level", [(True, "faithful"), (False, "unfaithful")])
def test_keywords_shown_and_hidden(analyze, shown, level, methods):
    run = analyze(constructed(shown), keyword_texts(40), methods=methods)
    assert run.summary["accuracy"]["mean"] == 1 and run.verdict["level"] == level
    assert run.verdict["blind_spots"]["mean"] == (not shown)
    assert set(run.verdict["missed_words"]) == (set() if shown else {GOOD, BAD})
    assert run.summary["words"]["most_attention"][0]["token"] in ({GOOD, BAD} if shown else {DECOY})
    assert ("You can show the attention" in run.verdict["advice"]) == shown


@pytest.mark.parametrize("share", [0.2, 0.06])
def test_a_hidden_word_that_decides_some_texts_is_named(analyze, share):
    texts = keyword_texts(100, marked=share)
    assert analyze(constructed(), texts).verdict["level"] == "faithful"
    run = analyze(constructed(marker_shown=False), texts, sample=100)
    assert run.verdict["level"] == "partly" and run.verdict["missed_words"] == [MARKER]
    assert run.verdict["blind_spots"]["mean"] == share
    (missed,) = run.summary["influence"]["missed"]
    assert missed["examples"] == [
        row for row, (text, _) in enumerate(texts) if MARKER in text.split()
    ]


@pytest.mark.parametrize("slope,called", [(0, "uniform"), (1, "position alone")])
def test_attention_that_ignores_the_words_where_first_words_decide(analyze, slope, called):
    run = analyze(first_word_model(slope), first_word_texts(40))
    assert run.summary["accuracy"]["mean"] == 1
    assert run.verdict["level"] == "unfaithful" and called in run.verdict["headline"]
    if not slope:
        drops = run.faithfulness.groupby("method")["comprehensiveness"].mean()
        assert run.verdict["recall"]["mean"] == pytest.approx(0, abs=1e-6)
        assert drops["attention"] < drops["ig"] / 2


@pytest.mark.parametrize("shown,level", [(True, "faithful"), (False, "unfaithful")])
def test_texts_of_three_words(analyze, shown, level):
    assert analyze(constructed(shown), keyword_texts(60, fillers=2)).verdict["level"] == level


def test_texts_in_which_no_deletion_matters_settle_nothing(analyze):
    verdict = analyze(constructed(strength=1e-3), keyword_texts(40)).verdict
    assert verdict["level"] == "inconclusive" and verdict["recall"]["n"] == 0


def test_repeated_evidence_is_judged(analyze):
    class Largest(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.table = torch.nn.Embedding(len(WORDS), 1, padding_idx=0)
            self.table.weight.data.uniform_(0, 0.01)[WORDS.index(GOOD)] = 5

        def forward(self, ids):
            values = self.table(ids)
            return ((10 * values).softmax(1) * values).sum(1)

    texts = [text for text, label in keyword_texts(80, keywords=2) if label]
    run = analyze(interp.wrap(Largest(), vocab=WORDS, tokenizer=str.split, pad_to=0), texts)
    assert run.verdict["level"] == "faithful" and run.verdict["recall"]["mean"] > 0.95
    assert run.verdict["missed_words"] == run.cautions == []


@pytest.mark.parametrize("name", known_truth.KINDS)
def test_models_with_a_known_truth(analyze, name):
    kind = known_truth.KINDS[name]
    run = analyze(*known_truth.trained(kind, seed=101), sample=60, limit=60)
    assert run.verdict["level"] in kind.truth
    assert not kind.missed or run.verdict["missed_words"][0] in kind.missed


def test_only_missed_words_that_decide_or_recur_are_named(analyze):
    summary = analyze(constructed(), keyword_texts(40)).summary
    counts = {"often": (3, 0), "decides": (1, 1), "once": (1, 0)}
    summary["influence"]["missed"] = [
        {"word": word, "texts": texts, "flips": flips} for word, (texts, flips) in counts.items()
    ]
    verdict = judge(summary)
    assert verdict["missed_words"] == ["often", "decides"]
    assert "once" not in verdict["findings"][0]["evidence"]


def test_each_text_has_its_own_answer(analyze, cli, tmp_path):
    model, texts = constructed(marker_shown=False), [t for t, _ in keyword_texts(30, marked=0.2)]
    expected = ["unfaithful" if MARKER in text.split() else "faithful" for text in texts]
    run, explained = analyze(model, texts), interp.explain(model, texts, "attention", verdict=True)
    assert [each.verdict["level"] for each in explained] == expected == [*run.examples["map_level"]]
    assert [each.verdict["recall"] for each in explained] == [*run.examples["map_recall"]]
    assert run.summary["influence"]["text_levels"] == {"faithful": 24, "unfaithful": 6}
    assert interp.explain(model, texts[0])[0].verdict is None
    assert interp.explain(model, "w9 w9", verdict=True)[0].verdict["level"] == "inconclusive"
    interp.save(model, "m")
    out = cli("explain", "m", texts[0], "--verdict", "--html", "a.html").out
    drawn = " ".join(each.get_text() for each in explained[0].figure().axes[0].texts)
    for shown in (out, (tmp_path / "a.html").read_text(), drawn):
        assert f"be printed? No: it hides “{MARKER}”" in shown


def test_the_findings_are_three_and_plain(analyze):
    verdict = analyze(constructed(), keyword_texts(40)).verdict
    assert len(verdict["findings"]) == 3 and "nats" not in json.dumps(verdict)
    assert all(" to " in finding["evidence"] for finding in verdict["findings"])


def test_copies_count_once(analyze):
    (text, label), *others = keyword_texts(25)
    copies = [(text + " " * count, label) for count in range(40)]
    run = analyze(constructed(False), copies)
    assert run.verdict["level"] == "too-few-texts" and run.summary["data"]["sampled"] == 1
    assert len(run.examples) == 40 and run.summary["accuracy"]["n"] == 1
    summary = analyze(constructed(), copies + others).summary
    assert summary["agreement"][0]["n"] == summary["verdict"]["recall"]["n"] == 25


@pytest.mark.parametrize(
    "options,advice",
    [
        ({"sample": 5}, "`sample=60`"),
        ({"sample": 0}, "`sample=60`"),
        ({"limit": 19}, "`limit=100`"),
    ],
)
def test_without_a_verdict_the_advice_states_a_sample(analyze, options, advice):
    verdict = analyze(constructed(), keyword_texts(60), **options).verdict
    assert verdict["headline"].startswith("No verdict") and advice in verdict["advice"]


GOOD_RECALL, NO_BLIND_SPOTS, NO_DECIDER = (0.65, 0.7, 0.75), (0, 0.02, 0.07), (0, 0, 0.04)


@pytest.mark.parametrize(
    "recall,blind,decided,levels",
    [
        (GOOD_RECALL, NO_BLIND_SPOTS, NO_DECIDER, "faithful"),
        ((0.55, 0.62, 0.7), NO_BLIND_SPOTS, NO_DECIDER, "faithful partly faithful"),
        ((0.5, 0.58, 0.65), NO_BLIND_SPOTS, NO_DECIDER, "partly partly faithful"),
        (GOOD_RECALL, (0.01, 0.05, 0.24), NO_DECIDER, "faithful partly faithful"),
        (GOOD_RECALL, (0.11, 0.15, 0.2), NO_DECIDER, "partly"),
        ((0.5, 0.55, 0.59), NO_BLIND_SPOTS, NO_DECIDER, "partly"),
        ((0.0, 0.3, 0.5), (0.1, 0.2, 0.3), NO_DECIDER, "partly unfaithful partly"),
        ((0.3, 0.35, 0.4), (0.35, 0.45, 0.6), NO_DECIDER, "unfaithful unfaithful partly"),
        ((0.3, 0.35, 0.4), (0.4, 0.5, 0.6), NO_DECIDER, "unfaithful"),
        ((0.1, 0.15, 0.2), (0.1, 0.2, 0.3), NO_DECIDER, "unfaithful"),
        ((0.2, 0.4, 0.65), NO_BLIND_SPOTS, NO_DECIDER, "inconclusive unfaithful faithful"),
        (GOOD_RECALL, NO_BLIND_SPOTS, (0, 0.01, 0.05), "faithful"),
        (GOOD_RECALL, NO_BLIND_SPOTS, (0, 0.02, 0.07), "faithful partly faithful"),
        (GOOD_RECALL, NO_BLIND_SPOTS, (0.01, 0.03, 0.08), "partly partly faithful"),
        (GOOD_RECALL, NO_BLIND_SPOTS, (0.03, 0.06, 0.09), "partly"),
    ],
)
def test_the_rule(recall, blind, decided, levels):
    """`levels` are the verdict's own, and then those that it lies between."""
    totals = {
        name: dict(zip(("low", "mean", "high"), each, strict=True), n=100)
        for name, each in (("recall", recall), ("blind_spots", blind), ("decided_unseen", decided))
    }
    level, between = standing_of(totals | {"pattern": None}, 100)
    assert [level, *between] == levels.split()


def test_seeds_get_one_verdict(analyze, cli, tmp_path):
    texts = keyword_texts(60, marked=0.2)
    models = [constructed(), constructed(strength=2), constructed(marker_shown=False)]
    runs = [analyze(model, texts) for model in [*models, models[0], model_of(plain_model())]]
    (pooled,) = interp.write_report(*runs, out=tmp_path / "all").pooled
    recalls = [run.verdict["recall"]["mean"] for run in runs[:3]]
    assert len(pooled["runs"]) == 3 and pooled["level"] == "faithful"
    assert pooled["recall"]["mean"] == pytest.approx(np.mean(recalls))
    assert pooled["recall"]["deviation"] == pytest.approx(np.std(recalls, ddof=1))
    assert (
        "depends on the seed: 2 faithful, 1 partly" in cli("report", *(r.folder for r in runs)).out
    )


class TestBrokenSetUps:
    def test_swapped_classes_come_before_the_verdict(self, cli, tmp_path):
        interp.save(replace(constructed(), classes=("positive", "negative")), "swapped")
        rows = [f"{text},{('negative', 'positive')[label]}" for text, label in keyword_texts(40)]
        (tmp_path / "a.csv").write_text("\n".join(["text,label", *rows]))
        out = cli("analyze", "swapped", "--data", "a.csv", "--out", "run").out
        page = interp.write_report("run").page.read_text()
        for shown in (out, page, interp.Run("run")._repr_html_()):
            assert shown.index("no better than chance") < shown.index("Yes: attention")
        assert "'negative', 'positive' it would score 100%. Check --classes" in out
        assert "Mend the set-up first" in out

    def test_a_sound_set_up_has_no_caution(self, analyze):
        assert analyze(constructed(), keyword_texts(40)).cautions == []
        assert analyze(constructed(), keyword_texts(40)[::2]).cautions == []

    def test_capital_letters(self, analyze):
        texts = [text.capitalize() for text, _ in keyword_texts(30)]
        assert (
            "3% of the 900 tokens are unknown to the model only"
            in analyze(constructed(), texts).cautions[0]
        )

    def test_another_padding_id_must_be_confirmed(self):
        module = wild.Base()
        module.embedding.padding_idx = 1
        with pytest.raises(interp.InterpError, match="at id 1, but the vocabulary has it at id 0"):
            interp.wrap(module, vocab=WORDS, tokenizer=str.split)
        named = interp.vocabulary(WORDS, pad="<pad>")
        assert interp.wrap(module, vocab=named, tokenizer=str.split).vocabulary.pad == 0

    def test_texts_that_the_model_was_trained_on(self, analyze, tmp_path):
        texts = keyword_texts(50)
        model = interp.train(
            "bilstm-dot", texts[:30], out=tmp_path / "m", epochs=1, spec={"hidden_size": 4}
        )
        assert any(
            "trained on 27 of these 50" in each for each in analyze(model, texts, sample=0).cautions
        )
        for split, count in (("train", 3), ("test", 0)):
            data = interp.Data("imdb", split=split)
            run = analyze(interp.load("imdb-bigru", max_tokens=9), data, limit=3, sample=0)
            assert run.summary["trust"]["training_texts"] == count


@pytest.mark.parametrize("wrapped", [False, True])
def test_a_padding_row_that_is_never_read_changes_nothing(wrapped):
    results = []
    for value in (0.0, 3.0):
        plain = plain_model()
        plain.words.weight.data[0] = value
        model = (
            interp.wrap(plain, vocab=WORDS, tokenizer=str.split, lift=False)
            if wrapped
            else model_of(plain)
        )
        results.append(interp.explain(model, TEXTS, "ig,loo").to_frame()[["ig", "loo"]])
    np.testing.assert_array_equal(*results)
    assert not np.allclose(
        interp.explain(model, TEXTS, baseline="pad").to_frame()["ig"], results[1]["ig"]
    )


def test_a_padding_row_that_is_read_stays_the_baseline_after_saving(tmp_path):
    interp.save(interp.wrap(wild.Base(), vocab=WORDS, tokenizer=str.split), tmp_path / "m")
    assert interp.explain(interp.load(tmp_path / "m"), "<pad> <pad>")[0].scores["ig"].tolist() == [
        0,
        0,
    ]


def test_erasure_is_paired(run):
    tests, texts = run.summary["attention_tests"], run.examples.query("sampled")
    assert texts["erasure"].isna().any()
    assert tests["erasure"]["n"] == tests["erasure_random"]["n"] == len(texts)
    difference = tests["erasure"]["mean"] - tests["erasure_random"]["mean"]
    assert tests["erasure_minus_random"]["mean"] == pytest.approx(difference, abs=1e-5)
