"""Repairing a model's attention."""

import io
import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch

from interp import defaults, limits
from interp.adopt import repair_mark
from interp.adopt.wrapping.foreign import ForeignModule
from interp.adopt.wrapping.lifting import first_difference
from interp.adopt.wrapping.module_network import ModuleNetwork
from interp.api.entry import entry_point
from interp.checking.module_check import checked_backend
from interp.data.sources import as_data
from interp.devices import full_precision, seeded
from interp.engine.options import Options
from interp.errors import InterpError
from interp.files import PathLike, require_apart
from interp.measures.sampling import stages_for
from interp.models import checkpoint
from interp.models.model import Model, require_model
from interp.outputs import OutputFile
from interp.progress import Progress, silent
from interp.repairing.judging import Evaluator
from interp.repairing.outcome import Outcome, conclusion, has_helped
from interp.repairing.search import search
from interp.repairing.texts import divide
from interp.repairing.tuning import Tuner

CHECKED_TUNING_TEXTS = 1_000
VALIDATION_SAMPLES = (20, 60)  # The first is enough to show that the original needs a repair.


@entry_point
def repair(
    model: Model,
    data: Any,
    out: PathLike | None = None,
    *,
    test: Any = None,
    rounds: int = defaults.REPAIR_ROUNDS,
    overwrite: bool = False,
    device: str = Options.device,
    seed: int = Options.seed,
    progress: Progress = silent,
) -> Model:
    """A fine-tuned copy whose attention points at the words that drive it. No labels are needed.

    Its `origin["repair"]` has the figures from before and after. They are measured on `test`,
    texts that the model was not trained on, or else on a part of `data`. A repair that did not
    help warns, and writes nothing to `out`.
    """
    require_model(model)
    limits.require_range("rounds", rounds, 1)
    source, options = as_data(data), Options(device=device, seed=seed)
    held_out = None if test is None else as_data(test)
    require_apart([out], [source.path, held_out.path if held_out else None, model.source])
    output = None if out is None else OutputFile(out, overwrite)
    _require_repairable(model)
    if output and (foreign := foreign_module(model)):
        foreign.require_file_name(output.path)
    corpus = model.domain.read(source, "train")
    model = model.for_data(corpus)
    division = divide(model, corpus, source, held_out)
    # A module is checked on all texts that figures come from, and on some that it is tuned on.
    checked = [*division.test, *division.validation, *division.tuning[:CHECKED_TUNING_TEXTS]]
    original = checked_backend(model, options, [t.encoded for t in checked], progress=progress)
    tuning, validation, tested = (
        [text for text in part if text.digest() not in original.failures]
        for part in (division.tuning, division.validation, division.test)
    )
    for note in (*model.notes, *original.notes):
        warnings.warn(note, stacklevel=3)
    with seeded(seed, original.model.device), full_precision(original.model.device):
        examples, truths = [x.encoded.example for x in tuning], [x.truth for x in tuning]
        tuner = Tuner(original, examples, seed, truths)
        choice = search(
            tuner, Evaluator(original, validation, VALIDATION_SAMPLES), rounds, progress
        )
    judging = model.domain.nouns.fill("Judging on held-out {examples}")
    progress(judging, 0, 1)
    evaluator = Evaluator(original, tested, stages_for(len(tested)))
    final = evaluator.backend_for(choice.model)
    after = evaluator.judge(final if choice.rounds else original)
    before = evaluator.judge_original(after) if choice.rounds else after
    progress(judging, 1, 1)
    outcome = Outcome(
        helped=has_helped(before, after),
        before=before,
        after=after,
        texts=len(tested),
        trained_on=division.trained_on,
        rounds=choice.rounds,
        weight=choice.weight,
        history=choice.history,
        data=corpus.name,
        noun=model.domain.nouns.example,
        score=model.task.score_name,
    )
    made = {"made_by": "repair", "repair": outcome, "was_repaired": model.is_repaired}
    repaired = replace(
        final.model.on(model.device),
        name=f"{model.name}-repaired",
        origin={**final.model.origin, **made},
        trained_on=np.union1d(
            np.array([each.hash for each in tuning], np.uint64), model.training_hashes()
        ),
        checkpoint_sha256=None,
        source=None,
    )
    if not outcome["helped"]:
        warnings.warn(conclusion(outcome), stacklevel=3)
    elif output:
        if saves_as_checkpoint(repaired, output.path) and first_difference(repaired):
            repaired = replace(repaired, network=repaired.wrapped or repaired.network)
        output.write(_as_bytes(repaired, output.path))
        output.finish()
    return repaired


def _require_repairable(model: Model) -> None:
    if model.network.spec and model.network.spec.score == "uniform":
        raise InterpError("This model's attention is uniform by design, and has nothing to tune.")


def saves_as_checkpoint(model: Model, path: Path) -> bool:
    """Or else as weights for the user's own class."""
    return model.wrapped is None or (path.suffix == ".safetensors" and bool(model.classifier))


def foreign_module(model: Model) -> ForeignModule | None:
    module = model.wrapped.own.module if isinstance(model.wrapped, ModuleNetwork) else None
    return module if isinstance(module, ForeignModule) else None


def _as_bytes(model: Model, path: Path) -> bytes:
    if foreign := foreign_module(model):
        return repair_mark.with_mark(foreign.as_bytes(path))
    if saves_as_checkpoint(model, path):
        return checkpoint.as_bytes(model)
    if path.suffix == ".safetensors":
        weights = {name: tensor.contiguous() for name, tensor in model.state_dict().items()}
        return safetensors.torch.save(weights, repair_mark.METADATA)
    torch.save(model.state_dict(), buffer := io.BytesIO())
    return repair_mark.with_mark(buffer.getvalue())
