"""Modules of signals as people write them, data for them, and their truth in plain torch."""

import copy

import numpy as np
import torch
from scipy.integrate import quad_vec
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

UNITS, CHANNELS, STEPS = 6, 3, 16
NAMES = ["load", "heat", "wind"]
MEANS, SPREADS = torch.tensor([2.0, -1.0, 0.5]), torch.tensor([0.5, 1.0, 2.0])


def windows(count=40, steps=STEPS, seed=0):
    random = torch.Generator().manual_seed(seed)
    return torch.randn(count, steps, CHANNELS, generator=random) * SPREADS + MEANS


def built(kind, *arguments, **keywords):
    """With weights above torch's usual size, so that the attention is far from even."""
    torch.manual_seed(0)
    module = kind(*arguments, **keywords)
    with torch.no_grad():
        for parameter in module.parameters():
            parameter *= 2
    return module.eval()


class Sensor(nn.Module):
    def __init__(self, width=CHANNELS, outputs=4, cell=nn.LSTM):
        super().__init__()
        self.rnn = cell(width, UNITS, batch_first=True, bidirectional=True)
        self.score = nn.Sequential(nn.Linear(2 * UNITS, 5), nn.Tanh(), nn.Linear(5, 1, bias=False))
        self.out = nn.Linear(2 * UNITS, outputs)

    def pooled(self, states, padding=None):
        scores = self.score(states)[..., 0]
        scores = scores if padding is None else scores.masked_fill(padding, -torch.inf)
        self.weights = scores.softmax(1)
        return (self.weights[..., None] * states).sum(1)

    def forward(self, x):
        return self.out(self.pooled(self.rnn(x)[0]))


class ChannelsFirst(Sensor):
    def forward(self, x):
        return super().forward(x.mT)


class StepsFirst(Sensor):
    def forward(self, x):
        return super().forward(x.transpose(0, 1))


class Scaling(Sensor):
    def forward(self, x):
        return super().forward((x - MEANS) / SPREADS)


class Differencing(Sensor):
    """Each step of the RNN reads two of the window."""

    def forward(self, x):
        return super().forward(x.diff(dim=1, prepend=x[:, :1]))


class Normalising(Sensor):
    """Every step of the RNN reads the whole window a little, and the last step a lot."""

    def forward(self, x):
        return super().forward((x - x[:, -1:]) / (1 + x.var(1, keepdim=True)).sqrt())


class Ragged(Sensor):
    def forward(self, x, lengths):
        packed = pack_padded_sequence(x, lengths.cpu(), True, False)
        states = pad_packed_sequence(self.rnn(packed)[0], True)[0]
        return self.out(self.pooled(states, torch.arange(states.shape[1]) >= lengths[:, None]))


class WithStatic(Sensor):
    def __init__(self):
        super().__init__(width=1)
        self.out = nn.Linear(2 * UNITS + 2, 2)

    def forward(self, static, weekly):
        return self.out(torch.cat([self.pooled(self.rnn(weekly[..., None])[0]), static], 1))


class Forecaster(Sensor):
    def __init__(self, outputs=3):
        super().__init__(7, outputs)
        self.front = nn.Sequential(
            nn.Conv1d(CHANNELS, 7, 3, padding=1), nn.BatchNorm1d(7), nn.ReLU()
        )

    def forward(self, x):
        return super().forward(self.front(x.mT).mT)


class Pooling(Sensor):
    def forward(self, x):
        return super().forward(nn.functional.avg_pool1d(x.mT, 2).mT)


class Residual(Sensor):
    """Forecasts the change from the last load, which so passes the attention by."""

    def __init__(self):
        super().__init__(outputs=2, cell=nn.GRU)

    def forward(self, x):
        return x[:, -1, :1] + super().forward(x)


class OneStep(Sensor):
    def __init__(self):
        super().__init__(STEPS * CHANNELS)

    def forward(self, x):
        return super().forward(x.reshape(-1, 1, STEPS * CHANNELS))


class OverUnits(nn.Module):
    def __init__(self):
        super().__init__()
        self.rnn = nn.LSTM(CHANNELS, STEPS // 2, batch_first=True, bidirectional=True)
        self.gate, self.out = nn.Linear(STEPS, STEPS), nn.Linear(STEPS * STEPS, 2)

    def forward(self, x):
        states = self.rnn(x)[0]
        return self.out((states * self.gate(states).softmax(2)).flatten(1))


def log_odds(logits, explained):
    return logits[explained] - logits[torch.arange(len(logits)) != explained].logsumexp(0)


def reference_ig(module, target, window, means):
    """Adaptive and in float64. `target(module, window)` is the number that is explained."""
    module = copy.deepcopy(without_graphs(module)).double()
    window, start = window.double(), torch.as_tensor(means).double().expand_as(window)

    def integrand(alpha):
        point = (start + alpha * (window - start)).requires_grad_()
        return (torch.autograd.grad(target(module, point), point)[0] * (window - start)).numpy()

    scores = quad_vec(integrand, 0, 1, epsrel=3e-3, quadrature="gk15", norm="2")[0]
    change = (target(module, window) - target(module, start)).item()
    assert abs(scores.sum() - change) < 1e-3 * np.abs(scores).sum()
    return scores


def without_graphs(module):
    module.weights = None
    return module


class Constructed(nn.Module):
    """Its output is the area of channel 1, by construction. `looks_at` sets the attention.

    Unit 0 sums channel 1 in each direction, so that every step knows the whole area.
    """

    def __init__(self, looks_at, outputs=1, forgets=False):
        super().__init__()
        self.rnn = nn.LSTM(CHANNELS, 4, batch_first=True, bidirectional=True)
        self.looks_at, self.outputs = looks_at, outputs
        with torch.no_grad():
            for parameter in self.parameters():
                parameter.zero_()
            for side in ("", "_reverse"):
                weights = getattr(self.rnn, f"weight_ih_l0{side}").view(4, 4, CHANNELS)
                biases = getattr(self.rnn, f"bias_ih_l0{side}").view(4, 4)
                biases[0], biases[1], biases[3] = 20, -20, 20  # Input, forget and output gates.
                biases[1, 0] = 0.5 if forgets else 20
                weights[2, 0, 1] = 0.01
                weights[2, 1:] = 0.1 * torch.eye(CHANNELS)

    def forward(self, x):
        states = self.rnn(x)[0]
        if self.looks_at == "the end":
            scores = 3.0 * torch.arange(x.shape[1]) + 0.1 * states[..., 1]
        else:
            scores = 30 * states[..., 1 + self.looks_at].abs()
        context = (scores.softmax(1)[..., None] * states).sum(1)
        area = 30 * (context[:, :1] + context[:, 4:5])
        return area if self.outputs == 1 else torch.cat([-area, area], 1)


def events(count=60, steps=48, seed=0):
    """An event in channel 1 that sets the class, and one in channel 2, elsewhere, that does not."""
    random, rows = np.random.default_rng(seed), np.arange(count)[:, None]
    x, signs = random.normal(0, 0.02, (count, steps, CHANNELS)), np.arange(count) % 2
    starts = random.integers(steps - 4, size=count)
    heights = (2 * signs - 1) * random.uniform(2, 3, count)
    x[rows, starts[:, None] + np.arange(4), 1] += heights[:, None]
    x[rows, (starts[:, None] + steps // 2) % (steps - 4) + np.arange(4), 2] += 3
    return x.astype(np.float32), signs, starts
