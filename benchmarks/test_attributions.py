"""`interp.explain` on real reviews, against Captum at its best and plain torch."""

from functools import partial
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
from tests.plain import plain_twin

OTHER_SPECS = {
    "one direction": ("bilstm-dot", {"directions": "forward"}),
    "two layers": ("bigru-additive", {"layers": 2}),
    "bilstm-summed": ("bilstm-summed", {}),
    "textrnn-att": ("textrnn-att", {}),
}


def distance(scores, truth):
    return np.abs(scores - truth).sum() / np.abs(truth).sum()


def time_ig(timer, model, texts, steps, plain=None, **labels):
    """Both sides start from strings, and end with logits, attention and token scores."""
    device, plain = str(timer.device), (plain or plain_twin(model)).to(timer.device)

    def ours(chosen):
        return [x.scores["ig"] for x in interp.explain(model, chosen, steps=steps, device=device)]

    def theirs(captum, chosen):
        ids = [encode(model, text).example.values for text in chosen]
        return [scores for *_, scores in captum(plain, ids, steps or 50)]

    spec, captums = plain.spec, timer.ways_of_captum(peers.CAPTUM, len(texts))
    needed = 2 * (rnn_flop(spec, inputs=False) + 2 * spec.width * spec.attention_size)
    scores, truths, *_ = timer(
        {"interp": ours} | {name: partial(theirs, way) for name, way in captums.items()},
        texts,
        size=partial(token_count, model),
        short=[texts[0][:200]] * 2 * torch.get_num_threads(),
        flop=steps * needed if steps and spec.layers == 1 else None,
        hidden=spec.hidden_size,
        **labels,
    ).values()
    assert not steps or np.median(list(map(distance, scores, truths, strict=True))) < 1e-3
    return scores


@pytest.mark.parametrize("cell", PRESET_OF)
def test_equal_nodes(timer, grid, cell, hidden):
    model = untrained(PRESET_OF[cell], hidden, grid.review_tokens)
    texts = reviews().texts[: grid.reviews]
    time_ig(timer, model, texts, 48, suite="IG, 48 nodes", case=PRESET_OF[cell])


@pytest.mark.parametrize("name", OTHER_SPECS)
def test_other_specs(timer, grid, units, name):
    preset, choices = OTHER_SPECS[name]
    model = untrained(preset, units, grid.review_tokens, **choices)
    texts = reviews().texts[: max(2, grid.reviews // 2)]
    time_ig(timer, model, texts, 48, suite="IG, 48 nodes", case=name)


@pytest.mark.cpu_only
@pytest.mark.parametrize("cell", PRESET_OF)
def test_a_module_without_a_spec(timer, grid, hidden, cell):
    """A LayerNorm before the head. The same model without it has a spec."""
    model = untrained(PRESET_OF[cell], hidden, grid.review_tokens)
    plain = plain_twin(model)
    plain.fc = torch.nn.Sequential(torch.nn.LayerNorm(plain.fc.in_features), plain.fc)
    options = {"vocab": model.vocabulary, "tokenizer": "words", "max_tokens": grid.review_tokens}
    model = interp.wrap(plain.requires_grad_(False), **options)
    assert model.classifier is None
    texts, name = reviews().texts[: grid.reviews], f"{PRESET_OF[cell]} as a module"
    time_ig(timer, model, texts, 48, plain, suite="IG, 48 nodes", case=name)


@pytest.mark.parametrize("cell", PRESET_OF)
def test_one_text(timer, units, cell, text_length):
    model = untrained(PRESET_OF[cell], units, text_length)
    text = " ".join(reviews().texts[: 1 + text_length // 100])
    time_ig(
        timer, model, [text], 48, suite="IG, one text", case=PRESET_OF[cell], length=text_length
    )


def test_default_settings(timer, grid, checkpoint):
    """Adaptive nodes against Captum's default of 50, which need not converge."""
    model = interp.load(checkpoint, max_tokens=grid.review_tokens)
    texts = reviews().texts[: 2 * grid.reviews]
    scores = time_ig(timer, model, texts, None, suite="IG, defaults", case=Path(checkpoint).stem)
    truths = [each.scores["ig"] for each in interp.explain(model, texts, tolerance=5e-4)]
    assert max(map(distance, scores, truths, strict=True)) < 0.01


@pytest.mark.cpu_only
def test_leave_one_out(timer, grid, checkpoint):
    model = interp.load(checkpoint, max_tokens=grid.review_tokens)
    plain, texts = plain_twin(model), reviews().texts[: grid.reviews]
    ways = {
        "interp": lambda chosen: [
            each.scores["loo"] for each in interp.explain(model, chosen, ["loo"], device="cpu")
        ],
        "batched torch": lambda chosen: [
            peers.leave_one_out(plain, encode(model, text).example.values) for text in chosen
        ],
    }
    ours, theirs = timer(
        ways,
        texts,
        size=partial(token_count, model),
        short=[texts[0][:200]],
        suite="leave-one-out",
        case=Path(checkpoint).stem,
        hidden=plain.spec.hidden_size,
    ).values()
    np.testing.assert_allclose(np.concatenate(ours), np.concatenate(theirs), atol=1e-3)


@pytest.mark.cpu_only
def test_matrix_product_peak(timer, grid):
    """One core's peak, against which the GFLOP/s of the other cases can be read."""
    rows, threads = 24 * grid.most_tokens // 6, torch.get_num_threads()
    left, weights, out = aligned((rows, 128)), np.ones((128, 512), np.float32), aligned((rows, 512))
    left[:], strips = 1, Packed(pack(weights))
    ways = {
        "interp": lambda left: matmul(rows, left, strips, out, 0, False),
        "torch.mm": lambda left: torch.mm(
            torch.from_numpy(left), torch.from_numpy(weights), out=torch.from_numpy(out)
        ),
    }
    torch.set_num_threads(1)
    try:
        timer(ways, left, size=len, flop=2 * 128 * 512, suite="matrix product", case="one core")
    finally:
        torch.set_num_threads(threads)
    assert (out == 128).all()
