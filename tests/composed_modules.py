"""Modules put together at random from parts, each with its own account of its attention.

A module carries every token's position along as it reorders the text, and so knows which word each
weight is on. It shares no code with the product.
"""

import copy

import numpy as np
import torch
from torch import nn
from torch.nn import functional as F
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

WORDS = ["<pad>", "<unk>", *(f"w{number}" for number in range(200)), "<cls>", "<sep>"]
CLS, SEP, SIZE, WIDTH = len(WORDS) - 2, len(WORDS) - 1, 6, 8


def along_time(index):
    def reorder(x, ids):
        chosen = index(ids).view(*ids.shape, *[1] * (x.dim() - 2))
        return x.gather(1, chosen.expand_as(x))

    return reorder


def steps(ids):
    return torch.arange(ids.shape[1]).expand_as(ids)


def within_length(ids):
    lengths = (ids != 0).sum(1, keepdim=True)
    return torch.where(steps(ids) < lengths, lengths - 1 - steps(ids), steps(ids))


# Each takes a tensor [batch, time, ...] and the ids that go with it.
REORDERINGS = {
    "flip": lambda x, ids: x.flip(1),
    "reverse within length": along_time(within_length),
    "roll": lambda x, ids: x.roll(2, 1),
    "shift by cat": lambda x, ids: torch.cat([x[:, 1:], x[:, :1]], 1),
    "keep the start": lambda x, ids: x[:, :33],
    "keep the end": lambda x, ids: x[:, -20:],
    "every other": lambda x, ids: x[:, ::2],
    "flip if long": lambda x, ids: x.flip(1) if x.shape[1] > 35 else x,
    "separators last": along_time(lambda ids: (ids == SEP).long().argsort(dim=1, stable=True)),
    "by id": along_time(lambda ids: ids.argsort(dim=1, stable=True)),
}
PARTS = {
    "call": ["ids", "ids", "lengths", "mask", "time first", "pair", "dict"],
    "reorder": [None] * 8 + [*REORDERINGS],
    "reorder at": ["ids", "vectors", "front", "states"],
    "start token": [False] * 5 + [True],
    "front": [
        *[None] * 4,
        *("scale", "relu", "conv", "causal conv", "positions", "norm", "highway", "second table"),
        *("clamp", "dropout", "no_grad", "transformer"),
    ],
    "rnn": [
        *("lstm", "gru") * 3,
        *(
            "forward",
            "two layers",
            "packed",
            "packed",
            "two by flip",
            "shared",
            "elman",
            "subclass",
        ),
        *("cells", "by hand"),
    ],
    "states": [None] * 4 + ["relu", "norm", "residual"],
    "score": [
        *("linear", "additive") * 2,
        *("tanh", "relu", "final", "mean", "last", "max", "hops"),
        *("self mean", "self last", "self max", "sdpa"),
    ],
    "normalise": ["softmax"] * 4 + ["by hand", "log", "after mask"],
    "mask": [None, None, "padding", "separator", "length", "common words"],
    "readout": [
        *["linear"] * 3,
        *("relu", "max pool", "norm", "gate", "idle", "tied", "short branch", "long branch"),
    ],
    "outputs": [1, 2, 2, 3, 7],
    "returns": ["logits"] * 3 + ["probabilities", "logarithms", "with weights", "dict"],
}


class Scaled(nn.GRU):
    def forward(self, x):
        return super().forward(F.dropout(x, 0.5, self.training) * 1.5)


class Composed(nn.Module):
    def __init__(self, parts):
        super().__init__()
        self.parts, self.points, half = parts, None, WIDTH // 2
        self.table = nn.Embedding(len(WORDS), SIZE, padding_idx=0)
        self.second, self.places = nn.Embedding(len(WORDS), SIZE), nn.Embedding(2000, SIZE)
        self.mix, self.gate = nn.Linear(SIZE, SIZE), nn.Linear(SIZE, SIZE)
        self.conv = nn.Conv1d(SIZE, SIZE, 3, padding=int(parts["front"] == "conv"))
        self.block = nn.TransformerEncoderLayer(SIZE, 2, 8, batch_first=True)
        both = {"batch_first": True, "bidirectional": True}
        self.rnn = {
            "gru": nn.GRU(SIZE, half, **both),
            "forward": nn.GRU(SIZE, WIDTH, batch_first=True),
            "two layers": nn.LSTM(SIZE, half, 2, dropout=0.3, **both),
            "two by flip": nn.LSTM(SIZE, half, batch_first=True),
            "elman": nn.RNN(SIZE, half, **both),
            "subclass": Scaled(SIZE, half, **both),
            "cells": nn.GRUCell(SIZE, WIDTH),
            "by hand": nn.Linear(SIZE + WIDTH, 2 * WIDTH),
        }.get(parts["rnn"]) or nn.LSTM(SIZE, half, **both)
        self.other = copy.deepcopy(self.rnn)
        self.other.reset_parameters()
        if parts["rnn"] == "shared":
            self.other.weight_ih_l0 = self.rnn.weight_ih_l0
        self.skip, self.project = nn.Linear(SIZE, WIDTH), nn.Linear(WIDTH, WIDTH)
        self.score = nn.Linear(WIDTH, 3 if parts["score"] == "hops" else 1)
        self.heads = nn.MultiheadAttention(WIDTH, 2, batch_first=True)
        self.dense, self.choice = nn.Linear(WIDTH, WIDTH), nn.Linear(WIDTH, 2)
        self.to_words, self.out = nn.Linear(WIDTH, SIZE), nn.Linear(WIDTH, parts["outputs"])
        with torch.no_grad():
            for name, parameter in self.named_parameters():
                parameter *= {"score": 4, "heads": 3, "out": 2}.get(name.split(".")[0], 1.3)

    def reordered(self, stage, x):
        if self.parts["reorder"] and self.parts["reorder at"] == stage:
            reorder, ids = REORDERINGS[self.parts["reorder"]], self.ids
            self.ids, self.positions = reorder(ids, ids), reorder(self.positions, ids)
            return reorder(x, ids)
        return x

    def look_up(self, table, ids):
        """On a path, the text's own tokens are `points` of the way from zero to their vectors."""
        vectors = table(ids)
        if self.points is None:
            return vectors
        return (
            vectors * F.pad(self.points, (1, 0), value=1).gather(1, self.positions + 1)[..., None]
        )

    def embed(self, ids):
        front = self.parts["front"]
        with torch.set_grad_enabled(front != "no_grad" or self.points is not None):
            x = self.look_up(self.table, ids)
        x = x + self.look_up(self.second, ids) if front == "second table" else x
        x = self.reordered("vectors", x)
        match front:
            case "scale":
                x = x * SIZE**0.5 / 2
            case "relu":
                x = self.mix(x).relu()
            case "conv":
                x = self.conv(x.mT).mT.tanh()
            case "causal conv":
                x = self.conv(F.pad(x.mT, (2, 0))).mT
            case "positions":
                x = x + self.places(torch.arange(x.shape[1]))
            case "norm":
                x = F.layer_norm(x + self.mix.bias, (SIZE,))
            case "highway":
                x = torch.lerp(x, self.mix(x).relu(), self.gate(x).sigmoid())
            case "clamp":
                x = x.clamp(-1.5, 1.5)
            case "dropout":
                x = F.dropout(x, 0.4, self.training)
            case "transformer":
                x = self.block(x + self.mix.bias)
        return self.reordered("front", x)

    def encode(self, x):
        """The states, and a final one."""
        kind = self.parts["rnn"]
        if kind in ("cells", "by hand"):
            states = [x.new_zeros(len(x), WIDTH)]
            for step in x.unbind(1):
                if kind == "cells":
                    states.append(self.rnn(step, states[-1]))
                else:
                    keep, new = self.rnn(torch.cat([step, states[-1]], 1)).chunk(2, 1)
                    states.append(torch.lerp(new.tanh(), states[-1], keep.sigmoid()))
            return torch.stack(states[1:], 1), states[-1]
        if kind == "two by flip":
            states = torch.cat([self.rnn(x)[0], self.other(x.flip(1))[0].flip(1)], 2)
            return states, states[:, -1]
        if kind == "packed":
            lengths = (self.ids != 0).sum(1).clamp(min=1)
            packed, last = self.rnn(pack_padded_sequence(x, lengths, True, False))
            states = pad_packed_sequence(packed, True, total_length=x.shape[1])[0]
        else:
            states, last = self.rnn(x)
        states = states + self.other(x)[0] if kind == "shared" else states
        last = last[0] if isinstance(last, tuple) else last
        return states, last.transpose(0, 1).flatten(1)[:, -WIDTH:]

    def hidden(self, lengths):
        """True where attention may not go, and never on the first step."""
        ids, mask = self.ids, self.parts["mask"]
        marks = {
            "padding": ids == 0,
            "separator": ids == SEP,
            "length": steps(ids) >= lengths[:, None],
            "common words": ids < 4,
        }
        return marks.get(mask, ids < 0) & (steps(ids) > 0)

    def weigh(self, scores, hidden):
        """Scores [batch, time, hops]."""
        if self.parts["normalise"] in ("by hand", "after mask"):
            is_raw = self.parts["normalise"] == "by hand"
            scores = scores.masked_fill(hidden[..., None], -1e4) if is_raw else scores
            raised = (scores - scores.amax(1, True)).exp() if is_raw else scores.softmax(1)
            raised = raised * ~hidden[..., None]
            return raised / raised.sum(1, keepdim=True)
        if self.parts["mask"]:
            scores = scores.masked_fill(hidden[..., None], -torch.inf)
        return (
            scores.log_softmax(1).exp() if self.parts["normalise"] == "log" else scores.softmax(1)
        )

    def pool(self, states, final, hidden):
        """The context, and the weights [batch, time]."""
        kind = self.parts["score"]
        if kind.startswith("self"):
            mixed, weights = self.heads(states, states, states, key_padding_mask=hidden)
            if kind == "self last":
                return mixed[:, -1], weights[:, -1]
            return mixed.amax(1) if kind == "self max" else mixed.mean(1), weights.mean(1)
        if kind == "sdpa":
            query = self.project(final)[:, None]
            context = F.scaled_dot_product_attention(query, states, states, ~hidden[:, None])
            if self.parts["returns"] in ("with weights", "dict") or self.is_asked:
                scores = (states @ query.mT / WIDTH**0.5).masked_fill(hidden[..., None], -torch.inf)
                return context[:, 0], scores.softmax(1)[..., 0]
            return context[:, 0], None
        queries = {
            "final": final,
            "mean": states.mean(1),
            "last": states[:, -1],
            "max": states.amax(1),
        }
        if kind in queries:
            scores = states @ (3 * queries[kind][..., None])
        else:
            scores = self.score(self.project(states).tanh() if kind == "additive" else states)
            scores = {"tanh": (8 * scores).tanh(), "relu": scores.relu()}.get(kind, scores)
        weights = self.weigh(scores, hidden)
        return (weights.mT @ states).mean(1), weights.mean(2)

    def read_out(self, context, states):
        match self.parts["readout"]:
            case "relu":
                context = self.dense(context).relu()
            case "max pool":
                context = context + F.adaptive_max_pool1d(states.mT, 1)[..., 0]
            case "norm":
                context = F.layer_norm(context + self.dense.bias, (WIDTH,))
            case "gate":
                shares = self.choice(context).softmax(1)
                context = shares[:, :1] * context + shares[:, 1:] * states.mean(1)
            case "idle":
                context = context + 0 * (states.sum(2, True).softmax(1) * states).sum(1)
            case "tied":
                return self.to_words(context) @ self.table.weight[2 : 2 + self.parts["outputs"]].T
            case "short branch":
                context = context if states.shape[1] > 3 else context + states.mean(1)
            case "long branch":
                context = context if states.shape[1] < 40 else context * 0.5 + states[:, 0]
        return self.out(context)

    is_asked = False

    def logits(self, ids, lengths=None):
        lengths = (ids != 0).sum(1) if lengths is None else lengths
        self.ids, self.positions = ids, steps(ids)
        ids = self.reordered("ids", ids)
        if self.parts["start token"]:
            self.ids = ids = F.pad(ids, (1, 0), value=CLS)
            self.positions, lengths = F.pad(self.positions, (1, 0), value=-1), lengths + 1
        x = self.embed(ids)
        states, final = self.encode(x)
        match self.parts["states"]:
            case "relu":
                states = states.relu()
            case "norm":
                states = F.layer_norm(states + self.skip.bias, (WIDTH,))
            case "residual":
                states = states + self.skip(x)
        states = self.reordered("states", states)
        context, self.weights = self.pool(states, final, self.hidden(lengths))
        return self.read_out(context, states)

    def result(self, ids, lengths=None):
        logits = self.logits(ids, lengths)
        is_one = self.parts["outputs"] == 1
        match self.parts["returns"]:
            case "probabilities":
                return logits.sigmoid() if is_one else logits.softmax(1)
            case "logarithms":
                return F.logsigmoid(logits) if is_one else logits.log_softmax(1)
            case "with weights":
                return logits, self.weights
            case "dict":
                return {"weights": self.weights.detach().numpy(), "logits": logits}
        return logits


FORWARDS = {
    "ids": lambda self, ids: self.result(ids),
    "lengths": lambda self, ids, lengths: self.result(ids, lengths),
    "mask": lambda self, ids, mask: self.result(ids, mask.sum(1)),
    "time first": lambda self, text: self.result(text.T),
    "pair": lambda self, batch: self.result(*batch),
    "dict": lambda self, batch: self.result(batch["tokens"], batch["lengths"]),
}
BATCH = torch.tensor([[5, 6, 7, 8, 9], [10, 11, 12, 0, 0], [13, 14, 0, 0, 0]])
EXAMPLES = {
    "pair": lambda lengths: ((BATCH, lengths),),
    "dict": lambda lengths: ({"tokens": BATCH, "lengths": lengths},),
}


def drawn(seed):
    random = np.random.default_rng(seed)
    parts = {name: options[random.integers(len(options))] for name, options in PARTS.items()}
    torch.manual_seed(seed)
    module = type("Composed", (Composed,), {"forward": FORWARDS[parts["call"]]})(parts).eval()
    rows = [random.integers(1, CLS, length) for length in (*random.integers(1, [5, 12, 36]), 45)]
    for row in rows[1:]:
        row[random.integers(len(row))] = SEP
    return module, rows
