"""Checkpoints: one safetensors file, in which everything but the weights is JSON."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
import safetensors
import safetensors.torch
import torch
from torch import Tensor

from interp.data.signals.channels import Channels
from interp.data.signals.form import Form
from interp.data.tokenizers import Tokenize, Tokenizer, sample_tokens
from interp.data.vocabulary import Vocabulary
from interp.errors import InterpError, blaming, listing
from interp.files import PathLike
from interp.models.classifier import Classifier, skeleton
from interp.models.domain import Domain
from interp.models.model import Model, class_names
from interp.models.regression import Regression
from interp.models.signals import SignalDomain
from interp.models.spec import Spec
from interp.models.task import Task
from interp.models.tasks import task_named
from interp.models.text import TextDomain

FORMAT_VERSION = 3
METADATA_KEY = "attn-interp"
DESCRIPTION = "description"  # JSON as a tensor of bytes, since a header is limited to 100 MB.
_VOCABULARY_KEYS = ("tokens", "pad", "unknown", "start", "end")
BUNDLED = {
    name: Path(__file__).parent / "bundled" / f"{name}.safetensors"
    for name in ("imdb-bilstm", "imdb-bigru", "toy-bilstm", "events-bilstm")
}


@torch.inference_mode(False)
def assemble(spec: Spec, weights: Mapping[str, Tensor]) -> Classifier:
    """A frozen float32 classifier with its own copy of the weights."""
    classifier = skeleton(spec)
    expected = {name: tuple(tensor.shape) for name, tensor in classifier.state_dict().items()}
    actual = {name: tuple(tensor.shape) for name, tensor in weights.items()}
    for name in sorted(expected.keys() | actual.keys()):
        if expected.get(name) != actual.get(name):
            raise InterpError(
                f"The weights do not fit the architecture: {name} should have shape "
                f"{expected.get(name)}, not {actual.get(name)}. Check the preset and settings."
            )
    copies = {
        name: tensor.detach().to(torch.float32, copy=True).contiguous()
        for name, tensor in weights.items()
    }
    require_finite(copies)
    classifier.load_state_dict(copies, assign=True)
    return classifier.eval().requires_grad_(False)


def require_finite(weights: Mapping[str, Tensor]) -> None:
    if broken := [name for name, tensor in weights.items() if not tensor.isfinite().all()]:
        raise InterpError(
            f"The weights {listing(broken, 3)} hold NaN or infinity. Use an earlier checkpoint."
        )


def as_bytes(model: Model, half: bool = False) -> bytes:
    """The content of a checkpoint. `half` rounds the weights to float16."""
    if model.network.spec is None:
        raise InterpError("No spec reproduces this module, so it has no checkpoint. Wrap it anew.")
    description = {
        "spec": asdict(model.network.spec),
        **_stored_domain(model),
        "task": model.stated_task and model.stated_task.name,
        "task_settings": model.task.settings(),
        "classes": model.classes,
        "origin": model.origin,
        "notes": model.notes,
        "reads_padding": model.network.reads_padding,
        "trained_on": None if model.trained_on is None else model.trained_on.tolist(),
    }
    weights = {
        name: tensor.to("cpu", torch.float32, copy=True)
        for name, tensor in model.network.state_dict().items()
    }
    if half:  # Not the numbers that are in the data's own units.
        exact = ("offset", "scale", *(["head.out"] if model.task.has_values else []))
        weights |= {name: x.half() for name, x in weights.items() if not name.startswith(exact)}
    require_finite(weights)
    text = json.dumps(description, separators=(",", ":"))
    tensors = weights | {DESCRIPTION: torch.frombuffer(bytearray(text.encode()), dtype=torch.uint8)}
    header = {"format_version": FORMAT_VERSION, "sha256": _checksum(tensors)}
    return safetensors.torch.save(tensors, {METADATA_KEY: json.dumps(header)})


def _stored_domain(model: Model) -> dict[str, Any]:
    if isinstance(domain := model.domain, SignalDomain):
        parts = {"channels": asdict(domain.channels), "form": asdict(domain.form)}
        return {"signal": parts | {"steps": domain.steps}}
    return {
        "vocabulary": {role: getattr(model.vocabulary, role) for role in _VOCABULARY_KEYS},
        "tokenizer": _stored_tokenizer(model.text.tokenizer),
        "max_tokens": model.text.max_tokens,
        "cut_side": model.text.cut_side,
    }


def _with_tuples(stored: Mapping[str, Any]) -> dict[str, Any]:
    return {key: tuple(x) if isinstance(x, list) else x for key, x in stored.items()}


def _domain(path: Path, description: dict[str, Any], tokenizer: Tokenize | None) -> Domain:
    if signal := description.get("signal"):
        channels, form = (_with_tuples(signal[key]) for key in ("channels", "form"))
        return SignalDomain(Channels(**channels), Form(**form), signal["steps"])
    return TextDomain(
        Vocabulary(**_with_tuples(description["vocabulary"])),
        _tokenizer(path, description["tokenizer"], tokenizer),
        description["max_tokens"],
        cut_side=description.get("cut_side", "right"),
    )


def _task(description: dict[str, Any]) -> Task | None:
    if description["task"] == Regression.name:
        return Regression(**_with_tuples(description["task_settings"]))
    return task_named(description["task"])


def _stored_tokenizer(tokenizer: Tokenize) -> dict[str, Any]:
    """A function cannot be stored, but what it makes of a sample tells it from most others."""
    if isinstance(tokenizer, Tokenizer):
        return asdict(tokenizer)
    name = getattr(tokenizer, "__name__", type(tokenizer).__name__)
    return {"function": name, "sample": sample_tokens(tokenizer)}


@dataclass(frozen=True)
class AbsentTokenizer:
    """Stands in for the user's function, where a checkpoint is only described."""

    name: str

    def __call__(self, text: str) -> NoReturn:
        raise InterpError(f"The model needs {self}. Give it again with `tokenizer=`.")

    def __str__(self) -> str:
        return f"your own tokenizer, {self.name!r}"


def _tokenizer(path: Path, stored: dict[str, Any], given: Tokenize | None) -> Tokenize:
    if "function" not in stored:
        if given is not None:
            raise InterpError(f"{path} has its own tokenizer. Leave `tokenizer=` out.")
        return Tokenizer(**stored)
    if given is None:
        return AbsentTokenizer(stored["function"])
    if (tokens := sample_tokens(given)) != stored["sample"]:
        raise InterpError(
            f"This is not the tokenizer that {path} was saved with: it gives {listing(tokens, 8)} "
            f"where {stored['function']!r} gave {listing(stored['sample'], 8)}."
        )
    return given


def _checksum(tensors: Mapping[str, Tensor]) -> str:
    digest = hashlib.sha256()
    for name, tensor in sorted(tensors.items()):
        digest.update(f"{name} {tensor.dtype} {list(tensor.shape)}".encode())
        digest.update(tensor.contiguous().numpy().data)
    return digest.hexdigest()


def locate(source: PathLike) -> Path:
    if Path(source).suffix.lower() == ".keras":
        raise InterpError(
            f"{source} is a Keras model, and no checkpoint. Give it to explain, analyze or repair "
            "on the command line, or load it with Keras and pass it to interp.wrap."
        )
    path = BUNDLED.get(source, Path(source)) if isinstance(source, str) else Path(source)
    if not path.is_file():
        raise InterpError(
            f"There is no checkpoint file {path}. Give a file, or {listing(BUNDLED)}."
        )
    return path


def is_safetensors(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(9)[8:] == b"{"


def stored_metadata(path: Path) -> str | None:
    """None for a file that some other program wrote."""
    if not is_safetensors(path):
        return None
    with (
        blaming(f"{path} is damaged or cut short", "Copy or save it again."),
        safetensors.safe_open(path, "pt") as file,
    ):
        return (file.metadata() or {}).get(METADATA_KEY)


def read(source: PathLike, tokenizer: Tokenize | None = None) -> Model:
    path = locate(source)
    stored = stored_metadata(path)
    if stored is None:
        raise InterpError(
            f"{path} is not an attn-interp checkpoint. If it holds PyTorch weights, "
            f"`interp.describe({str(path)!r})` shows how to import them."
        )
    content = path.read_bytes()
    with blaming(f"{path} has damaged metadata", "Copy or save it again."):
        weights = safetensors.torch.load(content)
        description = _description(path, json.loads(stored), weights)
        spec = Spec(**description["spec"])
        network, trained_on = assemble(spec, weights), description["trained_on"]
        network.reads_padding = bool(description["reads_padding"])
        return Model(
            path.stem,
            network,
            _domain(path, description, tokenizer),
            class_names(description["classes"], spec.logit_count),
            dict(description["origin"]),
            tuple(map(str, description["notes"])),
            checkpoint_sha256=hashlib.sha256(content).hexdigest(),
            source=path,
            stated_task=_task(description),
            trained_on=None if trained_on is None else np.array(trained_on, np.uint64),
        )


def _description(path: Path, header: dict[str, Any], tensors: dict[str, Tensor]) -> dict[str, Any]:
    """In the present format. It is taken out of `tensors`, which leaves the weights."""
    if header["format_version"] > FORMAT_VERSION:
        raise InterpError(
            f"{path} has format version {header['format_version']}, and this release reads "
            f"up to {FORMAT_VERSION}. Upgrade attn-interp."
        )
    if header["format_version"] == 1:  # All of it stood in the header, without a checksum.
        return header | {
            "notes": [],
            "reads_padding": not header["spec"]["packed"],
            "trained_on": None,
            "task": None,
        }
    if _checksum(tensors) != header["sha256"]:
        raise InterpError(f"{path} is damaged: its checksum does not match. Copy or save it again.")
    return json.loads(tensors.pop(DESCRIPTION).numpy().tobytes())
