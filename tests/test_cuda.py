"""The CUDA path: on a GPU where there is one, and else in a process with a simulated one."""

import copy
import subprocess
import sys
import warnings

import numpy as np
import pytest
import torch

import interp
from interp import devices
from interp.engine.captum_backend import CaptumBackend
from tests import habits, signal_models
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


@pytest.mark.parametrize("precision", ["highest", "high", "medium"])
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


@needs_gpu  # The simulated one is slow, and gets every second habit.
@pytest.mark.parametrize(
    "kind", habits.KINDS[:: 2 if GPU.type == "sim" else 1], ids=lambda kind: kind.__name__
)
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
def test_a_whole_analysis(kind, tmp_path):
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
@pytest.mark.parametrize(
    "kind", [signal_models.Sensor, signal_models.Residual, signal_models.Pooling]
)
def test_a_model_of_signals(kind, tmp_path):
    x = signal_models.windows(4, 6)
    model = interp.wrap(signal_models.built(kind).to(GPU), example=x.to(GPU), task="regression")
    gpu, cpu = (interp.analyze(model, x, tmp_path / name, device=name) for name in ("auto", "cpu"))
    assert gpu.summary["settings"]["device"] == GPU.type
    for column in ("attention", "ig", "loo"):
        assert distance(gpu.tokens[column], cpu.tokens[column]) < 1e-3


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


class KnowsPositions(habits.Plain):
    """Wants the time first, and knows 40 positions. A longer text is an index out of range."""

    def more(self):
        self.places = torch.nn.Embedding(40, 5)

    def forward(self, ids):
        vectors = self.table(ids) + self.places(torch.arange(len(ids), device=ids.device))[:, None]
        states = self.rnn(vectors.transpose(0, 1))[0]
        return self.head(self.pool(states))


@needs_gpu
def test_no_index_goes_out_of_range_on_the_gpu(tmp_path):
    """There it would end the process. Probes and the first call on each text run on the CPU."""
    model = habits.wrapped(habits.built(KnowsPositions).to(GPU), pad_to=0)
    run = interp.analyze(model, [*LONGER, "w1 " * 41], tmp_path, device="cuda", sample=0)
    assert run.summary["settings"]["device"] == GPU.type
    assert run.examples["failure"].notna().tolist() == [False, False, False, True]
    assert "max_tokens" in run.examples["failure"][3]


@pytest.mark.skipif(GPU.type != "sim", reason="A real GPU would not survive it")
def test_the_simulated_device_does_not_forgive_an_index_out_of_range():
    with pytest.raises(SystemExit, match="device-side assert"):
        torch.nn.functional.embedding(torch.tensor([5], device=GPU), torch.ones(3, 2, device=GPU))


@needs_gpu
def test_tf32_is_off_in_every_call_of_a_module(monkeypatch):
    for name, few in (("search.STEPS", 2), ("tuning.BATCH", 4), ("texts.LEAST_TEXTS", 9)):
        monkeypatch.setattr(f"interp.repairing.{name}", few)
    module, allowed = habits.built(habits.Document), set()

    def note(_, inputs):
        if not inputs[0].is_cpu:
            allowed.add(torch.backends.cudnn.rnn.fp32_precision)

    module.rnn.register_forward_pre_hook(note)
    model = habits.wrapped(module, pad_to=0)
    interp.explain(model, LONGER, device="cuda")
    texts = [f"w{first} w{second} w3 w4" for first in range(3) for second in range(3)]
    with warnings.catch_warnings(action="ignore"):
        interp.repair(model, texts, rounds=1, device="cuda")
    assert allowed == {"ieee"}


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
