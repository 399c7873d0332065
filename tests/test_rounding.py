"""The 16-bit products, and the registers of the inner loop on processors that may not be here."""

import os
import re
import subprocess
import sys

import llvmlite.binding as llvm
import numpy as np
import pytest

import interp
from interp.engine import precision
from interp.engine.fused.matmul import BLOCK_ROWS, Packed, matmul
from interp.engine.fused.memory import aligned
from interp.engine.fused.pairs import HAS_PAIRS, pack_pairs
from interp.engine.options import Options
from tests.helpers import TEXTS, WORDS, distance, encode, plain_model
from tests.plain import captum_scores, plain_twin

needs_pairs = pytest.mark.skipif(not HAS_PAIRS, reason="The processor has no 16-bit products")


@needs_pairs
@pytest.mark.parametrize("scale", [1e-12, 1, 1e12])
@pytest.mark.parametrize("rows,depth", [(1, 16), (7, 64), (45, 2048)])
@pytest.mark.parametrize("kind", ["random", "all alike", "one large"])
def test_pairs_never_overflow(kind, rows, depth, scale):
    random = np.random.default_rng(rows)
    left, weights = random.normal(size=(rows, depth)), random.normal(size=(depth, 48))
    if kind != "random":  # The largest sums, and the largest factors.
        left[:] = weights[:] = kind == "all alike"
        left[:, 0] = weights[0] = 1
    factors, out = aligned((rows, depth)), aligned((rows, 48))
    factors[:] = scale * left
    packed = Packed(pack_pairs(weights.astype(np.float32)), aligned((BLOCK_ROWS, depth // 2 + 16)))
    matmul(rows, factors, packed, out, 0, False)
    lengths = np.outer(np.linalg.norm(left, axis=1), np.linalg.norm(weights, axis=0))
    assert (np.abs(out / scale - left @ weights) < 1e-3 * lengths).all()


@needs_pairs
@pytest.mark.parametrize("name", ["imdb-bilstm", "imdb-bigru"])
def test_rounded_scores_are_captums_and_depend_on_no_other_text(name):
    from interp.data.builtin import imdb

    model, texts = interp.load(name, max_tokens=80), imdb("test").texts[:8]
    rounded = interp.explain(model, texts, steps=48, device="cpu")
    tight = interp.explain(model, texts, steps=48, device="cpu", tolerance=0.001)
    for text, ours, exact in zip(texts, rounded, tight, strict=True):
        truth = captum_scores(plain_twin(model), encode(model, text).example.values, 48)[2]
        assert distance(ours.scores["ig"], truth) < 1e-3
        np.testing.assert_array_equal(ours.logits, exact.logits)
    assert (rounded.to_frame()["ig"] != tight.to_frame()["ig"]).any()
    (alone,) = interp.explain(model, texts[3], steps=48, device="cpu")
    np.testing.assert_array_equal(alone.scores["ig"], rounded[3].scores["ig"])


@needs_pairs
@pytest.mark.parametrize("lift", [True, False])
def test_rounded_deletions_are_close_and_exact_where_it_matters(lift):
    plain, text = plain_model(hidden_size=48, scale=3), " ".join(2 * WORDS[2:])

    def both():
        """The log-odds without each word."""
        model = interp.wrap(plain, vocab=WORDS, tokenizer="whitespace", lift=lift)
        options = {"methods": "loo", "device": "cpu", "target_class": 1}
        results = (interp.explain(model, text, tolerance=x, **options)[0] for x in (0.01, 0.001))
        return [np.diff(each.logits) - each.scores["loo"] for each in results]

    rounded, exact = both()
    assert 1e-6 < np.abs(rounded - exact).max() < 1e-3 * np.ptp(exact) + 1e-4
    worst = np.abs(rounded - exact).argmax()
    plain.fc.bias.data[1] -= float(exact[worst])  # That deletion now lies on the decision.
    rounded, exact = both()
    assert abs(exact[worst]) < 1e-6 and abs(rounded - exact)[worst] < 3e-7
    assert np.abs(rounded - exact).max() > 1e-6
    plain.fc.bias.data[1] += 1
    plain.fc.weight.data *= 0.01 / float(np.ptp(exact))
    np.testing.assert_array_equal(*both())


AVX2 = "+avx,+avx2,+fma"
PROCESSORS = {
    "AVX2": ("haswell", AVX2),
    "AVX2, AMD": ("znver3", AVX2),
    "AVX-512": ("skylake-avx512", f"{AVX2},+avx512f,+avx512bw,+avx512dq,+avx512vl"),
    "Arm": ("generic", ""),
}


def for_arm(code):
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    module = llvm.parse_assembly(re.sub(r"^target .*", "", code, flags=re.MULTILINE))
    module.triple = "aarch64-unknown-linux-gnu"
    machine = llvm.Target.from_triple(module.triple).create_target_machine("neoverse-n1", opt=3)
    return machine.emit_assembly(module)


@pytest.mark.parametrize("processor", PROCESSORS)
def test_the_inner_loop_spills_no_vector(processor, tmp_path):
    name, features = PROCESSORS[processor]
    form = "llvm" if processor == "Arm" else "asm"
    script = "from interp.engine.fused.matmul import multiply as f\n"
    script += f"print(f.inspect_{form}(f.signatures[0]))"
    numba = {"CPU_NAME": name, "CPU_FEATURES": features, "CACHE_DIR": str(tmp_path)}
    environment = os.environ | {f"NUMBA_{key}": value for key, value in numba.items()}
    code = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)
    code = for_arm(code) if processor == "Arm" else code
    products = r"fmadd|pmaddwd|fmla|fmul"
    blocks = re.findall(r"^(\.LBB\w+):(.*?)(?=^\.LBB)", code, re.MULTILINE | re.DOTALL)
    loops = [re.split(rf"{label}\b", body)[0] for label, body in blocks if f"{label}\n" in body]
    loops = [loop for loop in loops if len(re.findall(products, loop)) >= 12]
    assert loops
    spill = r"%[yz]mm.*\(%rsp\)|\(%rsp\).*%[yz]mm|\bq\d+, .*\[sp"
    assert not [line for loop in loops for line in loop.splitlines() if re.search(spill, line)]


@pytest.mark.parametrize("lift", [True, False])
def test_fixed_steps_stay_in_float32_where_the_gradient_jumps(lift):
    plain = plain_model(hidden_size=48, scale=1, context_activation="relu")
    model = interp.wrap(plain, vocab=WORDS, tokenizer="whitespace", lift=lift)
    usual, tight = (interp.explain(model, TEXTS, steps=9, tolerance=each) for each in (0.01, 0.001))
    np.testing.assert_array_equal(usual.to_frame()["ig"], tight.to_frame()["ig"])


def tipping(nodes, rounded):
    """Two tokens: a smooth path, and a spike that rounding moves and makes ragged."""
    width = 1e-6
    centre = 0.4 + rounded * (2e-5 + 1e-5 * np.sin(1e9 * nodes))
    step = np.tanh((nodes - centre) / width)
    return nodes**2 + step, np.stack([2 * nodes, (1 - step**2) / width], axis=1)


def test_a_narrow_spike_is_found_in_float32_and_the_smooth_stretches_are_not_redone():
    steps, asked = precision.plan(Options(), end=2.0, can_round=True), {True: [], False: []}
    request = next(steps)
    with pytest.raises(StopIteration) as finished:
        while True:
            asked[request.rounded] += list(request.nodes)
            request = steps.send(tipping(*request))
    result = finished.value.value
    assert result.converged
    np.testing.assert_allclose(result.scores, [1, 2], atol=0.03)
    assert np.abs(np.array(asked[False]) - 0.4).max() < 0.01
    assert {node for node in result.nodes if abs(node - 0.4) < 1e-4} <= set(asked[False])
