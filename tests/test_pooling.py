"""Convolutions that shorten their input: which units a weight stands for, and how it is judged."""

import numpy as np
import pytest
import torch
from torch import nn

import interp
from tests.contracts import check_model
from tests.helpers import WORDS, distance, random_texts
from tests.signal_models import (
    Constructed,
    Sensor,
    built,
    events,
    log_odds,
    reference_ig,
    windows,
)


class Front(Sensor):
    def __init__(self, *layers):
        super().__init__(7)
        self.front = nn.Sequential(*(make() for make in layers))

    def forward(self, x):
        return super().forward(self.front(x.mT).mT)


class Patches(nn.Module):
    def forward(self, x):
        return x[..., : x.shape[2] // 4 * 4].unflatten(2, (-1, 4)).amax(3)


class Backwards(nn.Module):
    def forward(self, x):
        return x.flip(2)


def conv(*sizes, inputs=3, **options):
    return lambda: nn.Conv1d(inputs, 7, *sizes, **options)


def pool(*sizes, kind=nn.MaxPool1d, **options):
    return lambda: kind(*sizes, **options)


# The layers, and for 14 steps the slot that each is shown under. A dash is a step that is not read.
FRONTS = {
    "padded, pooled": ([conv(5, padding=2), nn.ReLU, pool(2)], "00112233445566"),
    "unpadded": ([conv(5), nn.ReLU], "00012345678999"),
    "strided": ([conv(3, 2, 1)], "00112233445566"),
    "unpadded, pooled": ([conv(3), pool(True, kind=nn.ReLU), pool(2)], "00011223344555"),
    "with a tail": ([conv(1), pool(4, kind=nn.AvgPool1d)], "000011112222--"),
    "rounded up": ([conv(3, padding=1), pool(4, ceil_mode=True)], "00001111222233"),
    "dilated": ([conv(3, dilation=3), pool(1, 7, kind=nn.GroupNorm)], "00001234567777"),
    "causal": ([pool((4, 0), 0, kind=nn.ConstantPad1d), conv(5), pool(2)], "00112233445566"),
    "adaptive": ([conv(1), pool(7, kind=nn.AdaptiveMaxPool1d)], "00112233445566"),
    "by a reshape": ([conv(1), Patches], "000011112222--"),
    "reversed": ([conv(2, 2), Backwards], "66554433221100"),
}


def spread(weights, slots):
    slots = np.array([-1 if each == "-" else int(each) for each in slots])
    return np.where(slots < 0, 0, weights[slots] / (slots[:, None] == slots).sum(1))


@pytest.mark.parametrize("name", FRONTS)
def test_a_weight_is_drawn_over_the_steps_that_it_stands_for(name):
    layers, slots = FRONTS[name]
    module, x = built(Front, *layers), windows(20, 14)
    model = interp.wrap(module, example=x, task="single-label")
    result = interp.explain(model, x[:3], ["attention", "attention-x-value"])[1]
    np.testing.assert_allclose(result.logits, module(x[1:2]).detach()[0], atol=1e-5)
    expected = spread(module.weights.detach().numpy()[0], slots)
    np.testing.assert_allclose(result.scores["attention"], expected, atol=1e-6)
    assert ((result.scores["attention-x-value"] == 0) == (expected == 0)).all()


def test_a_deep_stack_that_reads_only_long_windows():
    layers = conv(7), nn.Tanh, pool(4), conv(7, inputs=7), nn.Tanh, pool(4, kind=nn.AvgPool1d)
    module, x = built(Front, *layers), windows(8, 126)
    (result,) = interp.explain(interp.wrap(module, example=x, task="single-label"), x[:1])
    module(x[:1])
    # Six fields of 46 steps, 16 apart.
    expected = spread(
        module.weights.detach().numpy()[0],
        "0" * 15 + "".join(f"{at}" * 16 for at in range(6)) + "5" * 15,
    )
    np.testing.assert_allclose(result.scores["attention"], expected, atol=1e-6)


def test_integrated_gradients_and_the_contracts():
    module, x = built(Front, conv(5, 2), nn.Tanh), windows()
    model = interp.wrap(module, example=x, task="single-label")
    check_model(model, interp.Data(x[:3]))
    (result,) = interp.explain(model, x[:1])
    expected = reference_ig(
        module, lambda net, at: log_odds(net(at[None])[0], result.explained), x[0], x.mean((0, 1))
    )
    assert distance(result.channel_scores["ig"], expected) < 0.01


class TextFront(Front):
    def __init__(self, *layers):
        super().__init__(*layers)
        self.table = nn.Embedding(len(WORDS), 3, padding_idx=0)

    def forward(self, ids):
        return super().forward(self.table(ids))


def text_model(*layers, **options):
    module = built(TextFront, *(layers or FRONTS["unpadded, pooled"][0]))
    return module, interp.wrap(module, vocab=WORDS, tokenizer=str.split, **{"pad_to": 0} | options)


def test_removing_a_word_does_not_shift_the_grid():
    (module, model), ids = text_model(), torch.arange(5, 19)
    (result,) = interp.explain(model, [[WORDS[at] for at in ids]], ["attention", "loo"])
    whole = log_odds(module(ids[None])[0], result.explained)
    expected = spread(module.weights.detach().numpy()[0], "00011223344555")
    np.testing.assert_allclose(result.scores["attention"], expected, atol=1e-6)
    blanked = [
        log_odds(module(ids.masked_fill(ids == at, 0)[None])[0], result.explained) for at in ids
    ]
    np.testing.assert_allclose(
        result.scores["loo"], (whole - torch.stack(blanked)).detach(), atol=1e-5
    )


def test_short_texts():
    _, model = text_model()
    assert interp.explain(model, "w1 w2 w3 w4")[0].scores["attention"].tolist() == [0.25] * 4
    with pytest.raises(interp.InterpError, match="fewer than 4 tokens"):
        interp.explain(model, "w1 w2 w3")
    _, deep = text_model(conv(5), pool(4), conv(3, inputs=7), pool(2))
    assert interp.explain(deep, "w1 w2 " * 18)[0].scores["attention"].sum() == pytest.approx(1)


@pytest.mark.parametrize("side", ["right", "left"])
def test_a_slot_that_is_half_padding_stands_for_its_word(side):
    module, model = text_model(conv(3, padding=1), pool(2), pad_to=12, pad_side=side)
    (result,) = interp.explain(model, "w1 w2 w3 w4 w5", "attention")
    module(nn.functional.pad(torch.arange(3, 8), (0, 7) if side == "right" else (7, 0))[None])
    expected = spread(module.weights.detach().numpy()[0], "00112" if side == "right" else "34455")
    np.testing.assert_allclose(result.scores["attention"], expected, atol=1e-6)
    assert result.padding_attention == pytest.approx(1 - expected.sum(), abs=1e-5)


def test_the_attention_tests_replace_whole_slots(tmp_path, no_report):
    module, model = text_model()
    texts = [text for text in random_texts(12, longest=16) if len(text.split()) > 5]
    run = interp.analyze(model, texts, tmp_path)
    for text, (_, row) in zip(texts, run.examples.iterrows(), strict=True):
        ids = torch.tensor([[WORDS.index(word) for word in text.split()]])
        states = module.rnn(module.front(module.table(ids).mT).mT)[0]
        even = module.out(states.mean(1)).softmax(1)[0, row["prediction"]].item()
        assert row["uniform_change"] == pytest.approx(abs(even - row["confidence"]), abs=1e-5)
    assert "blanking" in run.methods_paragraph or "blanked" in run.methods_paragraph
    adversarial = run.tokens.query("example == 0")["adversarial"].to_numpy()
    assert adversarial[0] == adversarial[2] and adversarial.sum() == pytest.approx(1)


class PoolsFirst(Constructed):
    def forward(self, x):
        return super().forward(nn.functional.avg_pool1d(x.mT, 4).mT)


@pytest.mark.parametrize("looks_at,level", [(1, "faithful"), (2, "unfaithful")])
def test_the_verdict_is_at_the_attentions_resolution(looks_at, level, tmp_path, no_report):
    """One step decides. A map that shows its slot cannot do better."""
    x, signs, starts = events(40)
    x[..., 1] *= 4 * (np.arange(48) == starts[:, None])
    model = interp.wrap(PoolsFirst(looks_at, 2), example=x, task="single-label")
    run = interp.analyze(model, (x, signs), tmp_path, span=1, sample=40)
    assert run.verdict["level"] == level
    assert run.verdict["recall"]["mean"] > 0.95 or level == "unfaithful"
    assert run.table("influence")["position"].tolist() == starts.tolist()
