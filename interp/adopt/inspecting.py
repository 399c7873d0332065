"""Describes a checkpoint, or what a foreign weights file does and does not reveal."""

from dataclasses import asdict
from pathlib import Path
from typing import NamedTuple

from interp.adopt.anatomy import OWN_CLASS, dissect
from interp.adopt.importing import fitting_presets
from interp.adopt.weight_files import read_state, without_wrappers
from interp.errors import InterpError
from interp.files import PathLike
from interp.models import checkpoint
from interp.models.model import Model
from interp.models.presets import PRESETS
from interp.models.signals import SignalDomain


class NextSteps(NamedTuple):
    """How to go on with a foreign file, with places for its `path` and a `preset`."""

    importing: str
    wrapping: str


IN_PYTHON = NextSteps(
    "interp.import_weights({path!r}, preset={preset!r}, vocab=FILE)",
    "Load the weights into your class, then interp.wrap(module, vocab=FILE, tokenizer=NAME)",
)


def describe(source: PathLike, steps: NextSteps = IN_PYTHON) -> dict[str, str]:
    """Labelled lines about a checkpoint, or about a foreign file and how to import it."""
    path = checkpoint.locate(source)
    if checkpoint.stored_metadata(path) is None:
        return _describe_foreign(path, steps)
    return _describe_model(checkpoint.read(path))


def _pairs(values: dict) -> str:
    return ", ".join(f"{name}={value}" for name, value in values.items())


def _describe_model(model: Model) -> dict[str, str]:
    assert model.network.spec
    origin = dict(model.origin)
    recipe = origin.pop("recipe", None)
    if repair := origin.pop("repair", None):
        origin["repair"] = f"{repair['before']['level']} to {repair['after']['level']}"
    return {
        "Model": model.architecture,
        "Outputs" if model.task.has_values else "Classes": ", ".join(model.classes),
        "Parameters": f"{sum(tensor.numel() for tensor in model.network.parameters()):,}",
        **_describe_inputs(model),
        "Spec": _pairs(asdict(model.network.spec)),
        "Origin": _pairs(origin),
        **({"Recipe": _pairs(recipe)} if isinstance(recipe, dict) else {}),
        "SHA-256": str(model.checkpoint_sha256),
    }


def _describe_inputs(model: Model) -> dict[str, str]:
    if isinstance(domain := model.domain, SignalDomain):
        steps = domain.steps or "any number of"
        own = zip(domain.channels.names, domain.channels.means, strict=True)
        return {
            "Channels": ", ".join(f"{name} (mean {mean:.4g})" for name, mean in own),
            "Windows": f"[{', '.join(domain.form.axes)}], of {steps} steps",
        }
    vocabulary, tokenizer = model.vocabulary, model.text.tokenizer
    limit, roles = model.text.token_limit(model.network), ("pad", "unknown", "start", "end")
    special = {role: vocabulary.name_of(getattr(vocabulary, role)) for role in roles}
    return {
        "Vocabulary": f"{len(vocabulary):,} tokens; {_pairs(special)}",
        "Tokenizer": f"{tokenizer}; reads the first {limit} tokens" if limit else str(tokenizer),
    }


def _describe_foreign(path: Path, steps: NextSteps) -> dict[str, str]:
    state = without_wrappers(read_state(path))
    lines = {"File": f"PyTorch weights, not yet imported: {len(state)} tensors"}
    own_class = steps.wrapping.format(path=str(path))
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
            "Fits": f"No preset as it stands; `settings=` can adjust one. {OWN_CLASS}",
            "Next": own_class,
        }
    preset = presets[0] if len(presets) == 1 else "NAME"
    return lines | {
        "Next": steps.importing.format(path=str(path), preset=preset),
        "Or, checked against your code": own_class,
    }
