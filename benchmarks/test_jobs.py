"""Whole jobs: analysis with its report, attention tests, and a training epoch."""

from functools import partial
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


def test_analyze(timer, grid, device, checkpoint, tmp_path):
    """Attention and IG. A peer adds SciPy, writes no report, and is timed on a sample."""
    model = interp.load(checkpoint, max_tokens=grid.review_tokens)
    plain, texts = plain_twin(model).to(device), reviews().texts[: grid.analysed]

    def ours(chosen):
        options = {"methods": "attention,ig", "sample": 0, "overwrite": True, "device": device}
        return interp.analyze(model, chosen, tmp_path, **options).agreement["kendall"]

    def theirs(captum, chosen):
        scored = captum(plain, [encode(model, text).example.values for text in chosen], 50)
        return [peers.scipy_agreement(attention, scores)[0] for _, attention, scores in scored]

    captums = timer.ways_of_captum(peers.CAPTUM, len(texts))
    taus = timer(
        {"interp": ours} | {name: partial(theirs, way) for name, way in captums.items()},
        texts,
        size=partial(token_count, model),
        short=[text[:200] for text in texts[:4]],
        samples=dict.fromkeys(captums, 2 * grid.reviews),
        suite="analyze",
        case=Path(checkpoint).stem,
        hidden=plain.spec.hidden_size,
    )
    assert len(taus["interp"]) == len(texts) and all(np.isfinite(x).all() for x in taus.values())


@pytest.mark.cpu_only
def test_default_analysis_of_a_wrapped_module(timer, grid, checkpoint, tmp_path):
    """What it costs to compare every text with the module itself."""
    if not grid.thorough:
        pytest.skip("A job without a peer is timed by --grid full")
    own = interp.load(checkpoint)
    options = {"tokenizer": "words", "max_tokens": grid.review_tokens, "pad_to": 0}
    model = interp.wrap(plain_twin(own), vocab=own.vocabulary, **options)
    texts = reviews().texts[: min(300, grid.analysed)]

    def analysis(chosen):
        run = interp.analyze(model, chosen, tmp_path, overwrite=True, device="cpu")
        return run.summary["trust"]["module_check"]

    def check_alone(chosen):
        encoded = (encode(model, text) for text in chosen)
        return checked_backend(model, Options(device="cpu"), encoded).module_check

    checks = timer(
        {"interp": analysis, "its check alone": check_alone},
        texts,
        size=partial(token_count, model),
        short=texts[:2],
        suite="default analysis of a wrapped module",
        case=Path(checkpoint).stem,
    )
    for check in checks.values():
        assert check["texts"] == len(set(texts)) and check["ran_as"] == "a built-in architecture"


def total_length(texts):
    return sum(map(len, texts))


@pytest.mark.cpu_only
@pytest.mark.parametrize("cell", PRESET_OF)
def test_perturbed_texts(timer, grid, units, cell):
    """The forward passes behind deletion curves."""
    model, random = untrained(PRESET_OF[cell], units, grid.review_tokens), np.random.default_rng(0)
    texts = [encode(model, text).example.values for text in reviews().texts[: grid.reviews]]
    variants = [
        Example(ids[random.permutation(len(ids)) >= len(ids) * tenths // 10])
        for ids in texts
        for tenths in range(10)
    ]
    plain = plain_twin(model)

    def in_batches(forward, chosen):
        batches = (model.batch(chosen[at : at + 40]) for at in range(0, len(chosen), 40))
        return np.concatenate([forward(batch.frame("cpu")) for batch in batches])

    ways = {
        "interp": lambda chosen: make_backend(model, Options(device="cpu")).logits(chosen),
        "packed": partial(in_batches, lambda frame: plain(frame.values)[0]),
        "unpacked, by length": partial(in_batches, lambda frame: model.network(frame).logits),
    }
    labels = {"suite": "perturbed texts", "case": PRESET_OF[cell], "hidden": units}
    logits = timer(ways, sorted(variants, key=len), size=total_length, **labels)
    np.testing.assert_allclose(logits["interp"], logits["packed"], atol=1e-4)


@pytest.mark.cpu_only
def test_frozen_states(timer, grid):
    """The permutation test. The peer, too, runs the RNN once a text, and draws the same orders."""
    model = interp.load("imdb-bilstm", max_tokens=grid.review_tokens)
    texts = [encode(model, text).example for text in reviews().texts[: 2 * grid.reviews]]
    plain = plain_twin(model)

    def ours(chosen):
        random, backend = np.random.default_rng(0), make_backend(model, Options(device="cpu"))
        (frozen,) = backend.freeze(chosen, np.zeros(len(chosen), int))
        return [permutation(text, random) for text in frozen.each()]

    def theirs(chosen):
        random = np.random.default_rng(0)
        return [peers.permutation_test(plain, x.values, PERMUTATIONS, random) for x in chosen]

    ways = {"interp": ours, "a head call a shuffle": theirs}
    changes = timer(ways, texts, size=total_length, suite="permutation test", case="imdb-bilstm")
    assert max(changes["interp"]) > 1e-3
    np.testing.assert_allclose(*changes.values(), atol=1e-5)


@pytest.mark.parametrize("cell", PRESET_OF)
def test_training_epoch(timer, grid, device, cell, hidden):
    """A peer is timed on a sample, since its speed does not depend on the size of the epoch."""
    if hidden not in (8, 100):
        pytest.skip("Training is timed at 8 and 100 units")
    model, count = untrained(PRESET_OF[cell], hidden, grid.review_tokens).on(device), grid.trained
    plain = plain_twin(model).to(device).train().requires_grad_()
    texts = [encode(model, text).example.values for text in reviews("train").texts[:count]]
    labels = np.array([int(label) for label in reviews("train").labels[:count]])
    model.network.requires_grad_()
    trainer = Trainer(model, Recipe())

    def ours(chosen):
        batches = trainer.batches(chosen)
        return [trainer.step([Example(chosen[at]) for at in x], labels[x]) for x in batches][-1]

    def theirs(packed, chosen):
        return peers.training_epoch(plain, chosen, torch.from_numpy(labels).to(device), packed)

    ways = {"packed": partial(theirs, True), "unpacked": partial(theirs, False)}
    losses = timer(
        {"interp": ours} | ways,
        texts,
        size=total_length,
        short=[ids[:20] for ids in texts[:8]],
        samples=dict.fromkeys(ways, max(count // 10, 32)),
        suite="training epoch",
        case=PRESET_OF[cell],
        hidden=hidden,
    )
    assert all(0 < loss < 5 for loss in losses.values())
