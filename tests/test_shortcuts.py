"""What stands in for torch's functions inside a module, against those functions themselves."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
from captum.attr import IntegratedGradients
from torch import nn

import interp
from interp.engine.fused.torch_functions import faster_functions
from interp.engine.fused.torch_products import Products
from interp.models.attention import Attention
from interp.models.spec import Spec
from tests.helpers import distance
from tests.signal_models import Sensor, built, windows


class Shortcuts(torch.overrides.TorchFunctionMode):
    def __init__(self):
        super().__init__()
        self.overrides, self.used = faster_functions(Products({}, False)), set()

    def __torch_function__(self, function, types, args=(), kwargs=None):
        trace = SimpleNamespace(run=lambda function, *args: function(*args))
        override = self.overrides.get(function.__name__)
        if override and (result := override(trace, function, *args, **(kwargs or {}))) is not None:
            self.used.add(function.__name__)
            return result
        return function(*args, **(kwargs or {}))


def used_twice(weights, states):
    product = states * weights
    return product.sum(dim=1) + product.amax(1)


LAYER = nn.Linear(48, 20).requires_grad_(False)
pool = nn.functional.max_pool1d
CASES = {
    "weighted sum": (lambda w, s: (w * s).sum(1), {"mul", "sum"}),
    "over the first axis": (lambda w, s: torch.sum(s * w, axis=0), {"mul", "sum"}),
    "over the last axis": (lambda w, s: (w * s).sum(2), {"mul"}),
    "over two axes": (lambda w, s: (w * s).sum((0, 1)), {"mul"}),
    "over everything": (lambda w, s: (w * s).sum(), {"mul"}),
    "keepdim": (lambda w, s: (w * s).sum(1, keepdim=True), {"mul"}),
    "changed in place": (lambda w, s: (w * s).mul_(2).sum(1), {"mul"}),
    "used twice": (used_twice, {"mul", "sum"}),
    "six products": (lambda w, s: sum(torch.bmm((w + n).mT, s) for n in range(6)) / 30, {"bmm"}),
    "linear": (lambda w, s: w * LAYER(s), {"linear"}),
    "tanh": (lambda w, s: w * torch.tanh(2 * s.contiguous()), {"tanh"}),
    "pool": (lambda w, s: pool((w * s).relu().contiguous(), 2), {"max_pool1d"}),
    "pool with a rest": (lambda w, s: nn.MaxPool1d([5])((w + s).contiguous()), {"max_pool1d"}),
    "overlapping pool": (lambda w, s: pool((w + s).contiguous(), 3, stride=2), set()),
    "pool, rounded up": (lambda w, s: pool((w + s).contiguous(), 5, ceil_mode=True), set()),
}


@pytest.mark.parametrize("time_first", [False, True])
@pytest.mark.parametrize("name", CASES)
def test_results_and_gradients_are_torchs(name, time_first):
    (function, shortcuts), random = CASES[name], torch.Generator().manual_seed(0)
    weights, states = (torch.randn(18, 30, size, generator=random) for size in (1, 48))
    states = states.transpose(0, 1).contiguous().transpose(0, 1) if time_first else states
    inputs = weights.requires_grad_(), states.requires_grad_()

    def with_gradients(result):
        return [
            x.detach().numpy() for x in (result, *torch.autograd.grad(result.sin().sum(), inputs))
        ]

    with Shortcuts() as mode:
        result = function(*inputs)
    assert shortcuts <= mode.used and ("sum" in mode.used) == ("sum" in shortcuts)
    for ours, theirs in zip(with_gradients(result), with_gradients(function(*inputs)), strict=True):
        assert ours.shape == theirs.shape and distance(ours, theirs) < 1e-5


class Normed(Sensor):
    def forward(self, x):
        return self.out(nn.functional.normalize(self.pooled(self.rnn(x)[0])))


class ReversesItsRows(Normed):
    def forward(self, x):
        return super().forward(x.flip(0)).flip(0)


class ReversesItsMiddleRows(Normed):
    def forward(self, x):
        order = [0, *range(len(x) - 2, 0, -1), len(x) - 1][: len(x)]
        return super().forward(x[order])[order]


@pytest.mark.parametrize("count", [16, 40])
@pytest.mark.parametrize("kind", [Normed, ReversesItsRows, ReversesItsMiddleRows])
def test_each_window_of_a_batch_gets_its_own_attention_and_scores(kind, count):
    module, data = built(kind, outputs=2), windows(count)
    model = interp.wrap(module, example=data, task="single-label")
    results = interp.explain(model, data, steps=12, target_class=1, device="cpu")
    start, captum = (
        data.mean((0, 1)).expand_as(data),
        IntegratedGradients(lambda x: module(x).diff()[:, 0]),
    )
    truths = captum.attribute(data, start, n_steps=12).detach().numpy()
    for window, result, truth in zip(data, results, truths, strict=True):
        module(window[None])
        np.testing.assert_allclose(
            result.scores["attention"], module.weights[0].detach(), atol=1e-6
        )
        assert distance(result.channel_scores["ig"], truth) < 1e-4


@pytest.mark.parametrize("scaled", [False, True])
def test_dot_attentions_gradients_by_finite_differences(scaled):
    torch.manual_seed(0)
    attention = Attention(
        Spec(vocabulary_size=9, embedding_size=2, hidden_size=2, score="dot", scaled=scaled)
    )
    states, query = (torch.randn(*x).double().requires_grad_() for x in ((3, 5, 4), (3, 4)))
    visible = torch.arange(5) < torch.tensor([[5], [1], [3]])

    def each_and_both(*inputs):
        contexts, weights = attention(*inputs, visible)
        return contexts, weights, contexts.sum(2) * weights[..., 0]

    assert torch.autograd.gradcheck(each_and_both, (states, query))
