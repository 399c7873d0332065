"""Modules that are easy to mistake for others. `seen` is the attention, in the text's order."""

import torch
from torch import nn

TOKENS = ["<pad>", "<unk>", *(f"w{i}" for i in range(5000)), "<sep>"]
WIDTH, UNITS = 12, 48


class Plain(nn.Module):
    """The control."""

    cell = nn.LSTM
    lengths = (12,)

    def __init__(self):
        super().__init__()
        self.table = nn.Embedding(len(TOKENS), WIDTH, padding_idx=0)
        self.rnn = self.cell(WIDTH, UNITS, bidirectional=True, batch_first=True)
        self.score, self.out = nn.Linear(2 * UNITS, 1), nn.Linear(2 * UNITS, 2)
        self.score.weight.data *= 20

    def states(self, ids):
        return self.rnn(self.table(ids))[0]

    def scores(self, states, ids):
        return self.score(states)

    def head(self, context, states, ids):
        return self.out(context)

    def forward(self, ids):
        states = self.states(ids)
        weights = self.scores(states, ids).softmax(1)
        self.seen = weights.detach()[..., 0]
        return self.head((weights * states).sum(1), states, ids)


class ReadsBackwards(Plain):
    """Its attention must not come back mirrored."""

    def forward(self, ids):
        logits = super().forward(ids.flip(1))
        self.seen = self.seen.flip(1)
        return logits


class Clamps(Plain):
    """The clamp touches no real embedding."""

    lengths = (40,) * 60

    def states(self, ids):
        return self.rnn(self.table(ids).clamp(-1e3, 1e3))[0]

    def head(self, context, states, ids):
        return self.out(context + 0.1 * states.mean(1))


class LongTextBranch(Plain):
    """No made-up text takes this branch."""

    lengths = (60,)

    def head(self, context, states, ids):
        return self.out(context) + (self.table(ids).mean(1)[:, :2] if ids.shape[1] > 40 else 0)


class ShortTextBranch(Plain):
    """A built-in architecture would lose the branch."""

    lengths = (3,)

    def head(self, context, states, ids):
        return self.out(context if ids.shape[1] > 4 else states.mean(1))


class MasksSeparator(Plain):
    """No made-up text holds that token."""

    def scores(self, states, ids):
        return self.score(states).masked_fill((ids == len(TOKENS) - 1)[..., None], -1e9)


class CutsItself(Plain):
    """Tokens that it never reads get no attention."""

    lengths = (1700,)

    def forward(self, ids):
        logits = super().forward(ids[:, :1500])
        self.seen = nn.functional.pad(self.seen, (0, max(0, ids.shape[1] - 1500)))
        return logits


class SharedWeight(Plain):
    """The second RNN runs with all of the first one's weights."""

    def __init__(self):
        super().__init__()
        self.other = nn.LSTM(WIDTH, UNITS, bidirectional=True, batch_first=True)
        self.other.weight_ih_l0 = self.rnn.weight_ih_l0

    def states(self, ids):
        return self.rnn(self.table(ids))[0] + self.other(self.table(ids))[0]


class NormedCell(Plain):
    """A subclass of LSTM, whose children must stay in eval mode."""

    class cell(nn.LSTM):
        def __init__(self, *sizes, **options):
            super().__init__(*sizes, **options)
            self.norm = nn.BatchNorm1d(WIDTH)
            self.norm.running_mean.fill_(0.7)

        def forward(self, x):
            return super().forward(self.norm(x.mT).mT)


class DroppedCell(Plain):
    """Variational dropout."""

    class cell(nn.LSTM):
        def forward(self, x):
            return super().forward(nn.functional.dropout(x, 0.3, self.training))


class Rectified(Plain):
    """A gradient with kinks is not a wrong one."""

    def states(self, ids):
        return super().states(ids).relu()


class Counter(Plain):
    """It has an integer parameter, as Keras models do."""

    def __init__(self):
        super().__init__()
        self.steps = nn.Parameter(torch.zeros(2, dtype=torch.int32), requires_grad=False)


class IdleAttention(Plain):
    """A second attention cannot reach the output."""

    def head(self, context, states, ids):
        return self.out(context + 0 * ((-self.score(states)).softmax(1) * states).sum(1))


class LastRowOnly(Plain):
    """Self-attention of which one row is read."""

    def __init__(self):
        super().__init__()
        self.mix = nn.MultiheadAttention(2 * UNITS, 2, batch_first=True)
        self.mix.in_proj_weight.data *= 8

    def forward(self, ids):
        states = self.states(ids)
        mixed, weights = self.mix(states, states, states)
        self.seen = weights.detach()[:, -1]
        return self.out(mixed[:, -1])


class Compiled(nn.Module):
    """It has a compiled child."""

    lengths = (12,)

    def __init__(self):
        super().__init__()
        self.model = torch.compile(Plain(), backend="eager")

    def forward(self, ids):
        logits = self.model(ids)
        self.seen = self.model.seen
        return logits


class CompiledForward(Plain):
    """Its forward is compiled."""

    @torch.compile(backend="eager")
    def forward(self, ids):
        return Plain.forward(self, ids)


class MaxPoolsBeside(Plain):
    def head(self, context, states, ids):
        return self.out(context + states.max(1).values)


class FlipsItsStates(Plain):
    lengths = (2, 12, 70)

    def forward(self, ids):
        states = self.states(ids).flip(1)
        weights = (states @ states.mean(1)[..., None] * 40).softmax(1)
        self.seen = weights.detach()[..., 0].flip(1)
        return self.out((weights * states).sum(1))


class DropsCommonWords(Plain):
    """It takes one text at a time, and the ids that it reads depend on the text."""

    lengths = (9, 40)

    def forward(self, ids):
        kept = ids[0] >= 1_500
        logits = super().forward(ids[:, kept])
        self.seen = torch.zeros(ids.shape).masked_scatter(kept, self.seen)
        return logits


class LearnsAStartVector(Plain):
    """The weight on that vector is no word's."""

    lengths = (1, 2, 12)

    def __init__(self):
        super().__init__()
        self.start = nn.Parameter(torch.randn(1, 1, WIDTH))

    def states(self, ids):
        return self.rnn(torch.cat([self.start.expand(len(ids), -1, -1), self.table(ids)], 1))[0]

    def forward(self, ids):
        logits = super().forward(ids)
        self.seen = self.seen[:, 1:]
        return logits


class PadsItself(Plain):
    lengths = (5, 60)

    def forward(self, ids):
        padded = torch.zeros(len(ids), 50, dtype=torch.long)
        for row, own in zip(padded, ids[:, :50], strict=True):
            row[-len(own) :] = own
        logits = super().forward(padded)
        self.seen = nn.functional.pad(self.seen[:, -ids.shape[1] :], (0, max(0, ids.shape[1] - 50)))
        return logits


class ThroughNumpy(Plain):
    def forward(self, ids):
        return super().forward(torch.autograd.Variable(torch.LongTensor(ids.numpy().copy())))


class OtherAttentionWhenLong(Plain):
    """It computes both on every text."""

    lengths = (12, 50)

    def forward(self, ids):
        states = self.states(ids)
        short, long = self.score(states).softmax(1), (-self.score(states)).softmax(1)
        weights = long if ids.shape[1] > 40 else short
        self.seen = weights.detach()[..., 0]
        return self.out((weights * states).sum(1))


class RenormalisesItsMask(Plain):
    """On made-up texts, its attention equals the softmax's result."""

    def forward(self, ids):
        states = self.states(ids)
        weights = self.score(states).softmax(1) * (ids != len(TOKENS) - 1)[..., None]
        weights = weights / weights.sum(1, keepdim=True)
        self.seen = weights.detach()[..., 0]
        return self.out((weights * states).sum(1))


class AttendsBeforeAnRnn(Plain):
    """The attention reaches the output only through a final state."""

    def __init__(self):
        super().__init__()
        self.upper = nn.GRU(2 * UNITS, 2 * UNITS, batch_first=True)

    def forward(self, ids):
        states = self.states(ids)
        weights = self.score(states).softmax(1)
        self.seen = weights.detach()[..., 0]
        return self.out(self.upper(weights * states)[1][0])


class MasksThroughData(Plain):
    def scores(self, states, ids):
        scores = self.score(states).tanh() * 3
        scores.data.masked_fill_((ids == len(TOKENS) - 1)[..., None], -torch.inf)
        return scores


class MovesSeparatorsLast(Plain):
    """After the RNN. Made-up texts have none, and so keep their order."""

    def forward(self, ids):
        order = (ids == len(TOKENS) - 1).long().argsort(dim=1, stable=True)
        states = self.states(ids).take_along_dim(order[..., None], 1)
        weights = self.score(states).softmax(1)
        self.seen = weights.detach()[..., 0].gather(1, order.argsort(1))
        return self.out((weights * states).sum(1) + states[:, 1])


class Infers(Plain):
    @torch.inference_mode()
    def forward(self, ids):
        return super().forward(ids)


class ReadsTheTextTwice(Plain):
    lengths = (12, 2, 1)

    def forward(self, ids):
        logits = super().forward(ids.repeat(1, 2))
        self.seen = self.seen.view(len(ids), 2, -1).sum(1)
        return logits


class WeighsByPosition(Plain):
    def scores(self, states, ids):
        return torch.arange(ids.shape[1]).cos().expand_as(ids)[..., None]


class DropsWeights(Plain):
    """Its RNN's forward is a closure."""

    def __init__(self):
        super().__init__()
        rnn, plain_forward = self.rnn, self.rnn.forward
        rnn.raw = rnn._parameters.pop("weight_hh_l0")

        def forward(*arguments):
            rnn.weight_hh_l0 = nn.functional.dropout(rnn.raw * 1, 0.5, rnn.training)
            return plain_forward(*arguments)

        rnn.forward = forward


KINDS = [Plain, *Plain.__subclasses__(), Compiled]
