"""Seeded property tests of both back ends against plain torch and Captum."""

import os
import subprocess
import sys

import numpy as np
import pytest
import torch

import interp
from interp.data.example import Example
from interp.engine.choosing import make_backend
from interp.engine.fused import pooling
from interp.engine.fused.matmul import Packed, matmul, pack
from interp.engine.fused.simd import LANES
from interp.engine.options import Options
from tests.helpers import ROOT, TEXTS, distance, encode, model_of, plain_model, random_choices
from tests.plain import captum_scores


@pytest.mark.parametrize("engine", ["fused", "captum"])
@pytest.mark.parametrize("seed", range(60))
def test_every_spec_matches_plain_torch_and_captum(seed, engine):
    plain = plain_model(seed, **random_choices(seed))
    model = model_of(plain)
    for text, ours in zip(
        TEXTS, interp.explain(model, TEXTS, steps=7, engine=engine, device="cpu"), strict=True
    ):
        logits, attention, scores = captum_scores(plain, encode(model, text).example.values, 7)
        np.testing.assert_allclose(ours.logits[-len(logits) :], logits, atol=2e-5)
        np.testing.assert_allclose(ours.scores["attention"], attention, atol=1e-5)
        assert distance(ours.scores["ig"], scores) < 1e-4


@pytest.mark.parametrize("seed", range(30))
def test_the_back_ends_agree_on_every_other_operation(seed):
    model = model_of(plain_model(seed, **random_choices(seed)))
    methods = ["grad-x-input", "grad-norm", "grad-fixed-attention", "loo", "attention-x-value"]
    fused, captum = (
        interp.explain(model, TEXTS, methods, engine=e, baseline="mean", device="cpu")
        for e in ("fused", "captum")
    )
    for ours, theirs in zip(fused, captum, strict=True):
        for method in methods:
            np.testing.assert_allclose(
                ours.scores[method], theirs.scores[method], atol=5e-5, rtol=1e-4, err_msg=method
            )


@pytest.mark.parametrize("cell", ["lstm", "gru"])
@pytest.mark.parametrize(
    "layer,scale", [("bias_ih", 200), ("weight_ih", 30), ("weight_ih", 1e4), ("weight_hh", 3)]
)
def test_saturated_gates_and_large_weights(cell, layer, scale):
    plain = plain_model(3, cell=cell, hidden_size=13)
    with torch.no_grad():
        getattr(plain.rnn, f"{layer}_l0").mul_(scale)
    model = model_of(plain)
    (ours,) = interp.explain(model, TEXTS[0], steps=5, engine="fused")
    logits, _, scores = captum_scores(plain, encode(model, TEXTS[0]).example.values, 5)
    np.testing.assert_allclose(ours.logits, logits, atol=1e-4)
    assert distance(ours.scores["ig"], scores) < 1e-3


@pytest.mark.parametrize("cell", ["lstm", "gru"])
def test_leave_one_out_over_many_groups_of_rows(cell):
    model = model_of(plain_model(cell=cell))
    text = Example(np.random.default_rng(0).integers(1, 30, 131))
    backend = make_backend(model, Options(engine="fused"))
    shortened = backend.logits([Example(np.delete(text.values, at)) for at in range(len(text))])
    np.testing.assert_allclose(backend.leave_one_out([text])[0], shortened, atol=1e-6)


@pytest.mark.parametrize("rows", [1, 2, 3, 7, 13, 61])
@pytest.mark.parametrize("vectors", [1, 2, 5])
def test_matmul(rows, vectors):
    random = np.random.default_rng(rows)
    left, weights, out = (
        random.normal(size=shape).astype(np.float32)
        for shape in ((rows, 11), (9, vectors * LANES), (rows + 2, 6 * LANES))
    )
    expected = out.copy()
    expected[1:-1, : vectors * LANES] += left[:, :9] @ weights
    matmul(rows, left, Packed(pack(weights)), out, 1, True)
    np.testing.assert_allclose(out, expected, atol=1e-5)


def test_tanh_is_as_accurate_as_float32():
    values = np.concatenate(
        [np.linspace(-12, 12, 4096 - 16), np.logspace(-30, 30, 15), [np.nan]]
    ).astype(np.float32)[None]
    out = np.empty_like(values)
    pooling.activate(values, np.zeros_like(values), pooling.TANH, out)
    np.testing.assert_allclose(out, np.tanh(values.astype(np.float64)), rtol=4e-7)


@pytest.mark.skipif(
    not os.environ.get("NUMBA_BOUNDSCHECK"), reason="Runs in the checked process below"
)
def test_bounds_checks_are_live():
    values = np.zeros((1, LANES + 1), np.float32)
    with pytest.raises(IndexError):
        pooling.activate(values, values, pooling.TANH, values)


@pytest.mark.parametrize(
    "variant",
    [{"INTERP_TEST_LANES": "16"}, {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ""}],
    ids=["AVX-512's width", "no AVX and no FMA"],
)
def test_other_processors_with_bounds_checks(variant, tmp_path):
    environment = (
        os.environ | variant | {"NUMBA_BOUNDSCHECK": "1", "NUMBA_CACHE_DIR": str(tmp_path)}
    )
    command = [
        sys.executable,
        "-m",
        "pytest",
        __file__,
        "-qx",
        "-p",
        "no:cacheprovider",
        "-k",
        "not other_processors and not -captum",
    ]
    done = subprocess.run(command, env=environment, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0 and "skipped" not in done.stdout, done.stdout
