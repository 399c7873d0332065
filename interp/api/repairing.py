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
from interp.adopt.wrapping.lifting import first_difference
from interp.api.entry import entry_point
from interp.data.corpus import short_hashes
from interp.data.sources import Data, as_data, read_corpus
from interp.devices import full_precision, seeded
from interp.engine.module_check import checked_backend
from interp.engine.options import Options
from interp.errors import InterpError
from interp.files import PathLike, require_apart, require_vacant, write_bytes
from interp.models import checkpoint
from interp.models.model import Model, require_model
from interp.progress import Progress, silent
from interp.repairing.outcome import Outcome, conclusion, has_helped
from interp.repairing.search import Texts, search
from interp.repairing.tuning import Tuner

LEAST_TEXTS, MOST_TEXTS = 100, 50_000
UNSEEN, SET_ASIDE, SET_ASIDE_SAMPLE = 5_000, 1_000, 60


@entry_point
def repair(
    model: Model,
    data: Any,
    out: PathLike | None = None,
    *,
    rounds: int = defaults.REPAIR_ROUNDS,
    overwrite: bool = False,
    device: str = Options.device,
    seed: int = Options.seed,
    progress: Progress = silent,
) -> Model:
    """A fine-tuned copy whose attention points at the words that drive it. No labels are needed.

    Its `origin["repair"]` has the figures from before and after.
    """
    require_model(model)
    limits.require_range("rounds", rounds, 1)
    source, options = as_data(data), Options(device=device, seed=seed)
    if out is not None:
        require_apart([out], [source.path, model.source])
        require_vacant(Path(out), overwrite)
        Path(out).parent.mkdir(parents=True, exist_ok=True)
    _require_repairable(model)
    corpus = read_corpus(source, "train")
    model = model.for_data(corpus)
    texts = Texts.of(
        model, corpus, model.task.truths(corpus, model.classes, source.labels), MOST_TEXTS
    )
    if len(texts) < LEAST_TEXTS:
        raise InterpError(
            f"A repair needs {LEAST_TEXTS} different texts that the model can read, and "
            f"{corpus.name} has {len(texts)}. They need no labels."
        )
    unseen, texts = _unseen_and_rest(model, source, texts)
    aside, tuned = texts.split(min(SET_ASIDE, len(texts) // 4))
    # A module is checked on all texts that figures come from, and on as many that it is tuned on.
    judged = [*unseen.encoded, *aside.encoded, *tuned.encoded[:SET_ASIDE]]
    original = checked_backend(model, options, judged, progress=progress)
    unseen, aside, tuned = (each.readable(original) for each in (unseen, aside, tuned))
    for note in (*model.notes, *original.notes):
        warnings.warn(note, stacklevel=3)
    with seeded(seed, original.model.device), full_precision(original.model.device):
        tuner = Tuner(original, [text.example for text in tuned.encoded], seed)
        choice = search(tuner, aside.jury(original, SET_ASIDE_SAMPLE), rounds, progress)
    progress("Judging on unseen texts", 0, 1)
    jury = unseen.jury(original, defaults.SAMPLE)
    before = jury.judge(original)
    final = jury.backend_for(choice.model)
    after = jury.judge(final)
    progress("Judging on unseen texts", 1, 1)
    outcome = Outcome(
        helped=has_helped(before, after),
        before=before,
        after=after,
        texts=len(unseen),
        sample=min(len(unseen), defaults.SAMPLE),
        rounds=choice.rounds,
        weight=choice.weight,
        data=corpus.name,
    )
    seen = [short_hashes(tuned.strings), *([] if model.trained_on is None else [model.trained_on])]
    repaired = replace(
        final.model.on(model.device),
        name=f"{model.name}-repaired",
        origin={**final.model.origin, "made_by": "repair", "repair": outcome},
        trained_on=np.unique(np.concatenate(seen)),
        checkpoint_sha256=None,
        source=None,
    )
    if out is not None:
        if saves_as_checkpoint(repaired, Path(out)) and first_difference(repaired):
            repaired = replace(repaired, network=repaired.wrapped or repaired.network)
        _save(repaired, Path(out))
    if not outcome["helped"]:
        warnings.warn(conclusion(outcome), stacklevel=3)
    return repaired


def _require_repairable(model: Model) -> None:
    if model.network.spec and model.network.spec.score == "uniform":
        raise InterpError("This model's attention is uniform by design, and has nothing to tune.")


def _unseen_and_rest(model: Model, source: Data, texts: Texts) -> tuple[Texts, Texts]:
    """Data with a test split of its own is judged on that."""
    if source.split or not source.has_splits:
        return texts.split(min(UNSEEN, len(texts) // 4))
    corpus = read_corpus(source, "test")
    truths = model.task.truths(corpus, model.classes, source.labels)
    return Texts.of(model, corpus, truths, UNSEEN), texts


def saves_as_checkpoint(model: Model, path: Path) -> bool:
    """Or else as weights for the user's own class."""
    return model.wrapped is None or (path.suffix == ".safetensors" and bool(model.classifier))


def _save(model: Model, path: Path) -> None:
    if saves_as_checkpoint(model, path):
        checkpoint.save(model, path, overwrite=True)
    elif path.suffix == ".safetensors":
        weights = {name: tensor.contiguous() for name, tensor in model.state_dict().items()}
        write_bytes(path, safetensors.torch.save(weights))
    else:
        torch.save(model.state_dict(), buffer := io.BytesIO())
        write_bytes(path, buffer.getvalue())
