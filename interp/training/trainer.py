"""The training loop."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from interp.data.example import Example
from interp.errors import InterpError
from interp.models.model import Model
from interp.progress import Progress
from interp.training.recipes import EPOCHS, LEAST_STEPS, Recipe

MEMORISED_LOSS, MEMORISED_FOR, MOST_EPOCHS = 0.001, 30, 10_000


class Trainer:
    def __init__(self, model: Model, recipe: Recipe) -> None:
        self.model, self.recipe = model, recipe
        self.random = np.random.default_rng(recipe.seed)
        self.optimiser = torch.optim.Adam(
            model.network.parameters(), recipe.learning_rate, fused=True
        )

    def step(self, texts: Sequence[Example], labels: NDArray, clip: bool = True) -> float:
        """One update; returns the loss before it."""
        model, recipe, network = self.model, self.recipe, self.model.network
        frame = model.batch(texts).frame(model.device)
        ids, present = frame.values, frame.present
        if recipe.word_dropout and model.vocabulary.unknown is not None:
            dropped = torch.rand(ids.shape, device=ids.device) < recipe.word_dropout
            ids = ids.masked_fill(dropped & present, model.vocabulary.unknown)
        # Multiplying by `present` keeps the padding vector at zero.
        embedded = nn.functional.dropout(network.embed(ids), recipe.dropout) * present[..., None]
        logits = network.run(embedded, frame)
        loss = model.task.loss(logits, torch.as_tensor(labels, device=ids.device))
        self.optimiser.zero_grad()
        loss.backward()
        if clip:
            nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        self.optimiser.step()
        if not math.isfinite(value := loss.item()):
            raise InterpError("Training diverged. Lower the learning rate.")
        return value

    def batches(self, texts: Sequence[Example]) -> list[NDArray]:
        """Shuffled batches of similar length, so that little time goes on padding."""
        jittered = [len(text) for text in texts] * self.random.uniform(0.95, 1.05, len(texts))
        groups = np.array_split(
            np.argsort(jittered), math.ceil(len(texts) / self.recipe.batch_size)
        )
        return [groups[index] for index in self.random.permutation(len(groups))]

    def improve(
        self,
        texts: list[Example],
        labels: NDArray,
        held: tuple[list[Example], NDArray],
        progress: Progress,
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
            with torch.no_grad():
                logits, truth = self.model.logits(held[0]).cpu(), torch.from_numpy(held[1])
            accuracy = (logits.argmax(1) == truth).double().mean().item()
            loss = self.model.task.loss(logits, truth).item()
            task = (
                f"Training: validation accuracy {accuracy:.1%} of {len(truth):,}, epoch {epoch + 1}"
            )
            if (accuracy, -loss) > best:
                best = (accuracy, -loss)
                yield {"epoch": epoch + 1, "epochs": epochs, "validation_accuracy": accuracy}

    def memorise(
        self, texts: list[Example], labels: NDArray, progress: Progress
    ) -> Iterator[dict[str, float]]:
        """With nothing to validate on, train until the loss stays low."""
        epochs, calm = self.recipe.epochs or MOST_EPOCHS, 0
        for epoch in range(1, epochs + 1):
            loss = self.step(texts, labels, clip=False)
            calm = calm + 1 if loss < MEMORISED_LOSS else 0
            progress("Training", epoch, epoch if calm == MEMORISED_FOR else epochs)
            if calm == MEMORISED_FOR:
                break
        yield {"epoch": epoch, "loss": loss}
