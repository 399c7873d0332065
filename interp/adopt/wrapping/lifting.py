"""Searches for a spec that reproduces a module, so that the fused engine can run it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product
from typing import Any

import torch

from interp.adopt.anatomy import Anatomy, Arrangement, dissect
from interp.adopt.wrapping.module_network import ModuleNetwork
from interp.errors import InterpError
from interp.models.checkpoint import assemble
from interp.models.classifier import Classifier
from interp.models.network import Frame, Output
from interp.models.spec import CHOICES, SCORE_LAYERS, Spec

TOLERANCE = 1e-4


@torch.no_grad()
def lift(network: ModuleNetwork, probes: Sequence[Frame]) -> Classifier | None:
    """The classifier closest to the module in logits and attention, if one is close enough."""
    used = {
        name: network.get_parameter(name) for names in network.stages().values() for name in names
    }
    try:
        anatomy = dissect(used, network.vectors)
    except InterpError:
        return None
    # Halved and doubled embeddings reach other parts of each activation than real words do.
    scaled = [
        (network.embed(frame.ids) * torch.where(frame.present[..., None], scale, 1.0), frame)
        for frame in probes
        for scale in (1.0, 0.5, 2.0)
    ]
    inputs, expected = [], []
    for embedded, frame in scaled:
        # Where the module amplifies rounding itself, not even its own spec would match it.
        output, nudged = (network.attend(embedded * by, frame) for by in (1, 1 + 2**-20))
        if _distance(nudged, output) < TOLERANCE / 2:
            inputs.append((embedded, frame))
            expected.append(output)
    if len(inputs) < len(scaled) / 2:
        return None
    best, least = None, TOLERANCE
    for arrangement in anatomy.arrangements():
        weights = anatomy.weights(arrangement)
        # Copying the whole table for every candidate would take most of the time.
        tableless = weights | {"embedding.weight": network.vectors[:1]}
        for spec in _specs(anatomy, arrangement, network):
            try:
                candidate = assemble(replace(spec, vocabulary_size=1), tableless)
            except InterpError:
                break
            worst = 0.0
            for pair, wanted in zip(inputs, expected, strict=True):
                if not (worst := max(_distance(candidate.attend(*pair), wanted), worst)) < least:
                    break
            else:
                best, least = (spec, weights | {"embedding.weight": network.vectors}), worst
    if best is None:
        return None
    classifier = assemble(*best)
    classifier.reads_padding = network.reads_padding
    return classifier


def _distance(actual: Output, wanted: Output) -> float:
    logits = (actual.logits - wanted.logits).abs().max() / (1 + wanted.logits.abs().max())
    return torch.maximum(logits, (actual.attention - wanted.attention).abs().sum()).item()


def _specs(anatomy: Anatomy, arrangement: Arrangement, network: ModuleNetwork) -> Iterator[Spec]:
    if arrangement.settings["outputs"] != network.read_logits.outputs:
        return
    scores = [name for name, count in SCORE_LAYERS.items() if count == arrangement.score_layers]
    open_choices: dict[str, Sequence[Any]] = {
        "score": scores,
        "query": CHOICES["query"] if "dot" in scores or arrangement.feeds_query else ["hidden"],
        "scaled": CHOICES["scaled"],
        "packed": (True, False),
        "masked": (True, False),
        "head_query": ("after", "before") if arrangement.feeds_query else ["none"],
        "context_activation": CHOICES["context_activation"],
        "dense_activation": CHOICES["dense_activation"]
        if arrangement.settings["dense_size"]
        else ["none"],
    }
    known = {**anatomy.sizes, **arrangement.settings}
    for values in product(*open_choices.values()):
        choices = dict(zip(open_choices, values, strict=True))
        try:
            yield Spec(**known, **choices, pad_to=network.pad_to, pad_side=network.pad_side)
        except InterpError:  # Choices that exclude each other.
            continue
