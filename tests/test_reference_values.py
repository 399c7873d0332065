"""Values that were computed outside this project, and the bundled models' accuracy."""

import numpy as np
import pytest

import interp
from interp.data.builtin import imdb
from interp.engine.choosing import make_backend
from interp.engine.options import Options
from interp.models.checkpoint import BUNDLED
from tests.helpers import SHARED, encode, needs_shared, read_json_lines


def relative(actual, expected):
    return np.abs(actual - expected).sum() / np.abs(expected).sum()


@needs_shared
@pytest.mark.parametrize("engine", ["fused", "captum"])
@pytest.mark.parametrize("name", ["bilstm_dot", "bigru_additive"])
def test_converged_scores_of_real_reviews(name, engine):
    model = interp.import_weights(
        SHARED / f"{name}.pt", preset=name.replace("_", "-"), vocab=SHARED / "vocab.txt"
    )
    expected = read_json_lines(SHARED / f"{name}.expected.jsonl")
    results = interp.explain(model, [row["text"] for row in expected], engine=engine)
    for ours, row in zip(results, expected, strict=True):
        assert ours.prediction == row["prediction"] and ours.convergence.converged
        np.testing.assert_allclose(ours.logits, row["logits"], atol=1e-4)
        assert relative(ours.scores["attention"], row["attention"]) < 1e-4
        assert relative(ours.scores["ig"], row["ig"]) < 0.01


@needs_shared
def test_the_tutorial_checkpoint():
    model = interp.import_weights(
        SHARED / "tutorial_model_param.pt", preset="bilstm-dot", vocab=SHARED / "tutorial_vocab.txt"
    )
    published = {
        "sorry i hate you": ([4.3052, -4.3647], [0.5953, 0.3480, 0.0538, 0.0029]),
        "i love you": ([-3.7267, 3.7259], [0.0117, 0.0479, 0.9404]),
        "don't leave": ([-3.3612, 3.3803], [0.3378, 0.6622]),
    }
    assert model.vocabulary.pad == 15
    for ours, (logits, attention) in zip(
        interp.explain(model, list(published)), published.values(), strict=True
    ):
        np.testing.assert_allclose(ours.logits, logits, atol=1e-4)
        np.testing.assert_allclose(ours.scores["attention"], attention, atol=1e-4)


def test_the_bundled_toy_model():
    (result,) = interp.explain(interp.load("toy-bilstm"), "sorry i hate you")
    assert result.classes[result.prediction] == "negative"


@pytest.mark.parametrize("name", ["imdb-bilstm", "imdb-bigru"])
def test_bundled_models(name):
    model, reviews = interp.load(name), imdb("test")
    logits = make_backend(model, Options()).logits(
        [encode(model, text).example for text in reviews.texts]
    )
    assert (logits.argmax(1) == np.array(reviews.labels, int)).mean() >= 0.906
    assert BUNDLED[name].stat().st_size <= 5_000_000
    fused, captum = (
        interp.explain(model, reviews.texts[:1], steps=48, engine=e)[0] for e in ("fused", "captum")
    )
    assert relative(fused.scores["ig"], captum.scores["ig"]) < 1e-4
