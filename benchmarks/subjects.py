"""The models and texts that are timed."""

from dataclasses import replace
from functools import cache

import torch

import interp
from interp.bench.cases import preset_spec
from interp.data.builtin import imdb
from interp.models.checkpoint import assemble
from tests.helpers import encode, reading
from tests.plain import PlainModel

PRESET_OF = {"lstm": "bilstm-dot", "gru": "bigru-additive"}


@cache
def _bundled():
    return interp.load("imdb-bilstm")


@cache
def reviews(split="test"):
    return imdb(split)


def untrained(preset, hidden, max_tokens, **choices):
    """IMDB's vocabulary and embeddings under random weights; the time a node takes ignores them."""
    torch.manual_seed(0)
    spec = preset_spec(preset, hidden_size=hidden, **choices)
    weights = PlainModel(spec).classifier_names() | {"embedding.weight": _bundled().network.vectors}
    return reading(replace(_bundled(), network=assemble(spec, weights)), max_tokens=max_tokens)


def token_count(model, texts):
    return sum(len(encode(model, text).example.values) for text in texts)


def rnn_flop(spec, inputs=True):
    """Of one token's forward pass through the first layer, counting matrix products alone."""
    gates = (4 if spec.cell == "lstm" else 3) * spec.hidden_size
    return 2 * spec.direction_count * gates * (spec.hidden_size + inputs * spec.embedding_size)
