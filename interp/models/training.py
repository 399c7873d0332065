"""Training a preset on labelled texts."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from interp.data.dataset import Dataset, text_hash
from interp.data.embeddings import read_vectors
from interp.data.labels import class_indices, find_classes
from interp.data.tokenizers import Tokenizer
from interp.data.vocabulary import Ids, Vocabulary, count_vocabulary
from interp.errors import InterpError
from interp.models.batching import by_length
from interp.models.checkpoint import assemble
from interp.models.classifier import Classifier, skeleton
from interp.models.model import Model
from interp.models.presets import preset_named
from interp.models.recipe import Recipe
from interp.models.spec import Spec, checked_settings
from interp.progress import Progress, silent
from interp.seeding import seeded

EPOCHS = 6
LEAST_STEPS = 400  # Small data sets get more epochs, to reach this many updates.
TOY_LOSS, TOY_PATIENCE, TOY_EPOCHS = 0.001, 30, 10_000


def train(
    arch: str,
    data: Dataset,
    recipe: Recipe,
    *,
    labels: Sequence[str] | None = None,
    device: torch.device,
    progress: Progress = silent,
    on_best: Callable[[Model], None] = lambda model: None,
) -> Model:
    """Return the epoch that did best on a validation slice of `data`.

    `on_best` gets each epoch that beats the earlier ones, so that an interruption loses little.
    """
    toy = data.name == "toy" and data.classes is not None
    if toy:
        recipe = replace(recipe, learning_rate=0.001, dropout=0.0, word_dropout=0.0)
    name = recipe.tokenizer or preset_named(arch).tokenizer or ("whitespace" if toy else "words")
    tokenizer = Tokenizer(name)
    classes = tuple(labels or find_classes(data))
    indices = class_indices(data, classes, labels)
    tokens = [tokenizer(text)[: recipe.max_tokens] for text in data.texts]
    usable = [row for row in data.fair_order() if tokens[row] and indices[row] is not None]
    held, kept = (usable, usable) if toy else _split(data, usable)
    vocabulary = count_vocabulary((tokens[row] for row in kept), recipe.vocabulary_size, not toy)
    origin = {
        "made_by": "train",
        "arch": arch,
        "data": data.name,
        "training_texts": len(kept),
        "validation_texts": 0 if toy else len(held),
        "unusable_texts": len(data) - len(usable) + data.blank_rows,
        "recipe": asdict(recipe)
        | {"embeddings": recipe.embeddings and Path(recipe.embeddings).name},
    }
    with seeded(recipe.seed, device):
        classifier = _initialise(arch, recipe, vocabulary, len(classes), toy).to(device)
        model = Model(arch, classifier, vocabulary, tokenizer, classes, recipe.max_tokens)

        def examples(rows: list[int]) -> tuple[list[Ids], NDArray]:
            texts = [vocabulary.encode(tokens[row][: model.token_limit]) for row in rows]
            return texts, np.array([indices[row] for row in rows])

        trainer = Trainer(model, recipe)
        if toy:
            results = trainer.memorise(*examples(kept), progress)
        else:
            results = trainer.improve(*examples(kept), examples(held), progress)
        for result in results:
            frozen = assemble(classifier.spec, classifier.state_dict())
            best = replace(model, network=frozen, origin=origin | result)
            on_best(best)
    return best


def _split(data: Dataset, rows: list[int]) -> tuple[list[int], list[int]]:
    """A tenth of the texts, 1,000 at most, for validation. Duplicates stay on one side."""
    held = {text_hash(data.texts[row]) for row in rows[: min(1_000, max(1, len(rows) // 10))]}
    count = sum(text_hash(data.texts[row]) in held for row in rows)
    if len(rows) - count < 2:
        raise InterpError(f"{data.name} has too few different labelled texts. Give at least 3.")
    return rows[:count], rows[count:]


def _initialise(
    arch: str, recipe: Recipe, vocabulary: Vocabulary, classes: int, toy: bool
) -> Classifier:
    preset = preset_named(arch)
    settings: dict[str, Any] = {"embedding_size": 100, **preset.choices, **preset.sizes}
    if toy:
        settings |= {"embedding_size": 3, "hidden_size": 8}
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
        table = classifier.vectors.normal_(std=1.0 if toy else 0.1)
        if vectors:
            rows = [vocabulary.ids[word] for word in vectors]
            table[rows] = torch.from_numpy(np.stack(list(vectors.values())))
        table[vocabulary.pad] = 0
    return classifier


class Trainer:
    def __init__(self, model: Model, recipe: Recipe) -> None:
        self.model, self.recipe = model, recipe
        self.random = np.random.default_rng(recipe.seed)
        self.optimiser = torch.optim.Adam(
            model.network.parameters(), recipe.learning_rate, fused=True
        )

    def step(self, texts: Sequence[Ids], labels: NDArray, clip: bool = True) -> float:
        """One update; returns the loss before it."""
        model, recipe, network = self.model, self.recipe, self.model.network
        ids, present = model.batch(texts).tensors(model.device)
        if recipe.word_dropout and model.vocabulary.unknown is not None:
            dropped = torch.rand(ids.shape, device=ids.device) < recipe.word_dropout
            ids = ids.masked_fill(dropped & present, model.vocabulary.unknown)
        # Multiplying by `present` keeps the padding vector at zero.
        embedded = nn.functional.dropout(network.embed(ids), recipe.dropout) * present[..., None]
        logits = network.run(embedded, present)
        loss = nn.functional.cross_entropy(logits, torch.as_tensor(labels, device=ids.device))
        self.optimiser.zero_grad()
        loss.backward()
        if clip:
            nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        self.optimiser.step()
        if not math.isfinite(value := loss.item()):
            raise InterpError("Training diverged. Lower the learning rate.")
        return value

    def batches(self, texts: Sequence[Ids]) -> list[NDArray]:
        """Shuffled batches of similar length, so that little time goes on padding."""
        jittered = [len(text) for text in texts] * self.random.uniform(0.95, 1.05, len(texts))
        groups = np.array_split(
            np.argsort(jittered), math.ceil(len(texts) / self.recipe.batch_size)
        )
        return [groups[index] for index in self.random.permutation(len(groups))]

    def improve(
        self, texts: list[Ids], labels: NDArray, held: tuple[list[Ids], NDArray], progress: Progress
    ) -> Iterator[dict[str, float]]:
        """Train with a learning rate that falls to zero, pausing after each best epoch so far."""
        steps = math.ceil(len(texts) / self.recipe.batch_size)
        epochs = self.recipe.epochs or max(EPOCHS, math.ceil(LEAST_STEPS / steps))
        schedule = torch.optim.lr_scheduler.LinearLR(self.optimiser, 1.0, 0.0, epochs * steps)
        best, task = (-1.0, 0.0), "Training"
        for epoch in range(epochs):
            for done, rows in enumerate(self.batches(texts), epoch * steps + 1):
                self.step([texts[row] for row in rows], labels[rows])
                schedule.step()
                progress(task, done, epochs * steps)
            logits, truth = predict(self.model, held[0]), torch.from_numpy(held[1])
            accuracy = (logits.argmax(1) == truth).double().mean().item()
            loss = nn.functional.cross_entropy(logits, truth).item()
            task = f"Training: validation accuracy {accuracy:.1%} after epoch {epoch + 1}"
            if (accuracy, -loss) > best:
                best = (accuracy, -loss)
                yield {"epoch": epoch + 1, "epochs": epochs, "validation_accuracy": accuracy}

    def memorise(
        self, texts: list[Ids], labels: NDArray, progress: Progress
    ) -> Iterator[dict[str, float]]:
        """The toy set has nothing to validate on: train until the loss stays low."""
        epochs, calm = self.recipe.epochs or TOY_EPOCHS, 0
        for epoch in range(1, epochs + 1):
            loss = self.step(texts, labels, clip=False)
            calm = calm + 1 if loss < TOY_LOSS else 0
            progress("Training", epoch, epoch if calm == TOY_PATIENCE else epochs)
            if calm == TOY_PATIENCE:
                break
        yield {"epoch": epoch, "loss": loss}


@torch.no_grad()
def predict(model: Model, texts: Sequence[Ids]) -> Tensor:
    logits = torch.empty(len(texts), len(model.classes))
    for rows in by_length([len(text) for text in texts], model.network, slots=32_768, most=256):
        batch = model.batch([texts[row] for row in rows])
        logits[rows] = model.network(*batch.tensors(model.device)).logits.cpu()
    return logits
