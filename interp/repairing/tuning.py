"""The fine-tuning: keep the original's probabilities, attend where the attribution is, and
do without the words that get no attention."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from interp.adopt.wrapping.lifting import as_classifier
from interp.adopt.wrapping.module_network import ModuleNetwork
from interp.data.example import Example
from interp.devices import CPU
from interp.engine.backend import Backend, Rows
from interp.errors import InterpError
from interp.models.batching import Batch, by_length
from interp.models.model import Model
from interp.models.network import detached_copy

BATCH = 32
WINDOW = 128  # Tokens. A longer text gives a stretch of itself, since any text can be labelled.
SPLICED = 0.5
SHARPNESS = 1.5
THINNED, SPARED = 0.15, 0.2  # The shares of a text's tokens that go, and that never go.
STEADINESS = 2


class Tuner:
    """Trains a copy of the `original` back end's model; of a wrapped one, the module itself."""

    def __init__(self, original: Backend, texts: Sequence[Example], seed: int) -> None:
        self.original, self.texts, self.random = original, texts, np.random.default_rng(seed)
        model = original.model
        network = detached_copy(model.wrapped or model.network, model.device)
        if isinstance(network, ModuleNetwork):  # What it is tuned with is no longer in doubt.
            network = network.rewired(padding=replace(network.wiring.padding, is_assumed=False))
        self.model: Model = replace(model, network=network)
        self.weights = [each.requires_grad_() for each in network.trainable()]
        if not self.weights:
            raise InterpError("Every layer after the embedding is frozen, so nothing can be tuned.")
        self.optimiser = torch.optim.Adam(self.weights)

    def _drawn(self) -> Example:
        """A stretch of a text, perhaps ending as another one does: new to the original too."""
        text, other = (self.texts[at] for at in self.random.integers(len(self.texts), size=2))
        start = self.random.integers(max(0, len(text) - WINDOW) + 1)
        text = text.only(slice(start, start + WINDOW))
        if self.random.random() > SPLICED:
            return text
        count = self.random.integers(min(len(text), len(other))) + 1
        return text.with_ids(np.concatenate([text.ids[:-count], other.ids[-count:]]))

    def round(self, steps: int, weight: float, learning_rate: float) -> Iterator[float]:
        """With a learning rate that falls to zero. Yields the share done after each step."""
        texts, done = [self._drawn() for _ in range(steps * BATCH)], 0
        probabilities = self.model.task.probabilities(self.original.logits(texts))
        wanted = torch.from_numpy(probabilities).float().to(self.model.device)
        groups = self._batches(texts)
        gathered = 0
        for at in self.random.permutation(len(groups)):
            rows = groups[at]
            loss = self._loss([texts[row] for row in rows], wanted[rows], weight)
            if not loss.isfinite():
                raise InterpError("The model gives NaN on texts like these. Check its weights.")
            (loss * len(rows) / BATCH).backward(inputs=self.weights)
            gathered += len(rows)
            if gathered >= BATCH:  # Texts that cannot share a batch still share a step.
                self.optimiser.param_groups[0]["lr"] = learning_rate * (1 - done / len(texts))
                torch.nn.utils.clip_grad_norm_(self.weights, 1.0)
                self.optimiser.step()
                self.optimiser.zero_grad()
                done, gathered = done + gathered, 0
                yield done / len(texts)

    def _loss(self, texts: Sequence[Example], wanted: Tensor, weight: float) -> Tensor:
        model, batch = self.model, self.model.batch(texts)
        frame = batch.frame(model.device)
        embedded = model.network.embed(frame.ids)
        logits, channels = model.network.attend_together(embedded, frame)
        classes = logits.argmax(1)
        log_odds = model.task.log_odds(logits, classes)
        shares = self._attribution_shares(batch, embedded.detach(), classes)
        own = classes if channels.shape[1] > 1 else torch.zeros_like(classes)
        attention = channels.take_along_dim(own[:, None, None], 1)[:, 0]
        # The floor is tiny, since a hidden word's attention can be too.
        misplaced = -(shares * (attention + 1e-30).log()).sum(1).mean()
        thinned = list(map(self._thinned, texts, batch.per_text(attention.detach().cpu().numpy())))
        moved = (self._log_odds(thinned, classes) - log_odds).abs().mean()
        return model.task.loss(logits, wanted) + weight * (misplaced + STEADINESS * moved)

    def _attribution_shares(self, batch: Batch, embedded: Tensor, classes: Tensor) -> Tensor:
        """[texts, time], from integrated gradients' integrand at one random point of each path.

        At the text itself, a confident model's gradient is flat just where the evidence is.
        """
        model, alphas = self.model, self.random.random(len(embedded), np.float32)
        rows = Rows(batch, alphas, classes.cpu().numpy())
        points, directions = rows.points(embedded, self.original.baseline)
        logits = model.network.run(points.requires_grad_(), batch.frame(model.device))
        (gradient,) = torch.autograd.grad(model.task.log_odds(logits, classes).sum(), points)
        sizes = (gradient * directions).sum(2).abs()
        sizes = (sizes / sizes.amax(1, keepdim=True).clamp(min=1e-30)) ** SHARPNESS
        return sizes / sizes.sum(1, keepdim=True).clamp(min=1)

    def _thinned(self, text: Example, attention: NDArray) -> Example:
        """Without some of its less attended tokens."""
        unattended = np.argsort(attention)[: int((1 - SPARED) * len(text))]
        count = min(math.ceil(THINNED * len(text)), len(text) - self.model.network.least_tokens)
        deleted = self.random.permutation(unattended)[:count]
        return text.without(np.isin(np.arange(len(text)), deleted))

    def _log_odds(self, texts: Sequence[Example], classes: Tensor) -> Tensor:
        model, groups = self.model, self._batches(texts)
        frames = (model.batch([texts[row] for row in rows]).frame(model.device) for rows in groups)
        logits = torch.cat([model.network.run(model.network.embed(f.ids), f) for f in frames])
        return model.task.log_odds(logits[np.argsort(np.concatenate(groups)).tolist()], classes)

    def _batches(self, texts: Sequence[Example]) -> list[NDArray]:
        return list(by_length(texts, self.model.network, 2**20, BATCH))

    def snapshot(self) -> Model:
        """The model as it is now, frozen. A module that a spec stood in for gets one again."""
        network, before = detached_copy(self.model.network, CPU), self.original.model
        network.requires_grad_(False).zero_grad()
        origin = {key: each for key, each in before.origin.items() if key != "assumed_padding"}
        if not isinstance(network, ModuleNetwork):
            return replace(before, network=network, origin=origin, checkpoint_sha256=None)
        classifier = as_classifier(network) if before.classifier else None
        return replace(before, network=classifier or network, wrapped=network)
