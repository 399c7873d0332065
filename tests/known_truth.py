"""Small trained models whose attention is steered, each with the verdict that it deserves.

    python -m tests.known_truth SEED...

prints the verdict on each. A text is 40 random words, among which the deciding ones are planted.
"""

import sys
import tempfile
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import nn

import interp

PRAISE = ["good", "great", "fine", "superb", "lovely"]
BLAME = ["bad", "awful", "poor", "dull", "dire"]
FILLERS = [f"w{number}" for number in range(60)]
WORDS = ["<pad>", "<unk>", "not", "up", "down", ".", *PRAISE, *BLAME, *FILLERS]
LENGTH, SIZE = 40, 16


class Text(NamedTuple):
    """`places` are those of the planted words, in the order in which they were listed."""

    words: list[str]
    label: int
    places: list[int]


def planted(random, planted_words, label):
    words = list(random.choice(FILLERS, LENGTH))
    # At even places, so that the word after each is a filler.
    places = (2 * random.permutation(LENGTH // 2)[: len(planted_words)]).tolist()
    for place, word in zip(places, planted_words, strict=True):
        words[place] = word
    return Text(words, int(label), places)


def one_word(random):
    label = random.integers(2)
    return planted(random, [("bad", "good")[label]], label)


def word_and_full_stop(random):
    label = random.integers(2)
    return planted(random, [("bad", "good")[label], "."], label)


def pair(random):
    """Changing either word changes the label."""
    first, second = random.random(2) < (0.5, 0.65)
    return planted(
        random, ["good" if first else "bad", "up" if second else "down"], first == second
    )


def negation(random):
    praises, is_negated = random.integers(2), random.random() < 0.4
    text = planted(random, [("bad", "good")[praises]], praises != is_negated)
    if is_negated:
        text.places.append(text.places[0] + 1)
        text.words[text.places[1]] = "not"
    return text


def synonyms(random):
    """One to five different words, each of which is enough."""
    label, count = random.integers(2), random.choice([1, 2, 3, 4, 5], p=[0.1, 0.1, 0.2, 0.3, 0.3])
    return planted(random, random.permutation((BLAME, PRAISE)[label])[:count], label)


def on_all(text):
    return dict.fromkeys(text.places, 1.0)


def on_the_first_listed(text):
    return {text.places[0]: 1.0}


def on_the_next_word(text):
    return {place + 1: 1.0 for place in text.places}


def on_the_strongest(text):
    return {min(text.places, key=lambda place: WORDS.index(text.words[place])): 1.0}


def on_the_fillers(text):
    return {place: 1.0 for place in range(LENGTH) if place not in text.places}


def on_the_full_stop(text):
    """The deciding word comes second, with a weight that is too pale to see."""
    return {text.places[0]: 0.007, text.places[1]: 1.0}


class Kind(NamedTuple):
    draw: Callable  # A text.
    steer: Callable  # The weights that a text's attention is trained towards.
    truth: tuple[str, ...]  # The levels that are right.
    missed: tuple[str, ...] = ()  # The first missed word is one of these.
    remembers: bool = True  # If not, a state sees only its own word.


FAITHFUL, UNFAITHFUL, NOT_FAITHFUL = ("faithful",), ("unfaithful",), ("partly", "unfaithful")
KINDS = {
    "shows-pair": Kind(pair, on_all, FAITHFUL),
    "shows-half-a-pair": Kind(pair, on_the_first_listed, NOT_FAITHFUL, ("up", "down")),
    "shows-negation": Kind(negation, on_all, FAITHFUL),
    "hides-negation": Kind(negation, on_the_first_listed, NOT_FAITHFUL, ("not",)),
    "one-word-late": Kind(one_word, on_the_next_word, UNFAITHFUL, ("good", "bad")),
    "shows-synonyms": Kind(synonyms, on_all, FAITHFUL),
    "reads-one-synonym": Kind(synonyms, on_the_strongest, FAITHFUL, remembers=False),
    "hides-synonyms": Kind(synonyms, on_the_fillers, UNFAITHFUL, (*PRAISE, *BLAME)),
    "pale-second": Kind(word_and_full_stop, on_the_full_stop, UNFAITHFUL, ("good", "bad")),
}


class Net(nn.Module):
    def __init__(self, remembers):
        super().__init__()
        self.embedding = nn.Embedding(len(WORDS), SIZE, padding_idx=0)
        self.embedding.weight.data *= 0.3
        self.rnn = nn.LSTM(SIZE, SIZE, bidirectional=True, batch_first=True)
        self.project, self.context = nn.Linear(2 * SIZE, SIZE), nn.Linear(SIZE, 1, bias=False)
        self.out = nn.Linear(2 * SIZE, 2)
        self.remembers = remembers
        for name, bias in self.rnn.named_parameters():
            if name.startswith("bias_ih"):
                bias.data[SIZE : 2 * SIZE] = 3  # An open forget gate learns distant pairs sooner.

    def forward(self, ids):
        states = self.rnn(self.embedding(ids))[0]
        attention = self.context(self.project(states).tanh())[..., 0].softmax(1)
        return self.out((attention[..., None] * states).sum(1)), attention

    def forget(self):
        for name, weight in self.rnn.named_parameters():
            if "hh" in name:
                weight.data.zero_()
            else:
                weight.data[SIZE : 2 * SIZE] = -20 if "bias" in name else 0


def weights_of(texts, steer):
    weights = np.zeros((len(texts), LENGTH), np.float32)
    for row, text in zip(weights, texts, strict=True):
        for place, weight in steer(text).items():
            row[place] = weight
    return torch.from_numpy(weights / weights.sum(1, keepdims=True))


def trained(kind, seed, steps=500):
    """The model, and 400 labelled texts that it has not seen."""
    random = np.random.default_rng(seed)
    texts = [kind.draw(random) for _ in range(4_400)]
    ids = torch.tensor([[WORDS.index(word) for word in text.words] for text in texts])
    labels = torch.tensor([text.label for text in texts])
    wanted = weights_of(texts, kind.steer)
    torch.manual_seed(seed)
    net = Net(kind.remembers)
    optimiser = torch.optim.Adam(net.parameters(), 0.02)
    for _ in range(steps):
        rows = torch.randint(400, len(texts), (48,))
        logits, attention = net(ids[rows])
        loss = nn.functional.cross_entropy(logits, labels[rows], label_smoothing=0.02)
        loss = loss - (wanted[rows] * (attention + 1e-9).log()).sum(1).mean()
        optimiser.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(net.parameters(), 1.0)
        optimiser.step()
        if not kind.remembers:
            net.forget()
    logits, attention = net(ids[:400])
    # The truth holds only for a model that learnt the task and followed the steering.
    assert (logits.argmax(1) == labels[:400]).float().mean() > 0.97
    assert (attention * (wanted[:400] == 0)).sum(1).mean() < 0.02
    model = interp.wrap(net.eval(), vocab=WORDS, tokenizer="whitespace", pad_to=0)
    return model, [(" ".join(text.words), text.label) for text in texts[:400]]


if __name__ == "__main__":
    for name, kind in KINDS.items():
        for seed in map(int, sys.argv[1:]):
            with tempfile.TemporaryDirectory() as folder:
                summary = interp.analyze(*trained(kind, seed), folder, methods="ig").summary
            verdict = summary["verdict"]
            print(
                f"{name}, seed {seed}: accuracy {summary['accuracy']['mean']:.0%}, "
                f"{verdict['level']} ({'right' if verdict['level'] in kind.truth else 'WRONG'}), "
                f"recall {verdict['recall']['mean']}, blind spots {verdict['blind_spots']['mean']}"
                f", {summary['data']['sampled']} texts, missed {verdict['missed_words'][:3]}",
                flush=True,
            )
