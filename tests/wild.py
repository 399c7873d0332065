"""Classifiers in the styles that people write them, each with its truth from Captum."""

import numpy as np
import torch
from captum.attr import LayerIntegratedGradients
from torch import nn
from torch.nn import functional as F
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from tests.plain import log_odds, predicted

V, E, H = 30, 5, 6


class Base(nn.Module):
    """Subclasses vary `forward`. `truth` is the same function, batch-first and without tricks."""

    cell, outputs, width, layers = nn.LSTM, 2, 2 * H, 1

    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(V, E)
        self.rnn = self.cell(
            E, H, self.layers, bidirectional=True, batch_first=True, dropout=0.5 * (self.layers > 1)
        )
        self.drop = nn.Dropout(0.5)
        self.add_layers()
        self.out = nn.Linear(self.width, self.outputs)
        with torch.no_grad():
            for parameter in self.parameters():
                parameter *= 2

    def add_layers(self):
        self.score = nn.Linear(2 * H, 1)

    def states(self, ids):
        return self.rnn(self.drop(self.embedding(ids)))[0]

    def pool(self, h, scores):
        weights = F.softmax(scores.squeeze(2), dim=1)
        return self.out((weights[..., None] * h).sum(1)), weights

    def truth(self, ids):
        h = self.states(ids)
        return self.pool(h, self.score(h))

    def forward(self, ids):
        return self.truth(ids)[0]


def reference(module, ids, pad_to=0, steps=9):
    row = F.pad(torch.from_numpy(ids), (0, max(pad_to - len(ids), 0)))[None]
    logits, attention = module.truth(row)
    explain = LayerIntegratedGradients(
        lambda x: log_odds(module.truth(x)[0], predicted(logits)), module.embedding
    )
    scores = explain.attribute(row, torch.zeros_like(row), n_steps=steps).sum(2)
    return logits[0].detach().numpy(), *(
        part[0, : len(ids)].detach().numpy() for part in (attention, scores)
    )


class Dot(Base):
    def add_layers(self):
        pass

    def truth(self, ids):
        h, (last, _) = self.rnn(self.embedding(ids))
        return self.pool(h, h @ torch.cat([*last], 1)[..., None])


class Additive(Base):
    outputs = 1

    def add_layers(self):
        self.w_omega = nn.Parameter(torch.randn(2 * H, 4) / 3)
        self.u_omega = nn.Parameter(torch.randn(4, 1) / 3)

    def truth(self, ids):
        h = self.states(ids)
        return self.pool(h, torch.tanh(h @ self.w_omega) @ self.u_omega)


class GruAdditive(Additive):
    cell, outputs = nn.GRU, 2


class Zhou(Base):
    width = H

    def add_layers(self):
        self.w = nn.Parameter(torch.randn(1, H, 1))

    def truth(self, ids):
        h = self.states(ids)
        h = h[..., :H] + h[..., H:]
        weights = torch.softmax(torch.tanh(h) @ self.w, 1)
        return self.out(torch.tanh((h * weights).sum(1))), weights[..., 0]


class TextRnnAtt(Base):
    outputs, width, layers = 3, 7, 2

    def add_layers(self):
        self.w = nn.Parameter(torch.randn(2 * H))
        self.fc1 = nn.Linear(2 * H, 7)

    def truth(self, ids):
        h = self.states(ids)
        weights = F.softmax(torch.tanh(h) @ self.w, dim=1)
        return self.out(self.fc1(F.relu((h * weights[..., None]).sum(1)))), weights


PRESET_MODULES = {
    "bilstm-dot": Dot,
    "bigru-additive": GruAdditive,
    "bilstm-additive": Additive,
    "bilstm-linear": Base,
    "bilstm-summed": Zhou,
    "textrnn-att": TextRnnAtt,
}


class Tutorial(Dot):
    """Right only for a batch of one."""

    def forward(self, ids):
        h, (last, _) = self.rnn(self.embedding(ids))
        logits, weights = self.pool(h, torch.bmm(h, last.view(-1, 2 * H, 1)))
        return logits, weights.data.numpy()


class TimeMajor(Base):
    def forward(self, text):
        h = self.rnn(self.embedding(text).transpose(0, 1))[0].transpose(0, 1)
        return self.out((self.score(h).softmax(0) * h).sum(0))


class TransposesInside(TimeMajor):
    def forward(self, ids):
        return super().forward(ids.t())


class SortsAndPacks(Base):
    def forward(self, ids, text_lengths):
        order = text_lengths.argsort(stable=True).flip(0)
        packed = pack_padded_sequence(
            self.embedding(ids[order]), text_lengths[order], batch_first=True
        )
        h = pad_packed_sequence(self.rnn(packed)[0], batch_first=True)[0]
        return self.pool(h, self.score(h))[0][order.argsort()]


class TupleInput(SortsAndPacks):
    def forward(self, batch):
        ids, lengths = batch
        return super().forward(ids, lengths)


class MaskMarksTokens(Base):
    def forward(self, ids, mask):
        h = self.states(ids)
        return self.pool(h, self.score(h).masked_fill(mask[..., None] == 0, -1e9))[0]


class MaskMarksPadding(MaskMarksTokens):
    def forward(self, ids, mask):
        return super().forward(ids, ~mask)


class MaskAfterSoftmax(Base):
    """Reweighted and renormalised, so the softmax itself is not the attention."""

    def truth(self, ids):
        h = self.states(ids)
        weights = self.score(h)[..., 0].softmax(1) * torch.linspace(0.5, 1, ids.shape[1])
        weights = weights / weights.sum(1, keepdim=True)
        return self.out((weights[..., None] * h).sum(1)), weights


class ByHand(Base):
    def forward(self, ids):
        h = self.states(ids)
        exponentials = torch.exp(self.score(h.reshape(-1, 2 * H))).view(len(ids), -1, 1)
        return self.out((h * (exponentials / exponentials.sum(1, keepdim=True))).sum(1))


class Probabilities(Base):
    outputs = 3

    def forward(self, ids):
        return super().forward(ids).softmax(1)


class LogProbabilities(Base):
    def forward(self, ids):
        return F.log_softmax(super().forward(ids), dim=1)


class SigmoidAndSqueeze(Base):
    outputs = 1

    def forward(self, ids):
        return torch.sigmoid(super().forward(ids)).squeeze()


class ReturnsEverything(Base):
    def forward(self, ids, hidden, labels=None):
        h, hidden = self.rnn(self.embedding(ids), hidden)
        logits, self.last_attention = self.pool(h, self.score(h))
        return {
            "hidden": hidden,
            "attention": self.last_attention,
            "logits": logits,
            "p": logits.softmax(1),
        }


class Hops(Base):
    width = 6 * H

    def add_layers(self):
        self.score = nn.Sequential(
            nn.Linear(2 * H, 4, bias=False), nn.Tanh(), nn.Linear(4, 3, bias=False)
        )

    def truth(self, ids):
        h = self.states(ids)
        weights = (
            self.score(h).transpose(1, 2).reshape(-1, ids.shape[1]).softmax(1).view(len(ids), 3, -1)
        )
        return self.out((weights @ h).flatten(1)), weights.mean(1)


class CustomCell(Base):
    def add_layers(self):
        self.rnn = nn.RNNCell(E, 2 * H)
        super().add_layers()

    def states(self, ids):
        states = [None]
        for step in self.embedding(ids).unbind(1):
            states.append(self.rnn(step, states[-1]))
        return torch.stack(states[1:], 1)


class CutsLongTexts(Base):
    def forward(self, ids):
        return super().forward(ids[:, :400])


LIFTED = [
    Tutorial,
    TimeMajor,
    TransposesInside,
    SortsAndPacks,
    TupleInput,
    MaskMarksTokens,
    MaskMarksPadding,
    ByHand,
    Probabilities,
    LogProbabilities,
    SigmoidAndSqueeze,
    ReturnsEverything,
    Hops,
]
NOT_LIFTED = [MaskAfterSoftmax, CustomCell, CutsLongTexts]


class AlwaysDrops(Base):
    def forward(self, ids):
        return F.dropout(super().forward(ids), 0.2) + np.random.rand()


class DetachesAttention(Base):
    def forward(self, ids):
        h = self.states(ids)
        return self.pool(h, self.score(h).detach())[0]


class NoAttention(Base):
    def forward(self, ids):
        return self.out(self.states(ids).amax(1)).softmax(1)


class TwoAttentions(Base):
    def forward(self, ids):
        h = self.states(ids)
        return self.pool(h, self.score(h))[0] + self.pool(h, -self.score(h))[0]


class ReadsIdsTwice(Base):
    def forward(self, ids):
        return super().forward(ids) + (ids % 2).sum(1, keepdim=True)


class RoundsItsStates(Base):
    def states(self, ids):
        return (4_000 * super().states(ids)).round() / 4_000 + super().states(ids)


class NeedsFeatures(Base):
    def forward(self, ids, features):
        return super().forward(ids) * features


REFUSED = {
    AlwaysDrops: "random numbers",
    RoundsItsStates: "gradient does not add up",
    NoAttention: "no attention to explain",
    ReadsIdsTwice: "reads token ids for more than",
    NeedsFeatures: "needs 'features'.*example=",
}
