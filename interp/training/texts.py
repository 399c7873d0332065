"""Training a preset on labelled texts."""

from collections.abc import Generator

import numpy as np
import torch

from interp.data.corpus import Corpus
from interp.data.embeddings import read_vectors
from interp.data.example import Example
from interp.data.tokenizers import Tokenizer
from interp.data.vocabulary import Vocabulary, count_vocabulary
from interp.devices import seeded
from interp.models.classifier import Classifier
from interp.models.model import Model
from interp.models.presets import preset_named
from interp.models.text import TextDomain
from interp.progress import Progress
from interp.training.fitting import Goal, fit, new_classifier, preset_settings, split
from interp.training.recipes import Recipe


def train_on_texts(
    arch: str, data: Corpus, goal: Goal, recipe: Recipe, device: torch.device, progress: Progress
) -> Generator[Model]:
    """Yields each epoch that is the best so far."""
    tokenizer = tokenizer_for(arch, recipe)
    tokens = [tokenizer(text)[: recipe.max_tokens] for text in data.texts]
    usable = [row for row in data.fair_order() if tokens[row] and goal.labels[row] is not None]
    rows = split(data, usable, recipe, "text")
    vocabulary = count_vocabulary(
        (tokens[row] for row in rows.training), recipe.vocabulary_size, unknown=not recipe.memorise
    )
    with seeded(recipe.seed, device):
        classifier = _initialise(arch, recipe, vocabulary, goal).to(device)
        domain = TextDomain(vocabulary, tokenizer, recipe.max_tokens)
        model = Model(arch, classifier, domain, goal.classes, stated_task=goal.task)

        def example(row: int) -> Example:
            return Example(vocabulary.encode(tokens[row][: domain.token_limit(classifier)]))

        yield from fit(model, data, example, goal.labels, rows, recipe, progress)


def tokenizer_for(arch: str, recipe: Recipe) -> Tokenizer:
    return Tokenizer(recipe.tokenizer or preset_named(arch).tokenizer or recipe.usual_tokenizer)


def _initialise(arch: str, recipe: Recipe, vocabulary: Vocabulary, goal: Goal) -> Classifier:
    settings, vectors = preset_settings(arch, recipe), {}
    if recipe.embeddings:
        vectors = read_vectors(recipe.embeddings, vocabulary.ids, settings["embedding_size"])
        settings["embedding_size"] = len(next(iter(vectors.values())))
    classifier = new_classifier(settings | {"vocabulary_size": len(vocabulary)}, goal)
    with torch.no_grad():
        table = classifier.vectors.normal_(std=recipe.embedding_spread)
        if vectors:
            rows = [vocabulary.ids[word] for word in vectors]
            table[rows] = torch.from_numpy(np.stack(list(vectors.values())))
        table[vocabulary.pad] = 0
    return classifier
