"""Small models and texts for the tests."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

import interp
from interp.data.corpus import Corpus
from interp.data.tokenizers import Tokenizer
from interp.data.vocabulary import make_vocabulary
from interp.models.checkpoint import assemble
from interp.models.spec import CHOICES, SCORE_LAYERS, Spec
from interp.models.text import TextDomain
from tests.plain import PlainModel

ROOT = Path(__file__).parents[1]
SHARED = ROOT.parent / "shared" / "checkpoints"
needs_shared = pytest.mark.skipif(
    not SHARED.is_dir(), reason="The reference checkpoints are not beside the project"
)

WORDS = ["<pad>", "<unk>", *(f"w{number}" for number in range(28))]
TEXTS = ["w1 w2 w3 w4 w5 w6 w7", "w9", "w3 w3 strange w20", "w27 w0 w11 w12 w5"]


def plain_model(seed=0, scale=2.0, **choices):
    """Weights above torch's usual size, so that gates and attention are far from linear."""
    torch.manual_seed(seed)
    plain = PlainModel(
        Spec(**{"vocabulary_size": len(WORDS), "embedding_size": 5, "hidden_size": 6} | choices)
    )
    with torch.no_grad():
        for name, parameter in plain.named_parameters():
            parameter *= 1 if name.startswith("words") else scale
    return plain.eval()


def model_of(plain, name="tiny"):
    classes = ("negative", "positive", "neutral", "mixed")[: max(plain.spec.outputs, 2)]
    classifier = assemble(plain.spec, plain.classifier_names())
    domain = TextDomain(make_vocabulary(WORDS), Tokenizer("whitespace"))
    return interp.Model(name, classifier, domain, classes)


def encode(model, text, cells=None):
    return model.encode(Corpus("one", [text], [None], columns=pd.DataFrame([cells or {}])), 0)


def reading(model, **changes):
    """The model with another vocabulary, tokenizer or limit."""
    return replace(model, domain=replace(model.text, **changes))


def random_choices(seed):
    """A valid spec in which every choice is drawn independently."""
    random = np.random.default_rng(seed)
    choices = {name: values[random.integers(len(values))] for name, values in CHOICES.items()}
    sizes = {
        "hidden_size": (1, 3, 8, 17, 33),
        "embedding_size": (1, 4, 9),
        "layers": (1, 1, 2, 3),
        "outputs": (1, 2, 3),
        "pad_to": (0, 0, 9),
        "dense_size": (0, 7),
        "hops": (1, 3),
        "attention_size": (5, 16),
    }
    choices |= {name: int(random.choice(values)) for name, values in sizes.items()}
    layers = SCORE_LAYERS[choices["score"]]
    choices["attention_size"] *= layers == 2
    choices["hops"] = choices["hops"] if layers else 1
    choices["scaled"] &= choices["score"] == "dot"
    if choices["cell"] == "gru":
        choices["query"] = "hidden"
    if not choices["pad_to"]:
        choices |= {"packed": True, "masked": True}
    if choices["packed"]:
        choices["pad_side"] = "right"
    return choices


def random_texts(count, seed=0, longest=12):
    random = np.random.default_rng(seed)
    return [
        " ".join(random.choice(WORDS[2:], random.integers(2, longest + 1))) for _ in range(count)
    ]


def distance(actual, expected):
    """L1, relative; the floor is float32's noise on scores that are all but zero."""
    return np.abs(np.subtract(actual, expected)).sum() / (np.abs(expected).sum() + 1e-2)


def read_json_lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]
