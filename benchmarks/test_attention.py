"""The product's bmm attention, beside einsum and scaled_dot_product_attention."""

import pytest
import torch

from benchmarks.passes import FLOP_FACTOR, timed_pass
from benchmarks.subjects import ragged_lengths, spec_of
from interp.models.attention import Attention


def with_bmm(attention, states, query, visible):
    return attention(states, query, visible)[0][:, 0]


def with_einsum(attention, states, query, visible):
    if attention.spec.additive:
        features = (
            torch.einsum("btw,aw->bta", states, attention.project.weight) + attention.project.bias
        )
        scores = torch.einsum("bta,a->bt", features.tanh(), attention.vector.weight[0])
    else:
        scores = torch.einsum("btw,bw->bt", states, query)
    return torch.einsum("bt,btw->bw", scores.masked_fill(~visible, -torch.inf).softmax(1), states)


def with_sdpa(attention, states, query, visible):
    return torch.nn.functional.scaled_dot_product_attention(
        query[:, None, None], states[:, None], states[:, None], visible[:, None, None], scale=1.0
    )[:, 0, 0]


CONTENDERS = {"interp": with_bmm, "einsum": with_einsum, "sdpa": with_sdpa}
CASES = [("dot", name) for name in CONTENDERS] + [("additive", "interp"), ("additive", "einsum")]


@pytest.mark.parametrize("which", ["forward", "both"])
@pytest.mark.parametrize("score,contender", CASES)
def test_attention(timer, units, device, batch, length, score, contender, which):
    spec = spec_of("bilstm-dot", units, score=score)
    attention = Attention(spec).to(device)
    states = torch.randn(batch, length, spec.width, device=device).mul(0.3).requires_grad_()
    query = torch.randn(batch, spec.width, device=device).mul(0.3).requires_grad_()
    lengths = ragged_lengths(batch, length)
    arguments = attention, states, query, (torch.arange(length) < lengths[:, None]).to(device)
    torch.testing.assert_close(
        CONTENDERS[contender](*arguments), with_bmm(*arguments), atol=1e-4, rtol=1e-3
    )
    tokens = int(lengths.sum())
    timer(
        **timed_pass(
            which,
            lambda: CONTENDERS[contender](*arguments),
            [states, query, *attention.parameters()],
        ),
        suite="attention",
        case=score,
        contender=contender,
        phase=which,
        batch=batch,
        length=length,
        hidden=units,
        tokens=tokens,
        flop=tokens * 2 * spec.width * (2 + spec.attention_size) * FLOP_FACTOR[which],
    )
