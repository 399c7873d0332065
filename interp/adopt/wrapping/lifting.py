"""Searches for a built-in architecture that reproduces a module: it is faster, and can be saved."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from itertools import product, starmap
from typing import Any

import numpy as np
import torch
from torch import Tensor

from interp.adopt.anatomy import Anatomy, Arrangement, dissect
from interp.adopt.wrapping import probes
from interp.adopt.wrapping.module_network import TOLERANCE, ModuleNetwork
from interp.adopt.wrapping.wiring import Wiring
from interp.data.example import Example
from interp.devices import CPU
from interp.errors import InterpError
from interp.models.batch import Frame
from interp.models.checkpoint import assemble
from interp.models.classifier import Classifier
from interp.models.model import Model
from interp.models.network import Network, Output
from interp.models.spec import CHOICES, SCORE_LAYERS, Spec

_LONG_LENGTHS = (80, 100, 128, 150, 200, 256, 300, 400, 512, 700, 1_024, 2_049, 5_001)
SAVED_LENGTHS = (*range(1, 66), *_LONG_LENGTHS)


@torch.no_grad()
def as_classifier(network: ModuleNetwork) -> Classifier | None:
    """The classifier closest to the module on made-up texts, if one is close enough."""
    wiring, longest = network.wiring, probes.longest(network.wiring)
    has_inputs = any(each.content in ("input", "letters") for each in wiring.template.arguments)
    has_front = wiring.encoder or wiring.attention.is_pooled
    if wiring.template.takes_sentences or has_inputs or has_front or wiring.attention.is_per_class:
        return None
    # Halved and doubled embeddings reach other parts of each activation than real words do.
    trials = list(product([*probes.lengths(wiring), 1, min(3, longest), longest], (1, 0.5, 2)))

    @cache
    def expected(length: int, scale: float) -> tuple[Tensor, Frame, Output] | None:
        frame = probes.of_length(wiring, length)
        embedded = network.embed(frame.values) * torch.where(frame.present[..., None], scale, 1.0)
        output, nudged = (network.attend(embedded * by, frame) for by in (1, 1 + 2**-20))
        # Where the module amplifies rounding itself, not even its own spec would match it.
        return (embedded, frame, output) if nudged.distance(output) < TOLERANCE / 2 else None

    def distance(candidate: Classifier) -> float:
        found = []
        for embedded, frame, output in filter(None, starmap(expected, trials)):
            found.append(candidate.attend(embedded, frame).distance(output))
            if found[-1] >= TOLERANCE:
                break
        return max(found) if len(found) > len(trials) / 2 else np.inf

    best, least = None, TOLERANCE
    with suppress(InterpError):  # No spec has such weights, or fails on a text as the module does.
        for candidate, spec, weights in _candidates(network):
            if (found := distance(candidate)) < least:
                best, least = (spec, weights), found
    if best is None:
        return None
    classifier = assemble(*best)
    classifier.reads_padding = network.reads_padding
    return classifier


def with_tuned(model: Model, network: Network) -> Model:
    """The model around a tuned network. A module that a spec stood in for gets one again."""
    origin = {key: each for key, each in model.origin.items() if key != "assumed_padding"}
    if not isinstance(network, ModuleNetwork):
        return replace(model, network=network, origin=origin, checkpoint_sha256=None)
    classifier = as_classifier(network) if model.classifier else None
    return replace(model, network=classifier or network, wrapped=network)


def _candidates(network: ModuleNetwork) -> Iterator[tuple[Classifier, Spec, dict[str, Tensor]]]:
    """Building a classifier, with the whole table, for each spec would take most of the time."""
    used = {name for stage in network.stages().values() for name in stage}
    anatomy = dissect(
        {k: each for k, each in network.named_parameters() if k in used}, network.vectors
    )
    scaling = _scaling(network) if network.wiring.signal else {}
    for arrangement in anatomy.arrangements():
        weights = anatomy.weights(arrangement) | scaling
        specs, rows = list(_specs(anatomy, arrangement, network)), len(network.vectors[:1])
        tableless = weights | {"embedding.weight": network.vectors[:1]}
        with suppress(InterpError):
            candidates = [
                assemble(replace(spec, vocabulary_size=rows), tableless) for spec in specs[:1]
            ]
            for candidate, spec in product(candidates, specs):
                for part in (candidate, candidate.encoder, candidate.attention, candidate.head):
                    part.spec = spec
                yield candidate, spec, weights


def _scaling(network: ModuleNetwork) -> dict[str, Tensor]:
    """For each channel, the straight line from its values to what the RNN is given."""
    given: list[Tensor] = []

    def note(trace: object, function: object, inputs: Tensor, *rest: object) -> None:
        given.append(inputs)

    frames = probes.usual(network.wiring)
    for frame in frames:
        network.through({"lstm": note, "gru": note}).logits(frame)
    values = torch.cat([frame.values[0] for frame in frames]).double()
    if sum(each.numel() for each in given) != values.numel():
        raise InterpError("The RNN does not read the window's steps.")
    scaled = torch.cat([each.reshape(-1, values.shape[1]) for each in given]).double()
    across, up = values - values.mean(0), scaled - scaled.mean(0)
    scale = (across.square().sum(0) / (across * up).sum(0)).nan_to_num(1, 1, 1)
    return {"offset": values.mean(0) - scale * scaled.mean(0), "scale": scale}


@torch.no_grad()
def first_difference(model: Model) -> str | None:
    """Where a model's classifier differs from its module, on the whole vocabulary and many lengths.

    A checkpoint holds the classifier alone, and so has no later check.
    """
    classifier, network = model.on(CPU).classifier, model.wrapped
    if not (classifier and isinstance(network, ModuleNetwork)):
        return None
    wiring = network.wiring
    trials = _far_windows(wiring) if wiring.signal else _all_words(wiring)
    for what, example in trials:
        if not _is_reproduced(classifier, network, probes.frame(wiring, [example])):
            return what
    for length in sorted({probes.longest(wiring, length) for length in SAVED_LENGTHS}):
        if not _is_reproduced(classifier, network, probes.of_length(wiring, length)):
            return wiring.nouns.fill(f"a {{example}} of {length} {{positions}}")
    return None


def _all_words(wiring: Wiring) -> Iterator[tuple[str, Example]]:
    words, size = probes.words(wiring.vocabulary), probes.longest(wiring, 200)
    for ids in np.array_split(words, -(-len(words) // size)):
        first, last = (wiring.vocabulary.tokens[at] for at in ids[[0, -1]])
        yield f"a text of the {len(ids)} words from {first!r} to {last!r}", Example(ids)


def _far_windows(wiring: Wiring) -> Iterator[tuple[str, Example]]:
    """A module may clip what it reads."""
    window = probes.text(wiring, probes.lengths(wiring)[-1])
    middle = window.values.mean(0)
    for factor in (3, 10, 30):
        what = f"a window that swings {factor} times as far as usual"
        yield what, window.with_values(middle + factor * (window.values - middle))


def assumed_padding(model: Model) -> dict[str, Any]:
    """For a checkpoint's origin: how the module treats padding, so that jobs can still try it."""
    network, wiring = model.wrapped, model.wiring
    if not (isinstance(network, ModuleNetwork) and model.classifier and wiring.padding.is_assumed):
        return {}
    padding = replace(wiring.padding, length=wiring.padding.length or 2 * probes.LENGTHS[-1])
    padded = as_classifier(network.rewired(padding=padding))
    choices = ("packed", "masked", "pad_side")
    return (
        {"assumed_padding": {key: getattr(padded.spec, key) for key in choices}} if padded else {}
    )


def _is_reproduced(classifier: Network, network: ModuleNetwork, frame: Frame) -> bool:
    try:
        own, ours = network.call_plainly(frame), classifier(frame)
    except InterpError:
        return False
    # A mask on a word shows in the logarithms, also where that word would have had little weight.
    ratios = (ours.attention.clamp(min=1e-30) / own.attention.clamp(min=1e-30)).log().abs()
    distance = ours.distance(own)
    return bool(ratios.max() < 1) and (distance <= TOLERANCE or distance <= network.rounding(frame))


def _specs(anatomy: Anatomy, arrangement: Arrangement, network: ModuleNetwork) -> Iterator[Spec]:
    if arrangement.settings["outputs"] != network.wiring.outputs.count:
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
    known = {
        **anatomy.sizes,
        **arrangement.settings,
        "has_values": network.wiring.outputs.are_values,
    }
    for values in product(*open_choices.values()):
        choices = dict(zip(open_choices, values, strict=True))
        try:
            yield Spec(**known, **choices, pad_to=network.pad_to, pad_side=network.pad_side)
        except InterpError:  # Choices that exclude each other.
            continue
