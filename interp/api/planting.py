"""The ground-truth experiment: plant a shortcut, train on it, rank the methods."""

from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path
from typing import Any

from interp import limits
from interp.data.labels import class_indices, find_classes
from interp.data.shortcuts import Kind, Shortcut
from interp.data.sources import as_data, read_dataset
from interp.data.tokenizers import Tokenizer
from interp.engine.options import Options
from interp.errors import InterpError, settings_of
from interp.files import PathLike
from interp.methods.protocol import Method
from interp.methods.registry import METHODS, find_methods
from interp.models import checkpoint, training
from interp.models.model import find_device
from interp.models.presets import preset_named
from interp.models.recipe import Recipe
from interp.progress import Progress, silent
from interp.report.ground_truth_page import write_ground_truth
from interp.study.ground_truth import RELIANCE, rank_methods
from interp.study.store import claimed_for_report, write_json

QUICK_METHODS = [name for name, method in METHODS.items() if name == "loo" or not method.costly]
HELD_OUT, LEAST_TEXTS = 200, 100
# Dropping a planted token would leave its text with a random label.
RECIPE = {"max_tokens": 50, "epochs": 1, "dropout": 0.1, "word_dropout": 0.0}


def plant(
    arch: str,
    data: Any,
    out: PathLike,
    *,
    shortcut: Kind = "token",
    methods: str | Iterable[str | Method] = QUICK_METHODS,
    limit: int = 5_000,
    overwrite: bool = False,
    device: str = "auto",
    progress: Progress = silent,
    **recipe: Any,
) -> dict[str, Any]:
    """Write the model, ranking.json and a page into `out`, and return the ranking."""
    limits.require_range("limit", limit, LEAST_TEXTS)
    settings = settings_of(Recipe, RECIPE | recipe)
    chosen, source, preset = find_methods(methods), as_data(data), preset_named(arch)
    dataset = read_dataset(source, "train")
    first_of = {dataset.texts[row]: row for row in dataset.fair_order()}
    dataset = dataset.select(list(first_of.values())[:limit])
    if len(dataset) < LEAST_TEXTS:
        raise InterpError(
            f"Planting needs {LEAST_TEXTS} different texts, and {dataset.name} has {len(dataset)}."
        )
    classes = tuple(source.labels or find_classes(dataset))
    labels, held = class_indices(dataset, classes, source.labels), min(HELD_OUT, len(dataset) // 5)
    longest = min(
        settings.max_tokens,
        int({**preset.choices, **settings.spec}.get("pad_to") or limits.TEXT_TOKENS),
    )
    planter = Shortcut(
        shortcut, classes, Tokenizer(settings.tokenizer or preset.tokenizer or "words"), longest
    )
    planted = planter.training_set(
        dataset.select(range(held, len(dataset))), labels[held:], settings.seed
    )
    folder, identity = (
        Path(out),
        [arch, shortcut, planted.digest(), str(asdict(settings)), [m.name for m in chosen]],
    )
    with claimed_for_report(folder, identity, overwrite):
        model = training.train(
            arch, planted, settings, device=find_device(device), progress=progress
        )
        checkpoint.save(model, folder / "model.safetensors", overwrite=True)
        options = Options(seed=settings.seed, device=device)
        ranking = rank_methods(model, planter, dataset.texts[:held], chosen, options)
        ranking |= {"model": model.architecture, "data": dataset.name}
        write_json(folder / "ranking.json", ranking)
        write_ground_truth(ranking, folder)
    if not ranking["relied_on"]:
        raise InterpError(
            f"The model follows the shortcut on {ranking['accuracy_with_shortcut']:.0%} of held-"
            f"out texts, and a ranking needs {RELIANCE:.0%}. Raise --epochs or --limit."
        )
    return ranking
