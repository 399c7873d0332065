"""Whole jobs: analysis with its report, attention tests, and a training epoch."""

from pathlib import Path

import numpy as np
import pytest
import torch

import interp
from benchmarks import peers
from benchmarks.subjects import PRESET_OF, reviews, token_count, untrained
from interp.checking.module_check import checked_backend
from interp.data.example import Example
from interp.engine.choosing import make_backend
from interp.engine.options import Options
from interp.measures.attention_tests import PERMUTATIONS, permutation
from interp.training.recipes import Recipe
from interp.training.trainer import Trainer
from tests.helpers import encode
from tests.plain import plain_twin


@pytest.mark.parametrize("contender", ["interp", *peers.CAPTUM])
def test_analyze(timer, grid, device, checkpoint, contender, tmp_path):
    """Attention and IG. A peer adds SciPy, writes no report, and is timed on a sample."""
    timer.require_useful(contender, grid.analysed)
    model = interp.load(checkpoint, max_tokens=grid.review_tokens)
    plain, count = (
        plain_twin(model).to(device),
        grid.analysed if contender == "interp" else 2 * grid.reviews,
    )
    texts = reviews().texts[:count]

    def ours():
        run = interp.analyze(
            model,
            "imdb",
            tmp_path,
            methods="attention,ig",
            limit=count,
            sample=0,
            overwrite=True,
            device=device,
        )
        return run.agreement["kendall"]

    def theirs(texts=texts):
        scored = peers.CAPTUM[contender](
            plain, [encode(model, text).example.values for text in texts], 50
        )
        return [peers.scipy_agreement(attention, scores)[0] for _, attention, scores in scored]

    taus = timer(
        ours if contender == "interp" else theirs,
        warm_up=lambda: (
            interp.explain(model, texts[:1])
            if contender == "interp"
            else theirs([texts[0][:200]] * 4)
        ),
        suite="analyze",
        case=Path(checkpoint).stem,
        contender=contender,
        batch=grid.analysed,
        timed_texts=count,
        hidden=plain.spec.hidden_size,
        tokens=token_count(model, texts),
    )
    assert len(taus) == count and np.isfinite(taus).all()


def test_default_analysis(timer, grid, device, checkpoint, tmp_path):
    """Every default method, measure and test, with the report. No other tool does this job."""
    if not grid.thorough:
        pytest.skip("A job without a peer is timed by --grid full")
    model, count = (
        interp.load(checkpoint, max_tokens=grid.review_tokens),
        max(2, grid.analysed // 10),
    )
    run = timer(
        lambda: interp.analyze(
            model,
            "imdb",
            tmp_path,
            limit=count,
            sample=max(1, count // 5),
            overwrite=True,
            device=device,
        ),
        warm_up=lambda: None,
        suite="default analysis",
        case=Path(checkpoint).stem,
        contender="interp",
        batch=count,
        tokens=token_count(model, reviews().texts[:count]),
    )
    assert run.summary["attention_tests"]["permutation_change"]["n"]


@pytest.mark.cpu_only
@pytest.mark.parametrize("contender", ["interp", "its check alone"])
def test_default_analysis_of_a_wrapped_module(timer, grid, checkpoint, contender, tmp_path):
    """What it costs to compare every text with the module itself."""
    if not grid.thorough:
        pytest.skip("A job without a peer is timed by --grid full")
    own = interp.load(checkpoint)
    options = {"tokenizer": "words", "max_tokens": grid.review_tokens, "pad_to": 0}
    model = interp.wrap(plain_twin(own), vocab=own.vocabulary, **options)
    texts = reviews().texts[: min(300, grid.analysed)]
    ways = {
        "interp": lambda: interp.analyze(
            model, texts, tmp_path, overwrite=True, device="cpu"
        ).summary["trust"]["module_check"],
        "its check alone": lambda: (
            checked_backend(
                model, Options(device="cpu"), (encode(model, text) for text in texts)
            ).module_check
        ),
    }
    check = timer(
        ways[contender],
        warm_up=lambda: interp.explain(model, texts[:1]),
        suite="default analysis of a wrapped module",
        case=Path(checkpoint).stem,
        contender=contender,
        batch=len(texts),
        tokens=token_count(model, texts),
    )
    assert check["texts"] == len(set(texts)) and check["ran_as"] == "a built-in architecture"


@pytest.mark.cpu_only
@pytest.mark.parametrize("contender", ["interp", "packed", "unpacked, by length"])
@pytest.mark.parametrize("cell", PRESET_OF)
def test_perturbed_texts(timer, grid, units, cell, contender):
    """The forward passes behind deletion curves."""
    model, random = untrained(PRESET_OF[cell], units, grid.review_tokens), np.random.default_rng(0)
    texts = [encode(model, text).example.values for text in reviews().texts[: grid.reviews]]
    variants = [
        Example(ids[random.permutation(len(ids)) >= len(ids) * tenths // 10])
        for ids in texts
        for tenths in range(10)
    ]
    plain = plain_twin(model)
    variants.sort(key=len)

    def in_batches(forward):
        batches = (model.batch(variants[at : at + 40]) for at in range(0, len(variants), 40))
        return np.concatenate([forward(batch.frame("cpu")) for batch in batches])

    ways = {
        "interp": lambda: make_backend(model, Options(device="cpu")).logits(variants),
        "packed": lambda: in_batches(lambda frame: plain(frame.values)[0]),
        "unpacked, by length": lambda: in_batches(lambda frame: model.network(frame).logits),
    }
    logits = timer(
        ways[contender],
        suite="perturbed texts",
        case=PRESET_OF[cell],
        contender=contender,
        hidden=units,
        batch=len(variants),
        tokens=sum(map(len, variants)),
    )
    np.testing.assert_allclose(logits, ways["packed"](), atol=1e-4)


@pytest.mark.cpu_only
@pytest.mark.parametrize("contender", ["interp", "a head call a shuffle"])
def test_frozen_states(timer, grid, contender):
    """The permutation test. The peer, too, runs the RNN once a text, and draws the same orders."""
    model = interp.load("imdb-bilstm", max_tokens=grid.review_tokens)
    texts = [encode(model, text).example for text in reviews().texts[: 2 * grid.reviews]]
    plain = plain_twin(model)

    def ours():
        random, backend = np.random.default_rng(0), make_backend(model, Options(device="cpu"))
        (frozen,) = backend.freeze(texts, np.zeros(len(texts), int))
        return [permutation(text, random) for text in frozen.each()]

    def theirs():
        random = np.random.default_rng(0)
        return [peers.permutation_test(plain, text.values, PERMUTATIONS, random) for text in texts]

    changes = timer(
        ours if contender == "interp" else theirs,
        suite="permutation test",
        case="imdb-bilstm",
        contender=contender,
        batch=len(texts),
        tokens=sum(map(len, texts)),
    )
    assert max(changes) > 1e-3
    np.testing.assert_allclose(changes, theirs(), atol=1e-5)


@pytest.mark.parametrize("contender", ["interp", "packed", "unpacked"])
@pytest.mark.parametrize("cell", PRESET_OF)
def test_training_epoch(timer, grid, device, cell, hidden, contender):
    """The peer is timed on a sample, since its speed does not depend on the size of the epoch."""
    if hidden not in (8, 100):
        pytest.skip("Training is timed at 8 and 100 units")
    model, count = untrained(PRESET_OF[cell], hidden, grid.review_tokens).on(device), grid.trained
    count = count if contender == "interp" else max(count // 10, min(count, 32))
    plain = plain_twin(model).to(device).train().requires_grad_()
    texts = [encode(model, text).example.values for text in reviews("train").texts[:count]]
    labels = np.array([int(label) for label in reviews("train").labels[:count]])
    model.network.requires_grad_()
    trainer = Trainer(model, Recipe())

    def epoch(texts):
        if contender != "interp":
            return peers.training_epoch(
                plain, texts, torch.from_numpy(labels).to(device), contender == "packed"
            )
        return [
            trainer.step([Example(texts[row]) for row in rows], labels[rows])
            for rows in trainer.batches(texts)
        ][-1]

    loss = timer(
        lambda: epoch(texts),
        warm_up=lambda: epoch([ids[:20] for ids in texts[:8]]),
        suite="training epoch",
        case=PRESET_OF[cell],
        contender=contender,
        hidden=hidden,
        batch=grid.trained,
        timed_texts=count,
        tokens=sum(map(len, texts)),
    )
    assert 0 < loss < 5
