from functools import cache
from itertools import permutations

import numpy as np
import pytest
import torch
from scipy.special import comb
from sklearn.linear_model import Ridge
from sklearn.metrics.pairwise import cosine_distances

import interp
from interp.engine.backend import Backend
from interp.methods.registry import METHODS
from interp.methods.surrogates import targets_under
from tests.helpers import TEXTS, WORDS, distance, encode, model_of, plain_model
from tests.plain import captum_scores, log_odds

TEXT = "w1 w7 w3 w9"


@pytest.fixture(scope="module")
def explained(model):
    return interp.explain(model, TEXT, METHODS)[0]


@pytest.fixture(scope="module")
def ids(model):
    return encode(model, TEXT).example.values.tolist()


def value(plain, ids, explained):
    """A text with nothing left is one zero vector, since this model never reads its padding."""
    logits = plain.from_embeddings(plain.words(torch.tensor([ids or [0]])) * bool(ids))[0]
    return log_odds(logits, explained.prediction).item()


def test_gradients(plain, ids, explained):
    embedded = plain.words(torch.tensor([ids])).detach().requires_grad_()
    logits, attention = plain.from_embeddings(embedded)
    (gradient,) = torch.autograd.grad(log_odds(logits, explained.prediction), embedded)
    held = plain.fc(attention.detach() @ plain.rnn(embedded)[0][0])
    (fixed,) = torch.autograd.grad(log_odds(held, explained.prediction), embedded)
    expected = {
        "grad-x-input": (gradient * embedded).sum(2),
        "grad-norm": gradient.norm(dim=2),
        "grad-fixed-attention": (fixed * embedded).sum(2),
    }
    for name, scores in expected.items():
        assert distance(explained.scores[name], scores[0].detach().numpy()) < 1e-5


def test_leave_one_out(plain, ids, explained):
    expected = [
        value(plain, ids, explained) - value(plain, ids[:at] + ids[at + 1 :], explained)
        for at in range(4)
    ]
    np.testing.assert_allclose(explained.scores["loo"], expected, atol=1e-5)


def test_attention_times_value_adds_up_to_the_log_odds(plain, ids, explained):
    bias = log_odds(plain.fc.bias[None], explained.prediction).item()
    assert explained.scores["attention-x-value"].sum() + bias == pytest.approx(
        value(plain, ids, explained), abs=1e-5
    )


def test_kernel_shap_approaches_the_shapley_values(monkeypatch):
    """On a model whose words interact strongly, where another kernel gives other values."""
    plain, ids = plain_model(1, scale=4), [3, 9, 5, 11, 20, 7]
    monkeypatch.setattr("interp.methods.kernel_shap.SPARE_PAIRS", 100_000)
    (found,) = interp.explain(model_of(plain), [[WORDS[at] for at in ids]], "kernel-shap")
    worth = cache(lambda kept: value(plain, [ids[at] for at in kept], found))
    shapley = np.zeros(6)
    for order in permutations(range(6)):
        values = [worth(tuple(sorted(order[:count]))) for count in range(7)]
        shapley[list(order)] += np.diff(values) / 720
    assert distance(found.scores["kernel-shap"], shapley) < 0.01


def test_lime_approaches_the_regression_on_all_subsets(plain, ids, explained):
    masks = np.array([[bool(subset >> at & 1) for at in range(4)] for subset in range(16)])
    values = np.array([value(plain, np.array(ids)[mask].tolist(), explained) for mask in masks])
    deleted = 4 - masks.sum(1)
    chance = (deleted > 0) / 4 / comb(4, deleted)
    kernel = np.sqrt(np.exp(-((100 * cosine_distances(masks, np.ones((1, 4)))[:, 0]) ** 2) / 25**2))
    draws = 4_999 * chance + (deleted == 0)
    fit = Ridge(alpha=1).fit(masks, values, sample_weight=draws * kernel)
    assert distance(explained.scores["lime"], fit.coef_) < 0.05


def test_no_method_draws_from_a_generator_that_the_caller_shares(model, explained, monkeypatch):
    """Another thread of the caller's may be drawing at the same time."""
    honest, drawn = Backend._each_text, []

    def meanwhile(*arguments):
        drawn.append((torch.rand(1).item(), np.random.rand()))
        return honest(*arguments)

    monkeypatch.setattr(Backend, "_each_text", meanwhile)
    torch.manual_seed(3)
    np.random.seed(3)
    again = interp.explain(model, TEXT, METHODS)[0]
    torch.manual_seed(3)
    np.random.seed(3)
    assert drawn == [(torch.rand(1).item(), np.random.rand()) for _ in drawn]
    np.testing.assert_array_equal(again.to_frame()[[*METHODS]], explained.to_frame()[[*METHODS]])


def test_gradient_shap_approaches_captums_integrated_gradients(model, plain, ids, monkeypatch):
    monkeypatch.setattr("interp.methods.gradient_shap.POINTS", 20_000)
    found = interp.explain(model, ["w9", TEXT], "gradient-shap")[1].scores["gradient-shap"]
    assert distance(found, captum_scores(plain, np.array(ids), 200)[2]) < 0.015


def test_every_method_is_seeded_and_leaves_the_global_generators_alone(model, explained):
    torch.manual_seed(1)
    np.random.seed(1)
    again = interp.explain(model, ["w9", TEXT], METHODS)[1]
    assert torch.rand(1) == torch.rand(1, generator=torch.Generator().manual_seed(1))
    assert np.random.rand() == np.random.RandomState(1).rand()
    other = interp.explain(model, TEXT, METHODS, seed=1)[0]
    for name, scores in explained.scores.items():
        np.testing.assert_allclose(again.scores[name], scores, atol=1e-6)
        assert (name in ("random", "lime", "kernel-shap", "gradient-shap")) != np.allclose(
            other.scores[name], scores, atol=1e-6
        )


def test_padding_is_never_ranked():
    model = model_of(plain_model(pad_to=9, packed=False, masked=False, pad_side="left"))
    for each in interp.explain(model, TEXTS[1:3], METHODS):
        assert {scores.shape for scores in each.scores.values()} == {(len(each.tokens),)}


class Length:
    name, signed, costly = "length", False, False

    def __call__(self, cases):
        return [[len(token) for token in tokens] for tokens in cases.tokens]


def test_a_method_of_the_users_own(model, tmp_path):
    assert interp.explain(model, "w1 w10", [Length()])[0].scores["length"].tolist() == [2, 3]
    run = interp.analyze(model, TEXTS, tmp_path, methods=[Length()])
    assert list(run.faithfulness["method"].unique()) == ["attention", "length", "random"]


def test_a_method_that_breaks_the_protocol(model):
    class Short(Length):
        def __call__(self, cases):
            return [[1.0]]

    with pytest.raises(interp.InterpError, match="one score for each token"):
        interp.explain(model, TEXT, [Short()])


def test_lime_is_the_ridge_regression_on_its_own_draws(model, monkeypatch):
    seen = []

    def noted(cases, index, masks):
        seen.append((masks, targets_under(cases, index, masks)))
        return seen[-1][1]

    monkeypatch.setattr("interp.methods.lime.SAMPLES", 10)
    monkeypatch.setattr("interp.methods.lime.targets_under", noted)
    (result,) = interp.explain(model, "w1 w7 w3 w9 w2 w8", "lime")
    ((masks, values),) = seen
    assert len(masks) == 3 * 6 and masks.all(1).tolist() == [True] + [False] * 17
    kernel = np.sqrt(np.exp(-(cosine_distances(masks, masks[:1])[:, 0] ** 2) / 0.25**2))
    fit = Ridge(alpha=1).fit(masks, values, sample_weight=kernel)
    np.testing.assert_allclose(result.scores["lime"], fit.coef_, atol=1e-6)


def test_kernel_shap_is_exact_for_two_words_and_draws_pairs(plain, ids, model, monkeypatch):
    counts = []
    monkeypatch.setattr(
        "interp.methods.kernel_shap.targets_under",
        lambda *given: counts.append(len(given[2])) or targets_under(*given),
    )
    (found,) = interp.explain(model, "w1 w7", "kernel-shap")
    none, first, second, both = (value(plain, x, found) for x in ([], ids[:1], ids[1:2], ids[:2]))
    expected = np.array([first - none + both - second, second - none + both - first]) / 2
    np.testing.assert_allclose(found.scores["kernel-shap"], expected, atol=1e-5)
    assert counts == [2, 4 * 2 + 500]
