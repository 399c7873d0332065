"""The training loop."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from interp.data.example import Example
from interp.engine.choosing import for_training
from interp.errors import InterpError
from interp.models.batch import Frame
from interp.models.model import Model
from interp.progress import Progress
from interp.training.recipes import EPOCHS, LEAST_STEPS, Recipe

MEMORISED_LOSS, MEMORISED_FOR, MOST_EPOCHS = 0.001, 30, 10_000


class Trainer:
    def __init__(self, model: Model, recipe: Recipe) -> None:
        self.model, self.recipe = replace(model, network=for_training(model.network)), recipe
        self.random = np.random.default_rng(recipe.seed)
        self.optimiser = torch.optim.Adam(
            model.network.parameters(), recipe.learning_rate, fused=True
        )

    def step(self, texts: Sequence[Example], labels: NDArray, clip: bool = True) -> float:
        """One update; returns the loss before it."""
        model, network = self.model, self.model.network
        frame = model.batch(texts).frame(model.device)
        logits = network.run(self._with_dropout(frame), frame)
        loss = model.task.loss(logits, torch.as_tensor(labels, device=model.device))
        self.optimiser.zero_grad()
        loss.backward()
        if clip:
            nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        self.optimiser.step()
        if not math.isfinite(value := loss.item()):
            raise InterpError("Training diverged. Lower the learning rate.")
        return value

    def _with_dropout(self, frame: Frame) -> torch.Tensor:
        model, recipe, values = self.model, self.recipe, frame.values
        if model.domain.channel_names:  # A value that is dropped becomes its channel's mean.
            means = model.network.get_buffer("offset")
            return means + nn.functional.dropout(values - means, recipe.dropout)
        if recipe.word_dropout and model.vocabulary.unknown is not None:
            dropped = torch.rand(values.shape, device=values.device) < recipe.word_dropout
            values = values.masked_fill(dropped & frame.present, model.vocabulary.unknown)
        embedded = nn.functional.dropout(model.network.embed(values), recipe.dropout)
        return embedded * frame.present[..., None]  # This keeps the padding vector at zero.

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
        best, task = (-math.inf, 0.0), "Training"
        for epoch in range(epochs):
            for done, rows in enumerate(self.batches(texts), epoch * steps + 1):
                self.step([texts[row] for row in rows], labels[rows])
                schedule.step()
                progress(task, done, epochs * steps)
            with torch.no_grad():
                logits, truth = self.model.logits(held[0]).cpu(), torch.from_numpy(held[1])
            loss = self.model.task.loss(logits, truth).item()
            if self.model.task.has_values:  # They are standardised, so the loss gives R².
                key, score, said = "validation_r_squared", 1 - loss, f"R² {1 - loss:.3f} on"
            else:
                score = (logits.argmax(1) == truth).double().mean().item()
                key, said = "validation_accuracy", f"accuracy {score:.1%} of"
            task = f"Training: validation {said} {len(truth):,}, epoch {epoch + 1}"
            if (score, -loss) > best:
                best = (score, -loss)
                yield {"epoch": epoch + 1, "epochs": epochs, key: score}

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
