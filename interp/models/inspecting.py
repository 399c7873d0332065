"""Describes a checkpoint, or what a foreign weights file does and does not reveal."""

import shlex
from dataclasses import asdict
from pathlib import Path

from interp.errors import InterpError
from interp.files import PathLike
from interp.models import checkpoint
from interp.models.anatomy import OWN_CLASS, dissect
from interp.models.foreign import read_state
from interp.models.importing import fitting_presets
from interp.models.model import Model
from interp.models.presets import PRESETS


def describe(source: PathLike) -> dict[str, str]:
    path = checkpoint.locate(source)
    if checkpoint.stored_metadata(path) is None:
        return _describe_foreign(path)
    return _describe_model(checkpoint.read(path))


def _pairs(values: dict) -> str:
    return ", ".join(f"{name}={value}" for name, value in values.items())


def _describe_model(model: Model) -> dict[str, str]:
    assert model.classifier
    vocabulary, origin = model.vocabulary, dict(model.origin)
    recipe = origin.pop("recipe", None)
    special = {
        role: vocabulary.name_of(getattr(vocabulary, role))
        for role in ("pad", "unknown", "start", "end")
    }
    return {
        "Model": model.architecture,
        "Classes": ", ".join(model.classes),
        "Parameters": f"{sum(tensor.numel() for tensor in model.network.parameters()):,}",
        "Vocabulary": f"{len(vocabulary):,} tokens; {_pairs(special)}",
        "Tokenizer": str(model.tokenizer)
        + f"; reads the first {model.token_limit} tokens" * bool(model.token_limit),
        "Spec": _pairs(asdict(model.classifier.spec)),
        "Origin": _pairs(origin),
        **({"Recipe": _pairs(recipe)} if isinstance(recipe, dict) else {}),
        "SHA-256": str(model.checkpoint_sha256),
    }


def _describe_foreign(path: Path) -> dict[str, str]:
    state, quoted = read_state(path), shlex.quote(str(path))
    lines = {"File": f"PyTorch weights, not yet imported: {len(state)} tensors"}
    own_class = f"interp explain {quoted} --module FILE.py:CLASS --vocab FILE --tokenizer NAME TEXT"
    try:
        anatomy = dissect(state)
    except InterpError as error:
        return lines | {"Found": str(error), "Next": own_class}
    presets = fitting_presets(anatomy)
    lines |= {
        "Found": _pairs({**anatomy.sizes, "bidirectional": anatomy.bidirectional}),
        "Other layers": ", ".join(
            f"{layer.name} {list(layer.weight.shape)}" for layer in anatomy.layers
        ),
        "Cannot be known": "Whether and how attention is scored, the activations, masking and "
        "padding, the tokenizer, and the order of the classes. Read them off the training code: a "
        "wrong choice can leave accuracy almost unchanged.",
    }
    lines |= {f"Fits {name}": PRESETS[name].about for name in presets}
    if not presets:
        return lines | {
            "Fits": f"No preset as it stands; --set can adjust one. {OWN_CLASS}",
            "Next": own_class,
        }
    preset = presets[0] if len(presets) == 1 else "NAME"
    return lines | {
        "Next": f"interp import {quoted} --preset {preset} --vocab FILE --out model.safetensors",
        "Or, checked against your code": own_class,
    }
