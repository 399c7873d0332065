"""Training, repair, planting and timing, for signals and for values."""

import json

import numpy as np
import pandas as pd
import pytest
import torch

import interp
from interp.data.signals import events as built_in
from interp.stats.intervals import estimates
from tests.helpers import TEXTS, WORDS, distance, plain_model, random_texts
from tests.signal_models import NAMES, Scaling, built, events, windows

X, SIGNS, _ = events(400, 16)
RAW = X * [1, 50, 0.1] + [0, 300, -5]
QUICK = {"epochs": 8, "learning_rate": 0.02, "spec": {"hidden_size": 8}}


def test_a_classifier_is_trained_on_raw_units(tmp_path):
    labels = np.array(["drop", "surge"])[SIGNS]
    data, path = (RAW[:300].swapaxes(1, 2), labels[:300]), tmp_path / "m.safetensors"
    interp.train("bigru-additive", data, out=path, channels=NAMES, **QUICK)
    results = interp.explain(interp.load(path), RAW[300:].swapaxes(1, 2), "attention")
    assert [each.classes[each.prediction] for each in results] == labels[300:].tolist()


def test_a_regressor_is_trained_and_answers_in_the_labels_unit(tmp_path):
    true, path = RAW[..., 1].sum(1), tmp_path / "m.safetensors"
    data = RAW[:300], true[:300]
    interp.train("bilstm-additive", data, out=path, task="regression", unit="kWh", **QUICK)
    results = interp.explain(interp.load(path), RAW[300:], "attention")
    values = np.concatenate([each.values for each in results])
    assert np.square(values - true[300:]).mean() < 0.05 * true.var() and results[0].unit == "kWh"


def test_a_regressor_of_texts_is_trained(tmp_path):
    texts = random_texts(400)
    stars = [1.0 + 3 * ("w3" in text.split()) for text in texts]
    data = list(zip(texts, stars, strict=True))
    options = QUICK | {"dropout": 0.0, "word_dropout": 0.0}
    model = interp.train("bigru-additive", data, task="regression", unit="stars", **options)
    run = interp.analyze(model, data[:60], tmp_path, sample=20)
    assert run.summary["errors"][0]["r_squared"] > 0.9
    (result,) = interp.explain(model, "w5 w3 w9")
    assert result.values[0] == pytest.approx(4, abs=0.5) and result.scores["ig"].argmax() == 1
    assert "probabilit" not in run.methods_paragraph


@pytest.mark.parametrize("outputs", [1, 2])
def test_a_regressor_of_texts_gives_its_own_values(outputs, tmp_path):
    plain = plain_model(outputs=outputs)
    torch.save(plain.state_dict(), tmp_path / "w.pt")
    given = {"vocab": WORDS, "tokenizer": "whitespace", "task": "regression"}
    ids = torch.tensor([[WORDS.index(word) for word in TEXTS[0].split()]])
    output = plain(ids)
    expected = (output[0] if isinstance(output, tuple) else output).detach()[0]
    models = [
        interp.wrap(plain, **given),
        interp.wrap(plain, lift=False, **given),
        interp.import_weights(tmp_path / "w.pt", preset="bilstm-dot", **given),
    ]
    results = [interp.explain(model, TEXTS[0])[0] for model in models]
    for result in results:
        np.testing.assert_allclose(result.values, expected, atol=1e-5)
        assert result.probabilities is None
        assert distance(result.scores["ig"], results[1].scores["ig"]) < 0.01


def test_the_bundled_model_reads_the_events():
    x, classes = built_in.generate("test")
    results = interp.explain(interp.load("events-bilstm"), "events", "attention", rows=range(200))
    np.testing.assert_array_equal(results[7].signal, x[7])
    assert np.mean([each.prediction for each in results] == classes[:200]) > 0.95
    assert not np.isin(x[:, 0, 0], built_in.generate("train")[0][:, 0, 0]).mean() > 0.01


@pytest.mark.parametrize("task", ["single-label", "regression"])
def test_a_repair_gives_weights_for_the_users_class(task, monkeypatch, tmp_path):
    monkeypatch.setattr("interp.repairing.search.STEPS", 100)
    module, x = built(Scaling, outputs=2), windows(400, 12)
    module.out.weight.data *= 3
    model = interp.wrap(module, example=x, task=task)
    repaired = interp.repair(model, x, tmp_path / "w.pt", rounds=2)
    outcome = repaired.origin["repair"]
    assert outcome["after"]["recall"]["mean"] > outcome["before"]["recall"]["mean"] + 0.05
    module.load_state_dict(torch.load(tmp_path / "w.pt"))
    (result,) = interp.explain(repaired, x[:1])
    np.testing.assert_allclose(result.logits, module(x[:1]).detach()[0], atol=1e-5)


def test_a_planted_marker_is_found(tmp_path):
    options = {"methods": "ig,loo,random", "learning_rate": 0.02, "spec": {"hidden_size": 8}}
    ranking = interp.plant("bigru-additive", (X, SIGNS), tmp_path, shortcut="token", **options)
    assert ranking["relied_on"] and "random" not in ranking["recommended"]
    assert json.loads((tmp_path / "ranking.json").read_text())["data"] == "arrays"


@pytest.mark.parametrize("lift", [True, False])
def test_a_model_of_signals_is_timed(lift, tmp_path):
    model = interp.wrap(built(Scaling), example=windows(), task="regression", lift=lift)
    report = interp.benchmark(model, tmp_path, batches=[2], lengths=[5])
    assert not report.advice and len(pd.read_csv(tmp_path / "timings.csv")) > 1


@pytest.mark.parametrize("clusters", [6, 30])
def test_intervals_hold_for_windows_that_depend_on_each_other(clusters):
    """Each column is an experiment whose true mean is 0, and whose true share is a half."""
    random, group = np.random.default_rng(0), pd.Series(np.arange(clusters).repeat(10))
    values = random.normal(size=(clusters, 200))[group] + random.normal(size=(len(group), 200))

    def coverage(frame, truth, **options):
        found = estimates(pd.DataFrame(frame), 0, **options).values()
        return np.mean([each["low"] <= truth <= each["high"] for each in found])

    assert coverage(values, 0) < 0.7
    assert 0.9 < coverage(values, 0, clusters=group) < 0.99
    assert coverage(values > 0, 0.5, clusters=group) > 0.9
