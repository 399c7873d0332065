"""Finds the parts of a classifier among foreign weights, by their shapes.

Only the names that torch itself gives are relied on: `weight_ih_l0` and its kin, and the `weight`
and `bias` of one layer.
"""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import permutations
from typing import Any, NamedTuple

import torch
from torch import Tensor

from interp.errors import InterpError, listing

_RNN_KEY = re.compile(r"(.*?)(weight|bias)_(ih|hh)_l(\d+)(_reverse)?")
OWN_CLASS = "Give the model's class instead, with `interp.wrap()`."


class Affine(NamedTuple):
    """A linear layer, or a bare parameter that may serve as one."""

    name: str
    weight: Tensor
    bias: Tensor | None
    is_vector: bool = False  # It has one axis, as a score's weights or a loss's may.

    def views(self) -> list[Affine]:
        """A bare matrix may have been multiplied from either side."""
        if self.name.endswith("weight"):
            return [self]
        return [self, self._replace(weight=self.weight.T)]


@dataclass(frozen=True)
class Arrangement:
    """One way to give the layers their roles, with the settings that it implies."""

    roles: Mapping[str, Affine]
    settings: Mapping[str, Any]
    feeds_query: bool
    unused: tuple[str, ...]

    @property
    def score_layers(self) -> int:
        return sum(role.startswith("attention") for role in self.roles)


@dataclass(frozen=True)
class Anatomy:
    sizes: Mapping[str, Any]  # The settings that the embedding and the RNN settle.
    bidirectional: bool
    trunk: Mapping[str, Tensor]  # Embedding and RNN, under the classifier's names.
    layers: tuple[Affine, ...]

    def weights(self, arrangement: Arrangement) -> dict[str, Tensor]:
        weights = dict(self.trunk)
        for role, layer in arrangement.roles.items():
            weights[f"{role}.weight"] = layer.weight
            bias = layer.weight.new_zeros(len(layer.weight)) if layer.bias is None else layer.bias
            weights[f"{role}.bias"] = bias
        return weights

    def arrangements(self) -> list[Arrangement]:
        """Every way in which the shapes chain up, those that leave the fewest layers out first."""
        found: list[Arrangement] = []
        for directions in ("joined", "summed") if self.bidirectional else ("forward",):
            width = self.sizes["hidden_size"] * (2 if directions == "joined" else 1)
            for scoring in self._scorings(width):
                found += self._with_heads(scoring, directions, width)
        return sorted(found, key=lambda arrangement: len(arrangement.unused))

    def _chains(self, taken: Mapping[str, Affine], *roles: str) -> Iterator[dict[str, Affine]]:
        """Runs of free layers in which each reads what the one before it writes."""
        names = {layer.name for layer in taken.values()}
        free = [view for layer in self.layers if layer.name not in names for view in layer.views()]
        for chain in permutations(free, len(roles)):
            first, last = chain[0], chain[-1]
            linked = first.name != last.name and len(first.weight) == last.weight.shape[1]
            if (len(chain) == 1 or linked) and all(
                layer.bias is None or len(layer.bias) == len(layer.weight) for layer in chain
            ):
                yield dict(zip(roles, chain, strict=True))

    def _scorings(self, width: int) -> Iterator[dict[str, Affine]]:
        yield {}
        for roles in (("attention.vector",), ("attention.project", "attention.vector")):
            yield from (c for c in self._chains({}, *roles) if c[roles[0]].weight.shape[1] == width)

    def _with_heads(
        self, scoring: dict[str, Affine], directions: str, width: int
    ) -> Iterator[Arrangement]:
        def rows(roles: Mapping[str, Affine], role: str) -> int:
            return len(roles[role].weight) if role in roles else 0

        hops = rows(scoring, "attention.vector") or 1
        for names in (("head.out",), ("head.dense", "head.out")):
            for head in self._chains(scoring, *names):
                if len(head) > 1 and any(layer.is_vector for layer in head.values()):
                    continue  # A number for each class would fit behind any last layer.
                roles = scoring | head
                used = {layer.name for layer in roles.values()}
                unused = tuple(layer.name for layer in self.layers if layer.name not in used)
                for merge, contexts in {"flatten": hops, "mean": 1}.items():
                    extra = head[names[0]].weight.shape[1] - contexts * width
                    if extra in (0, width) and (hops > 1 or merge == "flatten"):
                        settings = {
                            "directions": directions,
                            "attention_size": rows(roles, "attention.project"),
                            "hops": hops,
                            "hop_merge": merge,
                            "dense_size": rows(roles, "head.dense"),
                            "outputs": rows(roles, "head.out"),
                        }
                        yield Arrangement(roles, settings, bool(extra), unused)


def dissect(state: Mapping[str, Tensor], vectors: Tensor | None = None) -> Anatomy:
    """`vectors` are the embedding, where it is not among the weights."""
    state = {name: tensor for name, tensor in state.items() if tensor.is_floating_point()}
    matches = [match for name in state if (match := _RNN_KEY.fullmatch(name))]
    prefixes = {match[1] for match in matches}
    if len(prefixes) != 1 or any(
        f"{matches[0][1]}weight_{s}_l0" not in state for s in ("ih", "hh")
    ):
        found = f"{len(prefixes)} nn.LSTM or nn.GRU modules"
        raise InterpError(f"The weights hold {found}, and a spec describes one whole. {OWN_CLASS}")
    (prefix,) = prefixes
    recurrent, incoming = state[f"{prefix}weight_hh_l0"], state[f"{prefix}weight_ih_l0"]
    gates = (
        len(recurrent) / max(recurrent.shape[1], 1) if recurrent.dim() == incoming.dim() == 2 else 0
    )
    if gates not in (3, 4):
        raise InterpError(f"The RNN is neither a plain LSTM nor a GRU. {OWN_CLASS}")
    bidirectional = any(match[5] for match in matches)
    trunk = {}
    for match in matches:
        layer, side = int(match[4]), 1 if match[5] else 0
        rnn = f"encoder.rnns.{2 * layer + side if bidirectional else layer}"
        trunk[f"{rnn}.{match[2]}_{match[3]}_l0"] = state[match[0]]
        trunk.setdefault(f"{rnn}.bias_{match[3]}_l0", recurrent.new_zeros(len(recurrent)))
    rest = {name: tensor for name, tensor in state.items() if not _RNN_KEY.fullmatch(name)}
    layers = _layers(rest)
    if vectors is not None and vectors.shape[1] != incoming.shape[1]:
        raise InterpError(
            f"The RNN reads vectors of {incoming.shape[1]} numbers, not {vectors.shape[1]}."
        )
    embedding = (
        _embedding(layers, incoming.shape[1], list(state))
        if vectors is None
        else Affine("", vectors, None)
    )
    sizes = {
        "vocabulary_size": len(embedding.weight),
        "embedding_size": incoming.shape[1],
        "hidden_size": recurrent.shape[1],
        "cell": "lstm" if gates == 4 else "gru",
        "layers": 1 + max(int(match[4]) for match in matches),
    }
    others = tuple(layer for layer in layers if layer is not embedding)
    if len(others) > 10:
        raise InterpError(f"The weights hold more layers than a spec describes. {OWN_CLASS}")
    return Anatomy(sizes, bidirectional, trunk | {"embedding.weight": embedding.weight}, others)


def _layers(state: Mapping[str, Tensor]) -> list[Affine]:
    def bias_name(name: str) -> str:
        return name.removesuffix("weight") + "bias" if name.endswith("weight") else ""

    biases = {bias_name(name) for name in state}
    layers = []
    for name, tensor in state.items():
        if name not in biases:
            matrix = tensor if tensor.dim() == 2 else torch.atleast_2d(tensor.squeeze())
            bias = state.get(bias_name(name))
            bias = bias if bias is None else bias.flatten()
            layers.append(Affine(name, matrix.flatten(1), bias, tensor.dim() == 1))
    return layers


def _embedding(layers: list[Affine], size: int, names: list[str]) -> Affine:
    """The matrix without a bias that is as wide as the RNN's input, and the tallest such."""
    fitting = [layer for layer in layers if layer.bias is None and layer.weight.shape[1] == size]
    tallest = max((len(layer.weight) for layer in fitting), default=0)
    fitting = [layer for layer in fitting if len(layer.weight) == tallest]
    if len(fitting) != 1:
        raise InterpError(
            f"No single matrix among {listing(names, 6)} is the RNN's embedding. If it is fed "
            f"pretrained vectors, give them with `vectors=`. {OWN_CLASS}"
        )
    return fitting[0]
