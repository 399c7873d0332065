"""Training a preset on labelled texts."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from interp.data.corpus import Corpus, short_hashes, text_hash
from interp.data.embeddings import read_vectors
from interp.data.example import Example
from interp.data.labels import class_indices, find_classes
from interp.data.tokenizers import Tokenizer
from interp.data.vocabulary import Vocabulary, count_vocabulary
from interp.devices import seeded
from interp.errors import InterpError
from interp.models.checkpoint import assemble
from interp.models.classification import SINGLE_LABEL
from interp.models.classifier import Classifier, skeleton
from interp.models.model import Model
from interp.models.presets import preset_named
from interp.models.spec import Spec, checked_settings
from interp.models.text import TextDomain
from interp.progress import Progress, silent
from interp.training.recipes import Recipe
from interp.training.trainer import Trainer


def train(
    arch: str,
    data: Corpus,
    recipe: Recipe,
    *,
    labels: Sequence[object] | None = None,
    device: torch.device,
    progress: Progress = silent,
    on_best: Callable[[Model], None] = lambda model: None,
) -> Model:
    """Return the epoch that did best on a validation slice of `data`.

    `on_best` gets each epoch that beats the earlier ones, so that an interruption loses little.
    """
    tokenizer = tokenizer_for(arch, recipe)
    classes = tuple(map(str, labels or find_classes(data)))
    indices = class_indices(data, classes, labels)
    tokens = [tokenizer(text)[: recipe.max_tokens] for text in data.texts]
    usable = [row for row in data.fair_order() if tokens[row] and indices[row] is not None]
    held, kept = (usable, usable) if recipe.memorise else _split(data, usable)
    vocabulary = count_vocabulary(
        (tokens[row] for row in kept), recipe.vocabulary_size, unknown=not recipe.memorise
    )
    origin = {
        "made_by": "train",
        "arch": arch,
        "data": data.name,
        "training_texts": len(kept),
        "validation_texts": 0 if recipe.memorise else len(held),
        "unusable_texts": len(data) - len(usable) + data.blank_rows,
        "recipe": asdict(recipe)
        | {"embeddings": recipe.embeddings and Path(recipe.embeddings).name},
    }
    with seeded(recipe.seed, device):
        classifier = _initialise(arch, recipe, vocabulary, len(classes)).to(device)
        domain = TextDomain(vocabulary, tokenizer, recipe.max_tokens)
        model = Model(
            arch,
            classifier,
            domain,
            classes,
            stated_task=SINGLE_LABEL,
            trained_on=short_hashes(data.texts[row] for row in kept),
        )

        def examples(rows: list[int]) -> tuple[list[Example], NDArray]:
            limit = domain.token_limit(classifier)
            texts = [Example(vocabulary.encode(tokens[row][:limit])) for row in rows]
            return texts, np.array([indices[row] for row in rows], np.int64)

        trainer = Trainer(model, recipe)
        if recipe.memorise:
            results = trainer.memorise(*examples(kept), progress)
        else:
            results = trainer.improve(*examples(kept), examples(held), progress)
        for result in results:
            frozen = assemble(classifier.spec, classifier.state_dict())
            best = replace(model, network=frozen, origin=origin | result)
            on_best(best)
    return best


def tokenizer_for(arch: str, recipe: Recipe) -> Tokenizer:
    return Tokenizer(recipe.tokenizer or preset_named(arch).tokenizer or recipe.usual_tokenizer)


def _split(data: Corpus, rows: list[int]) -> tuple[list[int], list[int]]:
    """A tenth of the texts, 1,000 at most, for validation. Duplicates stay on one side."""
    held = {text_hash(data.texts[row]) for row in rows[: min(1_000, max(1, len(rows) // 10))]}
    count = sum(text_hash(data.texts[row]) in held for row in rows)
    if len(rows) - count < 2:
        raise InterpError(f"{data.name} has too few different labelled texts. Give at least 3.")
    return rows[:count], rows[count:]


def _initialise(arch: str, recipe: Recipe, vocabulary: Vocabulary, classes: int) -> Classifier:
    preset = preset_named(arch)
    settings: dict[str, Any] = {"embedding_size": 100, **preset.choices, **preset.sizes}
    settings |= checked_settings(recipe.spec)
    vectors = {}
    if recipe.embeddings:
        vectors = read_vectors(recipe.embeddings, vocabulary.ids, settings["embedding_size"])
        settings["embedding_size"] = len(next(iter(vectors.values())))
    if settings["score"].startswith("additive"):
        settings.setdefault("attention_size", settings["hidden_size"])
    if classes > 2 or settings.get("outputs") != 1:
        settings["outputs"] = classes
    settings["vocabulary_size"] = len(vocabulary)
    spec = Spec(**settings)
    skeleton(spec)
    classifier = Classifier(spec)
    with torch.no_grad():
        table = classifier.vectors.normal_(std=recipe.embedding_spread)
        if vectors:
            rows = [vocabulary.ids[word] for word in vectors]
            table[rows] = torch.from_numpy(np.stack(list(vectors.values())))
        table[vocabulary.pad] = 0
    return classifier
