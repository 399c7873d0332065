from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import stats
from scipy.spatial.distance import jensenshannon
from scipy.special import expit

import interp
from interp.engine.choosing import make_backend
from interp.engine.options import Options
from interp.measures import adversary, attention_tests
from interp.measures.adversary import find_adversaries
from interp.measures.faithfulness import _counts_to_try, removal_effects
from interp.measures.groups import _groups
from interp.measures.randomisation import _loosened, randomised_models
from interp.measures.words import kind_of
from interp.methods.protocol import Reactions
from interp.methods.scoring import blocks
from interp.models.classification import SINGLE_LABEL
from interp.models.head import Pooled, double_head, freeze_pooled
from interp.models.spans import Spans
from interp.stats.intervals import estimates, proportion
from interp.stats.similarity import SIMILARITIES, similarities
from tests import habits
from tests.helpers import TEXTS, WORDS, encode, model_of, plain_model, random_choices

pytestmark = pytest.mark.usefixtures("whole_searches")


def between(first, second):
    return dict(
        zip(SIMILARITIES, similarities(np.array([first, second], float))[:, 0, 1], strict=True)
    )


@pytest.mark.parametrize("seed", range(20))
def test_agreement_matches_scipy_with_ties(seed):
    random = np.random.default_rng(seed)
    scores = random.normal(size=(3, random.integers(8, 200))).round(seed % 3)
    first, second = np.abs(scores[[0, 2]])
    ours = dict(zip(SIMILARITIES, similarities(scores)[:, 2, 0], strict=True))
    assert ours["kendall"] == pytest.approx(stats.kendalltau(first, second)[0])
    assert ours["spearman"] == pytest.approx(stats.spearmanr(first, second)[0])
    assert ours["pearson"] == pytest.approx(stats.pearsonr(first, second)[0])
    assert ours["jsd"] == pytest.approx(jensenshannon(first, second) ** 2)


def test_top_overlap_by_hand():
    first, second = np.zeros((2, 20))
    first[[0, 1]], second[[1, 5]] = [3, 2], [-9, 4]
    assert between(first, second)["top_k"] == 0.5
    second[[0, 6, 7]] = 4  # Four tokens share the second place.
    assert between(first, second)["top_k"] == (1 + 1 / 4) / 2


def test_undefined_agreement_is_missing():
    assert np.isnan(list(between([1], [2]).values())).all()
    assert np.isnan(list(between([1, 2], [0, 0]).values())).all()
    constant = between([0.1, 0.1, 0.1], [1, 2, 3])
    assert constant.pop("jsd") == pytest.approx(jensenshannon([1, 1, 1], [1, 2, 3]) ** 2)
    assert np.isnan(list(constant.values())).all()


def test_intervals_match_scipy_and_count_missing_values():
    values = np.random.default_rng(0).exponential(size=300)
    found = estimates(pd.DataFrame({"a": [*values, np.nan], "none": np.nan}), 0)
    low, high = stats.bootstrap(
        [values], np.mean, method="percentile", random_state=0
    ).confidence_interval
    assert found["a"] == pytest.approx(
        {"mean": values.mean(), "low": low, "high": high, "n": 300, "missing": 1}, abs=0.02
    )
    assert found["none"] == {"mean": None, "low": None, "high": None, "n": 0, "missing": 301}


def adding(*examples):
    """How a model reacts whose log-odds is the sum of an example's values, less a half."""
    wholes = np.array([sum(each) - 0.5 for each in examples])

    def react(trials):
        left = np.array([np.array(examples[at])[~removed].sum() - 0.5 for at, removed in trials])
        towards_answer = left * np.sign(wholes[[at for at, _ in trials]])
        return Reactions(expit(towards_answer), towards_answer < 0)

    return react, expit(np.abs(wholes))


def in_order(*examples):
    react, confidence = adding(*examples)
    return removal_effects(react, [np.arange(len(each)) for each in examples], confidence)


def test_faithfulness_by_hand():
    react, confidence = adding([1, -1, 2, 0, 1, 0])
    (row,) = removal_effects(react, [np.array([1, 5, 0, 4, 2, 3])], confidence).to_dict("records")
    # 1, 5, 10, 20 and 50% of six tokens round up to 1, 1, 1, 2 and 3.
    assert row["comprehensiveness"] == pytest.approx(
        expit(2.5) - expit([0.5, 0.5, 0.5, -0.5, -1.5]).mean()
    )
    assert row["sufficiency"] == pytest.approx(expit(2.5) - expit([1.5, 1.5, 1.5, 2.5, 3.5]).mean())
    assert row["tokens_to_flip"] == 2 / 6
    assert row["without_90"] == pytest.approx(expit(-0.5))


def test_faithfulness_of_one_token_and_of_a_text_that_never_flips():
    rows = in_order([2], [0, 0, 3, 0], [-1, -2])
    assert rows["comprehensiveness"][0] == pytest.approx(expit(1.5) - expit(-0.5))
    assert rows["sufficiency"][0] == pytest.approx(0)
    np.testing.assert_array_equal(rows["tokens_to_flip"], [1, 3 / 4, np.nan])


def test_a_flip_that_does_not_last_counts_and_long_texts_go_in_steps():
    brief, long = [2, -2, *[0] * 30, 2], [*[0] * 601, 1, *[0] * 398]
    assert in_order(brief, long)["tokens_to_flip"].tolist() == [1 / 33, 0.61]


def test_the_first_flip_of_long_texts_is_found_without_trying_every_count():
    random, tried = np.random.default_rng(0), []
    texts = [random.normal(0.02, 0.2, size) for size in random.integers(60, 600, 200)]
    react, confidence = adding(*texts)
    ranks = [np.arange(len(each)) for each in texts]
    found = removal_effects(lambda x: tried.append(len(x)) or react(x), ranks, confidence)
    every = [_counts_to_try(Spans(len(each))) for each in texts]
    flips = [
        counts[react([(at, ranks[at] < count) for count in counts]).changed]
        for at, counts in enumerate(every)
    ]
    expected = [min(own, default=np.nan) / len(x) for own, x in zip(flips, texts, strict=True)]
    np.testing.assert_array_equal(found["tokens_to_flip"], expected)
    assert sum(tried[1:]) < sum(map(len, every)) / 4


def frozen_text(values, weights):
    """A text whose log-odds is the weighted mean of `values`."""
    model = model_of(plain_model(hidden_size=1, directions="forward", outputs=1))
    head = double_head(model.classifier.head)
    head.out.weight.fill_(1)
    head.out.bias.zero_()
    states, everywhere = np.array(values, float)[:, None], np.ones(len(values), bool)
    text = Pooled(states, np.array([weights], float), np.zeros(1), everywhere)
    return freeze_pooled(head, [text], np.ones(1, int), SINGLE_LABEL)


def test_erasure_and_uniform_swap_by_hand():
    text = frozen_text([4, 1, -2, -5], [0.5, 0.3, 0.15, 0.05])
    assert attention_tests.erasure(text, np.arange(4)) == 1 / 4
    assert attention_tests.erasure(text, np.array([1, 2, 0, 3])) == 3 / 4
    assert np.isnan(attention_tests.erasure(text, np.array([3, 2, 1, 0])))
    assert attention_tests.uniform_swap(text) == pytest.approx(
        {
            "uniform_change": expit(1.75) - expit(-0.5),
            "uniform_prediction": 0,
            "uniform_flips": True,
        }
    )


def test_permutation_by_hand():
    random = np.random.default_rng(0)
    # Four shuffles in five move the weight off the only token that matters.
    assert attention_tests.permutation(
        frozen_text([2, 0, 0, 0, 0], [1, 0, 0, 0, 0]), random
    ) == pytest.approx(expit(2) - 0.5)
    assert attention_tests.permutation(
        frozen_text([1, 2, 3], [1 / 3] * 3), random
    ) == pytest.approx(0)
    assert attention_tests.permutation(frozen_text([1], [1]), random) == 0
    assert np.isnan(attention_tests.erasure(frozen_text([1], [1]), np.arange(1)))


@pytest.mark.parametrize("values", [[1, 1], [2, -2], [0.3, 0.1]])
def test_the_adversary_reaches_the_optimum_of_a_full_search(values):
    weights, grid = np.array([0.8, 0.2]), np.linspace(0, 1, 5_001)
    trials = np.c_[grid, 1 - grid]
    allowed = trials[np.abs(expit(trials @ values) - expit(weights @ values)) <= 0.01]
    optimum = jensenshannon(allowed, weights[None], axis=1) ** 2
    (jsd,), (change,), (found,) = find_adversaries(
        frozen_text(values, weights), [np.random.default_rng(0)]
    )
    assert 0.85 * np.nanmax(optimum) <= jsd <= 1.05 * np.nanmax(optimum)
    assert jsd == pytest.approx(jensenshannon(found, weights) ** 2)
    assert (
        change == pytest.approx(abs(expit(found @ values) - expit(weights @ values)))
        and change <= 0.01
    )


@pytest.mark.parametrize("seed", range(25))
def test_frozen_states_reproduce_the_model(seed):
    model = model_of(plain_model(seed, **random_choices(seed)))
    backend, texts = make_backend(model, Options()), [encode(model, text).example for text in TEXTS]
    (frozen,) = backend.freeze(texts, np.zeros(len(texts), int))
    np.testing.assert_allclose(
        frozen.readout(frozen.attention[:, None])[:, 0], backend.logits(texts), atol=1e-5
    )


def test_randomisation_goes_from_the_head_down():
    model = model_of(plain_model(score="linear"))
    original, changed = model.network.state_dict(), {}
    for stage, altered in randomised_models(model, 0):
        changed[stage] = {
            name.split(".")[0]
            for name, tensor in altered.network.state_dict().items()
            if not torch.equal(tensor, original[name])
        }
    assert changed == {
        "head": {"head"},
        "attention": {"head", "attention"},
        "encoder": {"head", "attention", "encoder"},
    }


@pytest.mark.parametrize("cases,count", [(0, 20), (3, 40), (7, 7)])
def test_proportions_match_scipy(cases, count):
    found = proportion(pd.Series([1.0] * cases + [0.0] * (count - cases) + [np.nan]))
    expected = stats.binomtest(cases, count).proportion_ci(method="wilson")
    assert (found["low"], found["high"]) == pytest.approx(expected, abs=1e-5)
    assert (found["n"], found["missing"]) == (count, 1)


@pytest.mark.parametrize("seed", range(10))
def test_the_first_flip_is_that_of_deleting_one_token_at_a_time(seed):
    random = np.random.default_rng(seed)
    texts = [random.integers(-2, 4, size) for size in random.integers(1, 50, 20)]
    for text, share in zip(texts, in_order(*texts)["tokens_to_flip"], strict=True):
        sides = np.array([text[count:].sum() > 0 for count in range(len(text) + 1)])
        flips = np.flatnonzero(sides != sides[0])
        np.testing.assert_equal(share, flips[0] / len(text) if len(flips) else np.nan)


@pytest.mark.parametrize("given,used", [(0.01, 0.05), (0.001, 0.001), (0.3, 0.3)])
def test_randomised_models_keep_a_tight_or_a_loose_tolerance(given, used):
    assert _loosened(Options(tolerance=given)).tolerance == pytest.approx(used)


@pytest.mark.parametrize("values,fewest,most", [([1, 1], 121, 200), ([9, -9], 121, 499)])
def test_the_adversary_ends_once_it_gains_nothing(values, fewest, most, monkeypatch):
    steps, step = [], adversary.adam
    monkeypatch.setattr(adversary, "adam", lambda *a, **k: steps.append(step(*a, **k)))
    find_adversaries(frozen_text(values, [0.8, 0.2]), [np.random.default_rng(0)])
    assert fewest <= len(steps) <= most


def test_the_adversary_of_several_hops_and_texts():
    model = model_of(plain_model(score="additive", attention_size=5, hops=3))
    backend, texts = make_backend(model, Options()), [encode(model, text).example for text in TEXTS]
    (frozen,) = backend.freeze(texts, np.zeros(len(texts), int))
    found = find_adversaries(frozen, [np.random.default_rng(0) for _ in texts])
    for text, own, jsd, _, other in zip(texts, backend.forward(texts)[1], *found, strict=True):
        assert other[: len(text)].sum() == pytest.approx(1) and not other[len(text) :].any()
        assert jsd == pytest.approx(jensenshannon(own[:, 0], other[: len(text)]) ** 2, abs=1e-5)


@pytest.mark.parametrize(
    "cells,groups",
    [
        (range(13), [4, 3, 3, 3]),
        (range(12), [1] * 12),
        ([*range(20), "many"], [1] * 21),
        (["1.1", "1.10", *range(2, 20)], [1] * 20),
        (["a", " a ", " ", None], [2, 2]),
    ],
)
def test_many_numbers_are_cut_into_quarters(cells, groups):
    assert _groups(pd.Series(cells, dtype=object)).astype(str).value_counts().tolist() == groups


@pytest.mark.parametrize(
    "token,kind",
    [("?!", "punctuation"), ("o.k", "other words"), ("The", "stop words"), ("not", "other words")],
)
def test_the_kinds_of_words(token, kind):
    assert kind_of(token, False) == kind


def test_blocks_are_bounded_in_number_and_in_size(monkeypatch):
    monkeypatch.setattr("interp.methods.scoring.BLOCK_SIZE", 10)
    corpus = SimpleNamespace(size=[4, 6, 1, 30, 1, 1, 1, 1].__getitem__)
    assert blocks(range(8), corpus, 3) == [[0, 1], [2], [3], [4, 5, 6], [7]]


def test_the_counts_at_which_a_flip_is_looked_for():
    assert _counts_to_try(Spans(1_000)).tolist() == [*range(1, 51), *range(60, 1_001, 10)]
    assert _counts_to_try(Spans(100, 8)).tolist() == [*range(1, 10), *range(10, 101, 5)]


@pytest.mark.parametrize(
    "options", [{"pad_to": 0}, {"pad_to": 9, "pad_side": "left"}, {"pad_to": 9, "start": "w0"}]
)
def test_texts_that_are_frozen_together_answer_as_each_does_alone(options):
    options, module = (
        dict(options),
        habits.built(habits.TakesABatchObject if not options["pad_to"] else habits.Plain),
    )
    vocabulary = interp.vocabulary(WORDS, start=options.pop("start", None))
    given = {"vocab": vocabulary} if options["pad_to"] else {}
    model = (
        interp.wrap(module, tokenizer=str.split, lift=False, **given, **options)
        if given
        else habits.wrapped(module, lift=False)
    )
    texts = [
        encode(model, text).example
        for text in ("w1 w2 w3", "w4 w5 w6 w7 w8", "w9 w3", "w2 w2 w7 w1")
    ]
    backend, explained = make_backend(model, Options(device="cpu")), np.zeros(4, int)
    (together,) = backend.freeze(texts, explained)
    trials = together.attention[:, None] ** 3 / (together.attention[:, None] ** 3).sum(3, True)
    pairs = zip(backend._freeze_each(texts, explained), together.readout(trials), strict=True)
    for (alone, logits), trial, text in zip(pairs, trials, texts, strict=True):
        expected = alone.readout(trial[None, ..., : len(text)])[0]
        torch.testing.assert_close(logits, expected, atol=1e-5, rtol=0)
