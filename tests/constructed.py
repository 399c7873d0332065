"""Models whose attention is honest or misleading by construction, and texts for them."""

import numpy as np
import torch
from torch import nn

import interp
from tests.helpers import WORDS, model_of, plain_model

GOOD, BAD, DECOY, MARKER = "w0", "w1", "w2", "w3"
FILLERS = WORDS[6:]


def constructed(keywords_shown=True, marker_shown=True, even=False, strength=3.0):
    """A keyword decides the class, unless a marker overrules it and makes the text positive.

    Every state remembers both, so the prediction does not depend on where attention goes. Unit 0
    holds the keyword's sign, unit 1 the marker, and unit 2 how much a word draws attention.
    """
    plain = plain_model(
        cell="gru", score="linear", directions="summed", embedding_size=4, hidden_size=3, outputs=1
    )
    draw = 1 if keywords_shown else -1
    vectors = {
        GOOD: (1, 1, 0, draw),
        BAD: (-1, 1, 0, draw),
        DECOY: (0, 0, 0, 0.5),
        MARKER: (0, 0, 1, 1.5 if marker_shown else -1),
    }
    with torch.no_grad():
        for parameter in plain.parameters():
            parameter.zero_()
        for word, vector in vectors.items():
            plain.words.weight[WORDS.index(word)] = torch.tensor(vector)
        for side in ("", "_reverse"):
            weight, bias = (
                getattr(plain.rnn, f"{kind}_ih_l0{side}") for kind in ("weight", "bias")
            )
            bias[3:6] = torch.tensor([8, 8, -12])  # The update gates: keep, keep, forget,
            weight[3, 1] = weight[4, 2] = -16  # but take in a keyword and a marker.
            weight[6, 0], weight[7, 2], weight[8, 3] = 2, 2, 1
        plain.v.weight[0, 2] = 0 if even else 2
        plain.fc.weight[0, :2] = torch.tensor([strength, 3 * strength])
    return model_of(plain)


def keyword_texts(count, marked=0.0, fillers=25, keywords=1):
    """A share `marked` of them has the marker against a negative keyword."""
    random, rows = np.random.default_rng(0), []
    for index in range(count):
        words = [(BAD, GOOD)[index % 2]] * keywords + [DECOY] * (fillers // 6)
        words += [*random.choice(FILLERS, fillers)]
        has_marker = index % 2 == 0 and index < 2 * marked * count
        text = " ".join(random.permutation(words + [MARKER] * has_marker))
        rows.append((text, int(index % 2 or has_marker)))
    return rows


class FirstWordDecides(nn.Module):
    """Its attention falls by `slope` with each position, whatever the words."""

    def __init__(self, slope):
        super().__init__()
        self.slope, self.table = slope, nn.Embedding(len(WORDS), 1, padding_idx=0)
        self.table.weight.data.zero_()[[WORDS.index(GOOD), WORDS.index(BAD)], 0] = torch.tensor(
            [3.0, -3]
        )

    def forward(self, ids):
        states = self.table(ids).cumsum(1)
        scores = 0 * states - self.slope * torch.arange(ids.shape[1])[:, None]
        return (scores.softmax(1) * states).sum(1)


def first_word_model(slope):
    module = FirstWordDecides(slope)
    return interp.wrap(module, vocab=WORDS, tokenizer=str.split, classes=["negative", "positive"])


def first_word_texts(count):
    random = np.random.default_rng(0)
    return [
        (" ".join([(BAD, GOOD)[index % 2], *random.choice(FILLERS, 9)]), index % 2)
        for index in range(count)
    ]
