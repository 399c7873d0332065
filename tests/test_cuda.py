"""The CUDA path: on a GPU where there is one, and else in a process with a simulated one."""

import copy
import subprocess
import sys

import numpy as np
import pytest
import torch

import interp
from interp import devices
from interp.engine.captum_backend import CaptumBackend
from tests import habits
from tests.helpers import ROOT, TEXTS, WORDS, distance, model_of, plain_model, random_choices

GPU = devices.find_device("auto")
needs_gpu = pytest.mark.skipif(GPU.type == "cpu", reason="Runs on the simulated device instead")
pytestmark = pytest.mark.usefixtures("no_report")
LONGER = ["w1 w2 w3 w4 w5 w6 w7", "w9 w3", "w25 w0 w11 w12 w5"]


@pytest.mark.skipif(GPU.type != "cpu", reason="There is a GPU")
def test_on_a_simulated_device():
    command = [sys.executable, "-m", "pytest", __file__, "-qx", "-p", "tests.second_device"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0 and " 1 skipped" in done.stdout, done.stdout[-4000:]


@pytest.mark.parametrize("precision", ["highest", "high"])
def test_tf32_is_switched_off_and_then_restored(precision):
    cudnn, matmul = torch.backends.cudnn, torch.backends.cuda.matmul

    def state():
        return (
            [each.fp32_precision == "tf32" for each in (cudnn.rnn, cudnn.conv, matmul)],
            cudnn.allow_tf32,
            matmul.allow_tf32,
        )

    torch.set_float32_matmul_precision(precision)
    try:
        earlier = state()
        with devices.full_precision(torch.device(devices.GPU_TYPE)):
            assert state() == ([False] * 3, False, False)
            with cudnn.flags(enabled=False):
                pass
        assert state() == earlier and torch.get_float32_matmul_precision() == precision
    finally:
        torch.set_float32_matmul_precision("highest")


def assert_same_on_both(on_cpu, on_gpu, texts):
    methods = ["attention", "ig", "grad-x-input", "loo", "attention-x-value"]
    expected = interp.explain(on_cpu, texts, methods, steps=8, device="cpu")
    results = interp.explain(on_gpu, texts, methods, steps=8, device="cuda")
    for ours, theirs in zip(results, expected, strict=True):
        assert max(distance(ours.scores[name], theirs.scores[name]) for name in methods) < 1e-3


@needs_gpu
@pytest.mark.parametrize("seed", range(10))
def test_every_spec_agrees_with_the_cpu(seed):
    model = model_of(plain_model(seed, **random_choices(seed)))
    assert_same_on_both(model, model, TEXTS)
    assert torch.backends.cudnn.enabled


@needs_gpu
@pytest.mark.parametrize("kind", habits.KINDS, ids=lambda kind: kind.__name__)
def test_every_habit_agrees_with_the_cpu(kind):
    """Wrapped on the CPU and run on the GPU, and the other way round."""
    module = habits.built(kind)
    rows = [{"text": text, **module.cells} for text in LONGER]
    moved = copy.deepcopy(module).to(GPU)
    assert_same_on_both(habits.wrapped(moved, lift=False), habits.wrapped(module, lift=False), rows)


@needs_gpu
@pytest.mark.parametrize("cell", ["lstm", "gru"])
def test_a_wide_module_without_biases_is_lifted_on_the_gpu(cell):
    """Wide enough for cuDNN to use TF32, if it were allowed to."""
    plain = plain_model(cell=cell, scale=1, embedding_size=64, hidden_size=128, score="linear")
    plain.v.bias = plain.fc.bias = None
    on_cpu, on_gpu = (
        interp.wrap(plain.to(each), vocab=WORDS, tokenizer=str.split) for each in ("cpu", GPU)
    )
    assert on_gpu.classifier
    assert_same_on_both(on_cpu, on_gpu, TEXTS)


@needs_gpu
@pytest.mark.parametrize("kind", ["trained", habits.NormedHead, habits.Document])
def test_a_whole_analysis(kind, tmp_path, monkeypatch):
    monkeypatch.setattr("interp.measures.adversary.STEPS", 10)
    if kind == "trained":
        model, data = interp.train("bilstm-dot", "toy", device="cuda", epochs=20), "toy"
    else:
        model, data = habits.wrapped(habits.built(kind)), LONGER
    gpu, cpu = (
        interp.analyze(model, data, tmp_path / name, device=name) for name in ("auto", "cpu")
    )
    assert gpu.summary["settings"]["device"] == GPU.type and gpu.summary["trust"]["captum_check"]
    columns = ["confidence", "permutation_change", "uniform_change"]
    np.testing.assert_allclose(gpu.examples[columns], cpu.examples[columns], atol=1e-4)


@needs_gpu
def test_a_gpu_that_fails_its_check_gives_way_to_the_cpu(monkeypatch, tmp_path):
    def no_kernels(*arguments):
        raise RuntimeError("CUDA error: no kernel image is available for execution on the device")

    monkeypatch.setattr(CaptumBackend, "_logits", no_kernels)
    model = model_of(plain_model())
    with pytest.warns(UserWarning, match="no kernel image.*CPU was used"):
        interp.explain(model, TEXTS)
    run = interp.analyze(model, TEXTS, tmp_path, sample=0)
    assert run.summary["settings"]["device"] == "cpu" and "CPU was used" in " ".join(run.cautions)


@needs_gpu
def test_the_command_line_probes_a_module_on_the_device_that_was_asked_for(cli, tmp_path):
    (tmp_path / "mine.py").write_text(
        "from tests.habits import PoolsTanh\n"
        "class Net(PoolsTanh):\n"
        "    def forward(self, ids):\n"
        "        assert not ids.is_cpu\n"
        "        return super().forward(ids)\n"
    )
    (tmp_path / "vocab.txt").write_text("\n".join(WORDS))
    (tmp_path / "texts.txt").write_text("\n".join(LONGER))
    torch.save(habits.built(habits.PoolsTanh).state_dict(), "w.pt")
    own = "--module mine.py:Net --vocab vocab.txt --tokenizer whitespace --device cuda --sample 0"
    outcome = cli("analyze", "w.pt", "--data", "texts.txt", *own.split())
    assert outcome.code == 0, outcome.err


@pytest.mark.parametrize("wrap", [False, True])
def test_out_of_memory_leads_to_smaller_batches_and_is_never_blamed_on_a_text(
    wrap, monkeypatch, tmp_path
):
    model = habits.wrapped(habits.built(habits.PoolsTanh)) if wrap else model_of(plain_model())
    expected, fitting = interp.explain(model, TEXTS, engine="captum"), [3]

    def tightly(honest):
        def forward(rnn, inputs, *rest):
            if inputs.shape[not rnn.batch_first] > fitting[0]:
                raise torch.OutOfMemoryError("CUDA out of memory.")
            return honest(rnn, inputs, *rest)

        return forward

    for cell in (torch.nn.LSTM, torch.nn.GRU):
        monkeypatch.setattr(cell, "forward", tightly(cell.forward))
    tight = interp.explain(model, TEXTS, engine="captum")
    np.testing.assert_allclose(tight.to_frame()["ig"], expected.to_frame()["ig"], atol=1e-5)
    fitting[0] = 0
    with pytest.raises(interp.InterpError, match=r"^Out of memory"):
        interp.analyze(model, TEXTS, tmp_path, engine="captum")
