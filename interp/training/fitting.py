"""What training on texts and on signals share: the labels, the split, the network and the loop."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from interp.data.corpus import Corpus
from interp.data.example import Example
from interp.data.labels import class_indices, find_classes, values_of
from interp.errors import InterpError
from interp.models.checkpoint import assemble
from interp.models.classification import SINGLE_LABEL
from interp.models.classifier import Classifier, skeleton
from interp.models.model import CALIBRATING, Model, class_names
from interp.models.presets import preset_named
from interp.models.regression import Regression
from interp.models.spec import Spec, checked_settings
from interp.models.task import Task
from interp.progress import Progress
from interp.training.recipes import Recipe
from interp.training.trainer import Trainer

MOST_VALIDATION = 1_000


class Goal(NamedTuple):
    """What is to be learnt. Each label is a class's index, an array of values, or None."""

    task: Task
    classes: tuple[str, ...]
    labels: Sequence[Any]


class Split(NamedTuple):
    validation: list[int]
    training: list[int]


def goal_of(data: Corpus, task: Task | None, spellings: Sequence[object] | None) -> Goal:
    if task is None or task is SINGLE_LABEL:
        classes = tuple(map(str, spellings or find_classes(data)))
        return Goal(SINGLE_LABEL, classes, class_indices(data, classes, spellings))
    if not task.has_values:
        raise InterpError("Only single-label classifiers and regressors can be trained.")
    if (first := next(filter(None, data.labels), None)) is None:
        raise InterpError(f"{data.name} has no labels. Name their column with `label_column=`.")
    outputs = class_names(None, 1 if isinstance(first, str) else len(first), are_values=True)
    values = [each and np.array(each.true) for each in values_of(data, outputs)]
    known = [None if each is None or np.isnan(each).any() else each for each in values]
    return Goal(task, data.outputs or outputs, known)


def split(data: Corpus, rows: list[int], recipe: Recipe, noun: str) -> Split:
    """A tenth for validation. Copies stay on one side, and so do rows that depend on each other."""
    if recipe.memorise:
        return Split(rows, rows)
    rows = data.with_clusters_whole(rows)
    hashes = data.hashes(rows)
    is_held = np.isin(hashes, hashes[: min(MOST_VALIDATION, max(1, len(rows) // 10))])
    if (~is_held).sum() < 2:
        raise InterpError(f"{data.name} has too few different labelled {noun}s. Give at least 3.")
    return Split(np.array(rows)[is_held].tolist(), np.array(rows)[~is_held].tolist())


def preset_settings(arch: str, recipe: Recipe) -> dict[str, Any]:
    preset = preset_named(arch)
    return {"embedding_size": 100, **preset.choices, **preset.sizes} | checked_settings(recipe.spec)


def new_classifier(settings: Mapping[str, Any], goal: Goal) -> Classifier:
    settings, count = dict(settings, has_values=goal.task.has_values), len(goal.classes)
    if settings["score"].startswith("additive"):
        settings.setdefault("attention_size", settings["hidden_size"])
    if goal.task.has_values or count > 2 or settings.get("outputs") != 1:
        settings["outputs"] = count
    spec = Spec(**settings)
    skeleton(spec)
    return Classifier(spec)


def fit(
    model: Model,
    data: Corpus,
    example: Callable[[int], Example],
    labels: Sequence[Any],
    rows: Split,
    recipe: Recipe,
    progress: Progress,
) -> Iterator[Model]:
    """Yields each epoch that beats the earlier ones on the validation rows."""
    origin = {
        "made_by": "train",
        "arch": model.name,
        "data": data.name,
        "training_texts": len(rows.training),
        "validation_texts": 0 if recipe.memorise else len(rows.validation),
        "unusable_texts": len(data) - len({*rows.training, *rows.validation}) + data.blank_rows,
        "recipe": asdict(recipe)
        | {"embeddings": recipe.embeddings and Path(recipe.embeddings).name},
    }
    held, kept = ([example(row) for row in part] for part in rows)
    held_labels, kept_labels = (np.array([labels[row] for row in part]) for part in rows)
    task, means, deviations = model.task, np.zeros(1), np.ones(1)
    if task.has_values:  # It learns standardised values, whatever their unit.
        means, deviations = kept_labels.mean(0), kept_labels.std(0).clip(1e-12)
        held_labels, kept_labels = ((x - means) / deviations for x in (held_labels, kept_labels))
        model = replace(model, stated_task=Regression(deviations=(1.0,) * len(means)))
    trainer = Trainer(model, recipe)
    if recipe.memorise:
        results = trainer.memorise(kept, _for_torch(kept_labels), progress)
    else:
        validation = held, _for_torch(held_labels)
        results = trainer.improve(kept, _for_torch(kept_labels), validation, progress)
    hashes, network = data.hashes(rows.training), model.network
    assert network.spec
    for result in results:
        frozen = assemble(network.spec, network.state_dict())
        if task.has_values:
            last = frozen.head.out
            last.weight.mul_(last.weight.new_tensor(deviations)[:, None])
            last.bias.mul_(last.bias.new_tensor(deviations)).add_(last.bias.new_tensor(means))
        best = replace(model, network=frozen, origin=origin | result, trained_on=hashes)
        yield replace(best, stated_task=task).calibrated(kept[:CALIBRATING])


def _for_torch(labels: NDArray) -> NDArray:
    return labels.astype(np.float32 if labels.dtype.kind == "f" else np.int64)
