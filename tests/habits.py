"""A small module for each habit of published classifiers, and its truth from Captum.

`own_way` runs one text as the module's author would. `weigh` is the softmax of every attention, so
a test can read the weights, or make them even, without the product's help.
"""

from types import SimpleNamespace

import torch
from captum.attr import IntegratedGradients
from torch import nn
from torch.nn import functional as F
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence, pad_sequence

import interp
from tests.helpers import WORDS

WIDTH, FIXED = 8, 12
BATCH = torch.tensor([[3, 4, 5, 6, 7], [8, 9, 10, 11, 12], [13, 14, 15, 16, 17]])
RAGGED = torch.tensor([[3, 4, 5, 6, 7], [8, 9, 10, 0, 0], [13, 14, 0, 0, 0]])


class Plain(nn.Module):
    options, markers, cells = {}, {}, {}
    even, is_multi_label = False, False

    def __init__(self):
        super().__init__()
        self.table = nn.Embedding(len(WORDS), 5, padding_idx=0)
        self.rnn = nn.GRU(5, WIDTH // 2, bidirectional=True, batch_first=True)
        self.score, self.head = nn.Linear(WIDTH, 1), nn.Linear(WIDTH, 3)
        self.more()
        self.seen = []
        with torch.no_grad():
            for parameter in self.parameters():
                parameter *= 2

    def more(self):
        pass

    def weigh(self, scores, axis=1):
        self.seen.append((scores * 0 if self.even else scores).softmax(axis))
        return self.seen[-1]

    def states(self, ids, first=None):
        return self.rnn(self.table(ids), first)[0]

    def pool(self, states):
        return (self.weigh(self.score(states)) * states).sum(1)

    def forward(self, ids):
        return self.head(self.pool(self.states(ids)))

    def own_way(self, ids):
        """Logits, and the attention on the text's tokens."""
        return self(ids[None])[0], self.seen[0][0].flatten()


class InRows(Plain):
    rows, pad_to = 2, 0

    def own_way(self, ids):
        row = F.pad(ids, (0, max(self.pad_to - len(ids), 0)))
        return self(row.expand(self.rows, -1))[0], self.seen[0][0].flatten()[: len(ids)]


class SquareBatch(InRows):
    rows = pad_to = property(lambda self: FIXED)
    options = {"pad_to": FIXED}

    def forward(self, ids):
        states = self.states(ids, torch.zeros(2, FIXED, WIDTH // 2))
        weights = self.weigh(self.score(states).reshape(-1, FIXED))
        return self.head((weights[..., None] * states).sum(1))


class StoredBatch(InRows):
    rows = 32

    def forward(self, ids):
        return self.head(self.pool(self.states(ids, torch.zeros(2, self.rows, WIDTH // 2))))


class NeedsTwoRows(InRows):
    def forward(self, ids):
        states, last = self.rnn(self.table(ids))
        query = last.transpose(0, 1).flatten(1).squeeze()
        weights = self.weigh((states * query[:, None, :]).sum(2))
        return self.head((weights[..., None] * states).sum(1))


class SpreadWeights(InRows):
    options = {"call": lambda module, ids, *_: module(ids.repeat(2, 1))[: len(ids)]}

    def pool(self, states):
        return (self.weigh(self.score(states)).expand_as(states) * states).sum(1)


class FlatAttention(Plain):
    def pool(self, states):
        return (self.weigh(states @ torch.zeros(WIDTH, 1)) * states).sum(1)


class AttentionPerLabel(Plain):
    options, is_multi_label = {"task": "multi-label"}, True

    def more(self):
        self.score = nn.Linear(WIDTH, 3)

    def forward(self, ids):
        states = self.states(ids)
        contexts = self.weigh(self.score(states)).transpose(1, 2) @ states
        return (contexts * self.head.weight).sum(2) + self.head.bias

    def own_way(self, ids):
        logits = self(ids[None])[0]
        return logits, self.seen[0][0, :, logits.argmax()]


class SecondText(Plain):
    options, cells = {"inputs": {"topic": ["about"]}}, {"about": "w7 w2"}

    def forward(self, pair):
        ids, topic = pair
        topic = self.table(topic).reshape(len(ids), -1, 5).mean(1, keepdim=True)
        return self.head(self.pool(self.rnn(self.table(ids) + topic)[0]))

    def own_way(self, ids):
        return self((ids[None], torch.tensor([[9, 4]])))[0], self.seen[0].flatten()


class SecondTextByExample(SecondText):
    options = SecondText.options | {"example": ((BATCH, BATCH[:, :3]),)}


class NeedsTwoWords(Plain):
    def pool(self, states):
        return (self.weigh(self.score(states).squeeze(2).squeeze(1))[..., None] * states).sum(1)


class TokenToToken(Plain):
    def pool(self, states):
        return (self.weigh(states @ states.transpose(1, 2), 2) @ states).mean(1)

    def own_way(self, ids):
        return self(ids[None])[0], self.seen[0][0].mean(0)


class TwoLevels(Plain):
    def forward(self, ids):
        sentences = self.pool(self.states(F.pad(ids, (0, -ids.shape[1] % 4)).reshape(-1, 4)))
        return self.head(self.pool(sentences.view(len(ids), -1, WIDTH)))

    def own_way(self, ids):
        logits = self(ids[None])[0]
        return logits, (self.seen[0][..., 0] * self.seen[1][0]).flatten()[: len(ids)]


class NamesTheGpu(Plain):
    def forward(self, ids):
        first = torch.zeros(2, len(ids), WIDTH // 2).cuda() + torch.zeros(1, device="cuda")
        return self.head(self.pool(self.states(ids.to("cuda:0"), first)))

    def own_way(self, ids):
        return Plain.forward(self, ids[None])[0], self.seen[0].flatten()


class ScaledTable(Plain):
    def states(self, ids):
        return self.rnn(F.embedding(ids, 0.9 * self.table.weight))[0]


class OtherArgumentName(Plain):
    options = {"example": (BATCH, 3)}

    def forward(self, ids, count):
        return self.head(self.pool(self.states(ids, torch.zeros(2, count, WIDTH // 2))))

    def own_way(self, ids):
        return self(ids[None], 1)[0], self.seen[0].flatten()


class KeepsState(Plain):
    def more(self):
        self.start = self.last = torch.randn(2, 1, WIDTH // 2)

    def forward(self, ids):
        states, self.last = self.rnn(self.table(ids), self.last)
        return self.head(self.pool(states))

    def own_way(self, ids):
        self.last = self.start
        return super().own_way(ids)


class ReturnsData(Plain):
    def forward(self, ids):
        return super().forward(ids).data

    def own_way(self, ids):
        return Plain.forward(self, ids[None])[0], self.seen[0].flatten()


class ReadsVectors(Plain):
    def forward(self, vectors):
        return self.head(self.pool(self.rnn(vectors)[0]))

    def own_way(self, ids):
        return self(self.table(ids[None]))[0], self.seen[0].flatten()

    @property
    def options(self):
        return {"vectors": self.table.weight}


class SpareTable(Plain):
    def more(self):
        self.spare = nn.Parameter(torch.randn(len(WORDS), 5))


class PoolsTanh(Plain):
    def pool(self, states):
        return super().pool(states.tanh())


class MarkersMasked(Plain):
    markers = {"start": "w26", "end": "w27"}

    def states(self, ids):
        self.is_marker = (ids == 28) | (ids == 29)
        return super().states(ids)

    def weigh(self, scores):
        scores = (scores * (not self.even)).masked_fill(self.is_marker[..., None], -torch.inf)
        self.seen.append(scores.softmax(1))
        return self.seen[-1]

    def own_way(self, ids):
        logits, attention = super().own_way(
            torch.cat([torch.tensor([28]), ids, torch.tensor([29])])
        )
        return logits, attention[1:-1]


class NormedHead(Plain):
    def more(self):
        self.head = nn.Sequential(
            nn.LayerNorm(2 * WIDTH), nn.Linear(2 * WIDTH, 6), nn.GELU(), nn.Linear(6, 3)
        )

    def forward(self, ids):
        states = self.states(ids)
        return self.head(torch.cat([self.pool(states), states.amax(1)], 1))


class ExtraFeatures(Plain):
    options, cells = {"inputs": {"feats": ["age", "stars"]}}, {"age": 0.5, "stars": -2}

    def more(self):
        self.head = nn.Linear(WIDTH + 2, 3)

    def forward(self, ids, feats):
        return self.head(torch.cat([self.pool(self.states(ids)), feats], 1))

    def own_way(self, ids):
        return self(ids[None], torch.tensor([[0.5, -2]]))[0], self.seen[0].flatten()


def in_threes(text):
    words = text.split()
    return [" ".join(words[at : at + 3]) for at in range(0, len(words), 3)]


def grid_of(ids):
    return pad_sequence(ids.split(3), batch_first=True)[None]


class Document(Plain):
    options = {"example": BATCH[None].repeat(2, 1, 1), "sentences": in_threes}

    def more(self):
        self.upper = nn.GRU(WIDTH, WIDTH // 2, bidirectional=True, batch_first=True)
        self.upper_score = nn.Linear(WIDTH, 1)

    def top(self, sentences):
        states = self.upper(sentences)[0]
        return self.head((self.weigh(self.upper_score(states)) * states).sum(1))

    def forward(self, ids):
        words = ids.flatten(0, 1)
        states = self.states(words)
        weights = self.weigh(self.score(states).masked_fill(words[..., None] == 0, -1e9))
        return self.top((weights * states).sum(1).view(*ids.shape[:2], -1))

    def own_way(self, ids):
        logits = self(grid_of(ids))[0]
        return logits, (self.seen[0][..., 0] * self.seen[1][0]).flatten()[: len(ids)]


# The styles of whole families of published models.


class LoopsOverSentences(Document):
    """A call for each sentence, with time first and a stored state that runs on between them."""

    options = {"sentences": in_threes}

    def more(self):
        super().more()
        self.rnn = nn.GRU(5, WIDTH // 2, bidirectional=True)
        self.state = torch.zeros(2, 4, WIDTH // 2)

    def forward(self, ids):
        pooled = []
        for sentence in ids.permute(1, 2, 0):
            states, _ = self.rnn(self.table(sentence), self.state)
            weights = self.weigh(self.score(states)[..., 0].T)
            pooled.append((weights.T[..., None] * states).sum(0))
        return self.top(torch.stack(pooled, 1))

    def own_way(self, ids):
        logits = self(grid_of(ids).expand(4, -1, -1))[0]
        words = torch.stack([weights[0] for weights in self.seen[:-1]])
        return logits, (words * self.seen[-1][0]).flatten()[: len(ids)]


class PacksSentences(Document):
    """Takes the counts of sentences and of words, packs both levels, and normalises by hand."""

    grid = torch.stack([RAGGED, RAGGED * torch.tensor([[1], [1], [0]])])
    options = {"example": (grid, torch.tensor([3, 2]), (grid > 0).sum(2)), "sentences": in_threes}

    def level(self, rnn, score, values, lengths):
        packed = rnn(pack_padded_sequence(values, lengths, True, False))[0]
        exponentials = packed._replace(data=score(packed.data).exp())
        weights = pad_packed_sequence(exponentials, True)[0]
        self.seen.append(weights / weights.sum(1, keepdim=True))
        return (self.seen[-1] * pad_packed_sequence(packed, True)[0]).sum(1)

    def forward(self, ids, sentence_counts, word_counts):
        real = word_counts > 0
        pooled = self.level(self.rnn, self.score, self.table(ids[real]), word_counts[real])
        sentences = pad_sequence(pooled.split(sentence_counts.tolist()), True)
        return self.head(self.level(self.upper, self.upper_score, sentences, sentence_counts))

    def own_way(self, ids):
        grid = grid_of(ids)
        logits = self(grid, torch.tensor([grid.shape[1]]), (grid > 0).sum(2))[0]
        return logits, (self.seen[0][..., 0] * self.seen[1][0]).flatten()[: len(ids)]


class Competition(Plain):
    """An LSTM under a GRU, an attention on each with a bias a position, and padding on the left."""

    options = {"example": F.pad(RAGGED.flip(1), (FIXED - 5, 0))}
    is_multi_label = True

    def more(self):
        self.steps, self.lower = FIXED, nn.LSTM(5, WIDTH // 2, bidirectional=True, batch_first=True)
        self.rnn = nn.GRU(WIDTH, WIDTH // 2, bidirectional=True, batch_first=True)
        self.bias, self.drop = nn.Parameter(torch.randn(FIXED)), nn.Dropout2d(0.2)
        self.head = nn.Sequential(nn.BatchNorm1d(3 * WIDTH), nn.Linear(3 * WIDTH, 3))

    def pool(self, states):
        weights = (
            (self.score(states.reshape(-1, WIDTH)).view(-1, self.steps) + self.bias).tanh().exp()
        )
        self.seen.append(weights / weights.sum(1, keepdim=True) + 1e-10)
        return (self.seen[-1][..., None] * states).sum(1)

    def logits(self, ids):
        lower = self.lower(self.drop(self.table(ids)[None])[0])[0]
        upper = self.rnn(lower)[0]
        return self.head(torch.cat([self.pool(lower), self.pool(upper), upper.mean(1)], 1))

    def forward(self, ids):
        return self.logits(ids).sigmoid()

    def own_way(self, ids):
        logits = self.logits(F.pad(ids, (FIXED - len(ids), 0))[None])[0]
        return logits, (self.seen[0] + self.seen[1])[0, -len(ids) :] / 2


class MultiHead(Plain):
    def more(self):
        self.heads = nn.MultiheadAttention(WIDTH, 2, batch_first=True)

    def forward(self, ids):
        states = self.states(ids)
        mixed, _ = self.heads(states, states, states, key_padding_mask=ids == 0, need_weights=False)
        return self.head(mixed.mean(1))

    def own_way(self, ids):
        states = self.states(ids[None])
        return self(ids[None])[0], self.heads(states, states, states)[1][0].mean(0)


class TakesABatchObject(Plain):
    """As torchtext gives them, with time first. It masks row by row, and in place."""

    options = {"example": SimpleNamespace(text=(RAGGED.T, [5, 3, 2]))}

    def forward(self, batch):
        ids, lengths = batch.text
        packed = self.rnn(pack_padded_sequence(self.table(ids), lengths))[0]
        states = pad_packed_sequence(packed, batch_first=True)[0]
        scores = self.score(states)
        for row, length in enumerate(lengths):
            scores.data[row, length:] = -torch.inf
        return F.log_softmax(self.head((self.weigh(scores) * states).sum(1)), 1)

    def own_way(self, ids):
        with self.head.register_forward_hook(lambda *call: self.seen.append(call[2])):
            self(SimpleNamespace(text=(ids[:, None], [len(ids)])))
        return self.seen[1][0], self.seen[0].flatten()


class FillsATensor(Plain):
    """Writes each row's context into a tensor of its own, which vmap cannot follow."""

    def pool(self, states):
        weights, pooled = self.weigh(self.score(states)), torch.zeros(len(states), WIDTH)
        for row in range(len(states)):
            pooled[row] = weights[row, :, 0] @ states[row].tanh()
        return pooled


class KeepsTheEmbeddings(Plain):
    """Joins each word's vector to its state, so the vectors do not reach the RNN alone."""

    def more(self):
        self.join = nn.Linear(WIDTH + 5, WIDTH)

    def states(self, ids):
        with torch.no_grad():
            words = self.table(ids)
        return self.join(torch.cat([self.rnn(words)[0], words], 2)).tanh()

    def own_way(self, ids):
        words = self.table(ids[None])
        states = self.join(torch.cat([self.rnn(words)[0], words], 2)).tanh()
        return self.head(self.pool(states))[0], self.seen[0].flatten()


class ConvolutionFirst(Plain):
    def more(self):
        self.convolution = nn.Conv1d(5, 5, 3, padding="same")
        self.rnn = nn.LSTM(5, WIDTH // 2, 2, bidirectional=True, bias=False, batch_first=True)

    def states(self, ids):
        with torch.backends.cudnn.flags(enabled=False):
            return self.rnn(
                self.convolution(self.table(ids).transpose(1, 2)).tanh().transpose(1, 2)
            )[0]


class GivenItsState(Plain):
    """Takes keywords: a mask with an axis of one, and the LSTM's first state."""

    options = {
        "example": {
            "tokens": RAGGED,
            "keep": RAGGED[:, None] > 0,
            "first": (torch.zeros(1, 3, WIDTH),) * 2,
        }
    }

    def more(self):
        self.rnn = nn.LSTM(5, WIDTH, batch_first=True)

    def forward(self, tokens, keep, first):
        states, (_, cell) = self.rnn(self.table(tokens), (first[0] + 0.3, first[1] - 0.2))
        weights = self.weigh(self.score(states).transpose(1, 2).masked_fill(~keep, -1e9), 2)
        return {"logits": self.head((weights @ states)[:, 0].tanh()), "cell": cell}

    def own_way(self, ids):
        output = self(ids[None], ids[None, None] > 0, (torch.zeros(1, 1, WIDTH),) * 2)
        return output["logits"][0], self.seen[0].flatten()


class CellByHand(Plain):
    """Its gates are sigmoids too, as its one output is. It indexes a plain matrix of words."""

    def more(self):
        self.gates, self.head = nn.Linear(5 + WIDTH, 2 * WIDTH), nn.Linear(WIDTH, 1)

    def states(self, ids):
        states = [torch.zeros(len(ids), WIDTH)]
        for step in ids.T:
            keep, new = self.gates(torch.cat([self.table.weight[step], states[-1]], 1)).chunk(2, 1)
            states.append(torch.lerp(new.tanh(), states[-1], keep.sigmoid()))
        return torch.stack(states[1:], 1)

    def forward(self, ids):
        return super().forward(ids).sigmoid().squeeze(1)

    def own_way(self, ids):
        return F.pad(Plain.forward(self, ids[None])[0], (1, 0)), self.seen[0].flatten()


class ReadsAttentionOut(Plain):
    """Compares its lengths with a tensor of its own, and returns its weights as NumPy."""

    def forward(self, ids, lengths):
        states = self.states(ids)
        beyond = torch.arange(ids.shape[1], device=ids.device) >= lengths[:, None]
        weights = self.weigh(self.score(states).masked_fill(beyond[..., None], -1e9))
        shown = weights.data.cpu().numpy()
        return self.head((weights * states).sum(1).relu().square()), shown

    def own_way(self, ids):
        return self(ids[None], torch.tensor([len(ids)]))[0][0], self.seen[0].flatten()


def _all_below(kind):
    return [each for child in kind.__subclasses__() for each in (child, *_all_below(child))]


KINDS = [Plain, *(kind for kind in _all_below(Plain) if kind is not InRows)]


def built(kind):
    torch.manual_seed(0)
    return kind().eval()


def wrapped(module, **options):
    vocabulary = interp.vocabulary(WORDS, **module.markers)
    return interp.wrap(module, vocab=vocabulary, tokenizer=str.split, **module.options | options)


def run_own_way(module, ids):
    module.seen = []
    return module.own_way(torch.as_tensor(ids))


def captum_scores(module, ids, explained, steps):
    """Each token gets a row of its own in the table, which then holds the path's point."""
    layer, table = module.table, module.table.weight
    del layer.weight

    def log_odds(points):
        values = []
        for point in points:
            layer.weight = torch.cat([table, point])
            logits = run_own_way(module, len(table) + torch.arange(len(ids)))[0]
            others = logits[torch.arange(len(logits)) != explained].logsumexp(0)
            values.append(logits[explained] - others * (not module.is_multi_label))
        return torch.stack(values)

    try:
        scores = IntegratedGradients(log_odds).attribute(table[ids][None].detach(), n_steps=steps)
    finally:
        layer.weight = table
    return scores[0].sum(1).detach().numpy()
