"""`interp.explain` on real reviews, against Captum at its best and plain torch."""

from pathlib import Path

import numpy as np
import pytest
import torch

import interp
from benchmarks import peers
from benchmarks.subjects import PRESET_OF, reviews, rnn_flop, token_count, untrained
from interp.engine.fused.matmul import Packed, matmul, pack
from interp.engine.fused.memory import aligned
from tests.helpers import encode
from tests.plain import captum_scores, plain_twin

CONTENDERS = ["interp", *peers.CAPTUM]
OTHER_SPECS = {
    "one direction": ("bilstm-dot", {"directions": "forward"}),
    "two layers": ("bigru-additive", {"layers": 2}),
    "bilstm-summed": ("bilstm-summed", {}),
    "textrnn-att": ("textrnn-att", {}),
}


def distance(scores, truth):
    return np.abs(scores - truth).sum() / np.abs(truth).sum()


def time_ig(timer, model, texts, contender, steps, plain=None, **labels):
    """Both sides start from strings, and end with logits, attention and token scores."""
    device, plain = str(timer.device), (plain or plain_twin(model)).to(timer.device)
    timer.require_useful(contender, len(texts))

    def run(chosen):
        if contender not in peers.CAPTUM:
            return [
                each.scores["ig"]
                for each in interp.explain(model, chosen, steps=steps, device=device)
            ]
        ids = [encode(model, text).example.values for text in chosen]
        return [scores for *_, scores in peers.CAPTUM[contender](plain, ids, steps or 50)]

    tokens, spec = token_count(model, texts), plain.spec
    needed = 2 * (rnn_flop(spec, inputs=False) + 2 * spec.width * spec.attention_size)
    long_job = tokens * spec.hidden_size > 20_000
    scores = timer(
        lambda: run(texts),
        warm_up=(lambda: run([texts[0][:200]] * 2 * torch.get_num_threads())) if long_job else None,
        contender=contender,
        hidden=spec.hidden_size,
        batch=len(texts),
        tokens=tokens,
        flop=tokens * steps * needed if steps and spec.layers == 1 else None,
        **labels,
    )
    shortest = int(np.argmin([len(each) for each in scores]))
    if steps and contender == "interp" and len(scores[shortest]) <= 1_000:
        truth = captum_scores(plain.cpu(), encode(model, texts[shortest]).example.values, steps)[2]
        assert distance(scores[shortest], truth) < 1e-3
    return scores


@pytest.mark.parametrize("contender", CONTENDERS)
@pytest.mark.parametrize("cell", PRESET_OF)
def test_equal_nodes(timer, grid, cell, hidden, contender):
    model, texts = (
        untrained(PRESET_OF[cell], hidden, grid.review_tokens),
        reviews().texts[: grid.reviews],
    )
    time_ig(timer, model, texts, contender, 48, suite="IG, 48 nodes", case=PRESET_OF[cell])


@pytest.mark.parametrize("contender", CONTENDERS)
@pytest.mark.parametrize("name", OTHER_SPECS)
def test_other_specs(timer, grid, units, name, contender):
    preset, choices = OTHER_SPECS[name]
    model = untrained(preset, units, grid.review_tokens, **choices)
    time_ig(
        timer,
        model,
        reviews().texts[: max(2, grid.reviews // 2)],
        contender,
        48,
        suite="IG, 48 nodes",
        case=name,
    )


@pytest.mark.cpu_only
@pytest.mark.parametrize("contender", ["interp", "the same with a spec", *peers.CAPTUM])
@pytest.mark.parametrize("cell", PRESET_OF)
def test_a_module_without_a_spec(timer, grid, units, cell, contender):
    """A LayerNorm before the head. The same model without it has a spec."""
    model = untrained(PRESET_OF[cell], units, grid.review_tokens)
    plain = plain_twin(model)
    if "spec" not in contender:
        plain.fc = torch.nn.Sequential(
            torch.nn.LayerNorm(plain.fc.in_features), plain.fc
        ).requires_grad_(False)
        model = interp.wrap(
            plain, vocab=model.vocabulary, tokenizer="words", max_tokens=grid.review_tokens
        )
        assert model.classifier is None
    texts = reviews().texts[: grid.reviews]
    time_ig(
        timer,
        model,
        texts,
        contender,
        48,
        plain,
        suite="IG, 48 nodes",
        case=f"{PRESET_OF[cell]} under a LayerNorm",
    )


@pytest.mark.parametrize("contender", CONTENDERS[:2])
@pytest.mark.parametrize("cell", PRESET_OF)
def test_one_text(timer, units, cell, text_length, contender):
    model = untrained(PRESET_OF[cell], units, text_length)
    text = " ".join(reviews().texts[: 1 + text_length // 100])
    time_ig(
        timer,
        model,
        [text],
        contender,
        48,
        suite="IG, one text",
        case=PRESET_OF[cell],
        length=text_length,
    )


@pytest.mark.parametrize("contender", CONTENDERS)
def test_default_settings(timer, grid, checkpoint, contender):
    """Adaptive nodes against Captum's default of 50, which need not converge."""
    model, texts = (
        interp.load(checkpoint, max_tokens=grid.review_tokens),
        reviews().texts[: 2 * grid.reviews],
    )
    scores = time_ig(
        timer, model, texts, contender, None, suite="IG, defaults", case=Path(checkpoint).stem
    )
    if contender == "interp":
        truths = interp.explain(model, texts, tolerance=5e-4)
        assert (
            max(
                distance(ours, truth.scores["ig"])
                for ours, truth in zip(scores, truths, strict=True)
            )
            < 0.01
        )


@pytest.mark.cpu_only
@pytest.mark.parametrize("contender", ["interp", "batched torch"])
def test_leave_one_out(timer, grid, checkpoint, contender):
    model, texts = (
        interp.load(checkpoint, max_tokens=grid.review_tokens),
        reviews().texts[: grid.reviews],
    )
    plain = plain_twin(model)
    ways = {
        "interp": lambda chosen: [
            each.scores["loo"] for each in interp.explain(model, chosen, ["loo"], device="cpu")
        ],
        "batched torch": lambda chosen: [
            peers.leave_one_out(plain, encode(model, text).example.values) for text in chosen
        ],
    }
    scores = timer(
        lambda: ways[contender](texts),
        warm_up=lambda: ways[contender]([texts[0][:200]]),
        suite="leave-one-out",
        case=Path(checkpoint).stem,
        contender=contender,
        batch=len(texts),
        hidden=plain.spec.hidden_size,
        tokens=token_count(model, texts),
    )
    np.testing.assert_allclose(scores[0], ways["batched torch"](texts[:1])[0], atol=1e-3)


@pytest.mark.cpu_only
@pytest.mark.parametrize("contender", ["interp", "torch.mm"])
def test_matrix_product_peak(timer, grid, contender):
    """One core's peak, against which the GFLOP/s of the other cases can be read."""
    rows, threads = 24 * grid.most_tokens // 6, torch.get_num_threads()
    left, weights, out = aligned((rows, 128)), np.ones((128, 512), np.float32), aligned((rows, 512))
    left[:], strips = 1, Packed(pack(weights))
    ways = {
        "interp": lambda: matmul(rows, left, strips, out, 0, False),
        "torch.mm": lambda: torch.mm(
            torch.from_numpy(left), torch.from_numpy(weights), out=torch.from_numpy(out)
        ),
    }
    torch.set_num_threads(1)
    try:
        timer(
            ways[contender],
            suite="matrix product",
            case="one core",
            contender=contender,
            tokens=rows,
            flop=2 * rows * 128 * 512,
        )
    finally:
        torch.set_num_threads(threads)
    assert (out == 128).all()
