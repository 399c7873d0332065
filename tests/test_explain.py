import multiprocessing
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from captum.attr import IntegratedGradients

import interp
from interp import devices
from interp.engine.choosing import make_backend
from interp.engine.fused import backend, projections
from interp.engine.options import Options
from tests.helpers import (
    TEXTS,
    WORDS,
    distance,
    encode,
    model_of,
    plain_model,
    random_texts,
    reading,
)
from tests.plain import log_odds

ENGINES = pytest.mark.parametrize("engine", ["fused", "captum"])


@ENGINES
@pytest.mark.parametrize("baseline", ["pad", "zero", "unknown", "mean"])
@pytest.mark.parametrize("target", ["log-odds", "logit", "probability"])
def test_baselines_targets_and_classes(engine, baseline, target):
    plain = plain_model(outputs=3)
    model, table = model_of(plain), plain.words.weight.detach()
    vector = {
        "pad": table[0],
        "zero": 0 * table[0],
        "unknown": table[1],
        "mean": table[1:].mean(0),
    }[baseline]
    pick = {
        "log-odds": lambda z: log_odds(z, 2),
        "logit": lambda z: z[:, 2],
        "probability": lambda z: z.softmax(1)[:, 2],
    }[target]
    embedded = table[encode(model, TEXTS[0]).example.values][None]
    expected, delta = IntegratedGradients(lambda x: pick(plain.from_embeddings(x)[0])).attribute(
        embedded, vector.expand_as(embedded), n_steps=3, return_convergence_delta=True
    )
    (ours,) = interp.explain(
        model,
        TEXTS[0],
        steps=3,
        engine=engine,
        baseline=baseline,
        target=target,
        target_class="Neutral",
    )
    assert ours.explained == 2 and ours.convergence.nodes == 3
    assert distance(ours.scores["ig"], expected[0].sum(1).detach().numpy()) < 1e-4
    assert ours.convergence.residual == pytest.approx(delta.item(), abs=1e-5)


def switching_model():
    """A GRU unit whose gate opens within a thousandth of the path."""
    plain = plain_model(cell="gru", score="uniform", directions="forward")
    with torch.no_grad():
        plain.words.weight[0] = 0
        plain.words.weight[:, 0] = 0
        plain.words.weight[WORDS.index("w3"), 0] = 1
        plain.rnn.weight_ih_l0[12, 0], plain.rnn.bias_ih_l0[12] = 4_000, -1_254
        plain.fc.weight[:, 0] = torch.tensor([-3.0, 3.0])
    return plain


@ENGINES
def test_a_model_with_a_narrow_spike(engine):
    plain = switching_model()
    model = model_of(plain)
    truth = interp.explain(model, TEXTS[0], steps=10_000)[0].scores["ig"]
    (fixed,), (adaptive,) = (
        interp.explain(model, TEXTS[0], engine=engine, steps=steps) for steps in (50, None)
    )
    assert distance(fixed.scores["ig"], truth) > 0.2 and not fixed.convergence.converged
    assert distance(adaptive.scores["ig"], truth) < 0.01 and adaptive.convergence.converged


def scores_of(model, texts, **options):
    return [
        np.stack(list(each.scores.values()))
        for each in interp.explain(model, texts, "attention,ig,loo,random", device="cpu", **options)
    ]


def test_fused_scores_are_identical_in_any_batch_and_on_any_number_of_threads():
    model, texts, earlier = (
        interp.load("imdb-bigru"),
        ["a fine film , " * n + "sadly dull" for n in (1, 30, 9, 22)],
        torch.get_num_threads(),
    )
    together = scores_of(model, texts)
    try:
        for threads in (1, 3):
            torch.set_num_threads(threads)
            for text, expected in zip(texts, together, strict=True):
                np.testing.assert_array_equal(scores_of(model, [text])[0], expected)
    finally:
        torch.set_num_threads(earlier)


def test_captum_scores_do_not_depend_on_the_batch(model):
    for text, expected in zip(TEXTS, scores_of(model, TEXTS, engine="captum"), strict=True):
        np.testing.assert_allclose(
            scores_of(model, [text], engine="captum")[0], expected, atol=1e-5
        )


@ENGINES
def test_the_api_may_be_called_from_several_threads(model, engine):
    jobs = [random_texts(5, seed) for seed in range(8)]
    with ThreadPoolExecutor(4) as pool:
        parallel = list(pool.map(lambda texts: scores_of(model, texts, engine=engine), jobs))
    for texts, actual in zip(jobs, parallel, strict=True):
        np.testing.assert_allclose(
            np.hstack(actual), np.hstack(scores_of(model, texts, engine=engine)), atol=1e-6
        )


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="No fork here")
@pytest.mark.filterwarnings("ignore:.*multi-threaded")
def test_a_forked_child_gets_workers_of_its_own(model):
    interp.explain(model, TEXTS, engine="fused")

    def child():
        torch.set_num_threads(1)
        interp.explain(model, TEXTS, engine="fused")

    process = multiprocessing.get_context("fork").Process(target=child, daemon=True)
    process.start()
    process.join(30)
    assert process.exitcode == 0


@ENGINES
def test_tight_memory_changes_nothing(model, engine, monkeypatch):
    expected = scores_of(model, TEXTS, engine=engine)
    for module, name in (
        (devices, "CPU_BYTES"),
        (backend, "BATCH_BYTES"),
        (backend, "WORKER_BYTES"),
        (projections, "CACHE_BYTES"),
    ):
        monkeypatch.setattr(module, name, 1)
    monkeypatch.setattr("interp.engine.integration.SAMPLES_AT_ONCE", 1)
    np.testing.assert_allclose(
        np.hstack(scores_of(model, TEXTS, engine=engine)), np.hstack(expected), atol=1e-5
    )


def test_nodes_of_many_texts_share_a_batch_on_the_torch_back_end(model, monkeypatch):
    """The batching that a GPU relies on."""
    rows, run = [], type(model.network).run
    monkeypatch.setattr(
        type(model.network),
        "run",
        lambda self, x, *rest: rows.append(len(x)) or run(self, x, *rest),
    )
    interp.explain(model, ["w1 w2 w3 w4", "w5 w6 w7", "w8 w9 w1 w2 w3"], steps=10, engine="captum")
    assert rows == [33]


@ENGINES
@pytest.mark.parametrize("context", [torch.no_grad, torch.inference_mode])
def test_gradients_need_no_help_from_the_caller(checkpoint, model, engine, context):
    with context():
        (inside,) = interp.explain(interp.load(checkpoint), TEXTS[0], engine=engine)
    np.testing.assert_allclose(
        inside.scores["ig"], interp.explain(model, TEXTS[0])[0].scores["ig"], atol=1e-5
    )


def test_truncation_unknown_words_and_markers_are_counted(plain, model):
    (cut,) = interp.explain(reading(model, max_tokens=3), TEXTS[2])
    assert (cut.tokens, cut.truncated, cut.unknown.tolist()) == (
        ["w3", "w3", "strange"],
        1,
        [False, False, True],
    )
    framed = reading(model, vocabulary=interp.vocabulary(WORDS, start="w26", end="w27"))
    ours, theirs = (
        interp.explain(framed, "w1 w2", "attention,ig,loo", engine=e)[0]
        for e in ("fused", "captum")
    )
    attention = plain(torch.tensor([[28, 3, 4, 29]]))[1][0].detach()
    assert ours.tokens == ["w1", "w2"]
    assert ours.padding_attention == pytest.approx(attention[[0, 3]].sum().item(), abs=1e-6)
    for name, scores in ours.scores.items():
        np.testing.assert_allclose(scores, theirs.scores[name], atol=1e-5)


def test_the_default_engine_is_the_fastest_that_fits(model):
    assert make_backend(model, Options(device="cpu")).name == "fused"


@pytest.mark.parametrize(
    "arguments,message",
    [
        ({"texts": ["w1", "  "]}, "Text 2: The text is empty"),
        ({"texts": [3]}, "must be a string"),
        ({"texts": "w1 " * 50_001}, "over 50,000 tokens"),
        ({"texts": "w" * 2_000_001}, "over 2,000,000 characters"),
        ({"steps": 0}, "steps must be"),
        ({"steps": 10**9}, "from 1 to 10,000"),
        ({"methods": ["magic"]}, "Unknown method 'magic'"),
        ({"target_class": "happy"}, "'negative', 'positive'"),
        ({"baseline": "blur"}, "Unknown baseline"),
        ({"n_steps": 5}, "Unknown option 'n_steps'"),
        ({"device": "cuda:99"}, 'device="cpu"'),
    ],
)
def test_bad_arguments(model, arguments, message):
    with pytest.raises(interp.InterpError, match=message):
        interp.explain(model, **{"texts": "w1"} | arguments)
