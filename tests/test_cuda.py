import numpy as np
import pytest
import torch

import interp
from interp.engine.devices import full_precision
from tests import wild
from tests.helpers import TEXTS, WORDS, distance, model_of, plain_model, random_choices

needs_cuda = pytest.mark.skipif(
    not torch.cuda.is_available(), reason="PyTorch finds no CUDA device"
)


def test_tf32_is_switched_off_and_then_restored():
    switches = (torch.backends.cudnn.rnn, torch.backends.cuda.matmul)
    earlier = [switch.fp32_precision for switch in switches]
    with full_precision(torch.device("cuda")):
        assert [switch.fp32_precision for switch in switches] == ["ieee"] * 2
    assert [switch.fp32_precision for switch in switches] == earlier != ["ieee"] * 2


def assert_same_on_both(on_cpu, on_cuda, texts):
    methods = ["attention", "ig", "grad-x-input", "loo"]
    expected = interp.explain(on_cpu, texts, methods, steps=16, device="cpu")
    for ours, theirs in zip(
        interp.explain(on_cuda, texts, methods, steps=16, device="cuda"), expected, strict=True
    ):
        assert max(distance(ours.scores[name], theirs.scores[name]) for name in methods) < 1e-3


@needs_cuda
@pytest.mark.parametrize("seed", range(10))
def test_cuda_agrees_with_the_cpu(seed):
    model = model_of(plain_model(seed, **random_choices(seed)))
    assert_same_on_both(model, model, TEXTS)
    assert torch.backends.cudnn.enabled


@needs_cuda
def test_a_wrapped_module_with_dropout_runs_under_cudnn():
    module, options = wild.TextRnnAtt(), {"vocab": WORDS, "tokenizer": str.split, "lift": False}
    assert_same_on_both(
        interp.wrap(module, **options), interp.wrap(module.cuda(), **options), TEXTS
    )


@needs_cuda
def test_training_and_analysis(tmp_path):
    model = interp.train("bilstm-dot", "toy", device="cuda")
    cuda, cpu = (
        interp.analyze(model, "toy", tmp_path / device, device=device) for device in ("cuda", "cpu")
    )
    assert cuda.summary["accuracy"]["mean"] == 1
    np.testing.assert_allclose(cuda.tokens["attention"], cpu.tokens["attention"], atol=1e-4)
