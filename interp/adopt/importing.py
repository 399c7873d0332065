"""From foreign weights, a preset and a vocabulary to a model."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from torch import Tensor

from interp.adopt.anatomy import OWN_CLASS, Anatomy, Arrangement, dissect
from interp.adopt.weight_files import read_state, without_wrappers
from interp.data.tokenizers import TOKENIZERS
from interp.data.vocabulary import Vocabulary
from interp.errors import InterpError, listing
from interp.models.checkpoint import assemble
from interp.models.classifier import Classifier
from interp.models.presets import PRESETS, preset_named
from interp.models.spec import SCORE_LAYERS, Spec, checked_settings

NO_ATTENTION_WEIGHTS = (
    "These weights have no attention parameters, so they cannot show whether the model had "
    "attention at all: a model that pools its last or its mean state saves the same weights. "
    "Check the training code, or wrap its class."
)


def fitting(anatomy: Anatomy, choices: Mapping[str, Any]) -> list[Arrangement]:
    """The arrangements that agree with the choices, and leave the fewest layers unused."""
    choices = {"directions": "joined", "head_query": "none", **choices}
    found = [
        arrangement
        for arrangement in anatomy.arrangements()
        if arrangement.score_layers == SCORE_LAYERS[choices["score"]]
        and arrangement.feeds_query == (choices["head_query"] != "none")
        and all(
            choices.get(name, value) == value
            for name, value in {**anatomy.sizes, **arrangement.settings}.items()
        )
    ]
    found = [each for each in found if len(each.unused) == len(found[0].unused)]
    # Every preset has one hop, so a score vector is never taken for the head.
    return [each for each in found if each.settings["hops"] == 1] or found


def preset_choices(anatomy: Anatomy, preset: str) -> dict[str, Any]:
    choices = dict(preset_named(preset).choices)
    return choices if anatomy.bidirectional else choices | {"directions": "forward"}


def fitting_presets(anatomy: Anatomy) -> list[str]:
    """Those that use as many of the layers as any arrangement can."""
    fewest = min((len(each.unused) for each in anatomy.arrangements()), default=0)
    return [
        name
        for name in PRESETS
        if any(
            len(each.unused) == fewest for each in fitting(anatomy, preset_choices(anatomy, name))
        )
    ]


def read_classifier(
    path: Path,
    preset: str,
    settings: Mapping[str, Any],
    ignore: Sequence[str],
    output_layer: str | None,
    vectors: Tensor | None,
) -> Classifier:
    """Sizes come from the shapes, and every other choice from the preset or `settings`."""
    state = without_wrappers(read_state(path))
    for name in ignore:
        if not (keys := [key for key in state if _belongs(key, name)]):
            raise InterpError(f"There is no {name!r} to ignore. The keys are {listing(state)}.")
        for key in keys:
            del state[key]
    anatomy = dissect(state, vectors)
    choices = preset_choices(anatomy, preset) | checked_settings(settings)
    arrangement = _only_arrangement(anatomy, preset, choices, output_layer)
    spec = Spec(**choices | dict(anatomy.sizes) | dict(arrangement.settings))
    return assemble(spec, anatomy.weights(arrangement))


def _belongs(key: str, layer: str) -> bool:
    return layer in (key, key.rpartition(".")[0])


def _only_arrangement(
    anatomy: Anatomy, preset: str, choices: Mapping[str, Any], output_layer: str | None
) -> Arrangement:
    found = [
        each
        for each in fitting(anatomy, choices)
        if output_layer is None or _belongs(each.roles["head.out"].name, output_layer)
    ]
    others = [name for name in fitting_presets(anatomy) if name != preset]
    hint = (
        f"The shapes fit {listing(others)}." if others else "`interp.describe()` shows what fits."
    )
    if not found:
        raise InterpError(
            f"The weights ({anatomy.sizes['cell'].upper()}, then "
            f"{listing(layer.name for layer in anatomy.layers)}) do not fit {preset} with these "
            f"settings. {hint}"
        )
    if len(found) > 1:
        raise InterpError(
            f"The shapes of {listing(layer.name for layer in anatomy.layers)} fit {preset} in "
            f"{len(found)} ways. Name the last layer with `output_layer=`, and unused ones with "
            f"`ignore=`. {OWN_CLASS}"
        )
    if found[0].unused:
        raise InterpError(
            f"{preset} has no place for {listing(found[0].unused)}. If the model never uses "
            f"them, name each with `ignore=`. {hint}"
        )
    if found[0].settings["dense_size"] and "dense_activation" not in choices:
        raise InterpError(
            "The head has two layers, and weights cannot tell what stands between them. "
            'Pass `settings={"dense_activation": "relu"}`, or tanh or none.'
        )
    return found[0]


def implied_tokenizer(vocabulary: Vocabulary) -> str:
    """The tokenizer that the entries themselves show, where they leave no doubt."""
    special = vocabulary.special
    entries = [token for index, token in enumerate(vocabulary.tokens) if index not in special]
    if all(len(token) == 1 for token in entries):
        return "characters"
    if all(TOKENIZERS["words"](token) == [token] for token in entries) and "," in entries:
        return "words"
    # Without an unknown token, a text split wrongly is an error and never a wrong result.
    with_comma = sum(len(token) > 1 and token.endswith(",") for token in entries)
    if vocabulary.unknown is None or with_comma > len(entries) / 100:
        return "whitespace"
    raise InterpError(
        "The vocabulary does not show how texts were split in training. "
        'Pass `tokenizer="whitespace"`, or words or characters.'
    )
