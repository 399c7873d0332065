"""Classifiers of signals as people write them, and windows for them."""

import numpy as np
import torch
from torch import nn

CHANNELS, FILTERS = 6, 32


class SignalNet(nn.Module):
    """With additive attention. With a `normed` head or a `pooled` convolution it has no spec."""

    def __init__(self, cell, units, normed=False, pooled=False):
        super().__init__()
        self.front = nn.Identity()
        if pooled:
            convolution = nn.Conv1d(CHANNELS, FILTERS, 5, padding=2)
            self.front = nn.Sequential(convolution, nn.ReLU(), nn.MaxPool1d(2))
        inputs = FILTERS if pooled else CHANNELS
        self.rnn = getattr(nn, cell.upper())(inputs, units, batch_first=True, bidirectional=True)
        self.score = nn.Sequential(nn.Linear(2 * units, units), nn.Tanh(), nn.Linear(units, 1))
        self.norm = nn.LayerNorm(2 * units) if normed else nn.Identity()
        self.out = nn.Linear(2 * units, 2)

    def forward(self, windows):
        states, _ = self.rnn(self.front(windows.transpose(1, 2)).transpose(1, 2))
        weights = torch.softmax(self.score(states), dim=1)
        return self.out(self.norm((weights * states).sum(1)))


def noisy_waves(count, steps):
    random, shape = np.random.default_rng(0), (count, 1, CHANNELS)
    angles = random.uniform(0.05, 0.5, shape) * np.arange(steps)[:, None] + 6 * random.random(shape)
    return (np.sin(angles) + 0.3 * random.normal(size=angles.shape)).astype(np.float32)
