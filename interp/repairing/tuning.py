"""The fine-tuning: keep the original's probabilities, attend where the attribution is, and
do without the words that get no attention."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from interp.adopt.wrapping.lifting import with_tuned
from interp.data.example import Example
from interp.data.labels import Truth
from interp.devices import CPU
from interp.engine.backend import Backend, PathPoints
from interp.engine.choosing import for_training
from interp.engine.target import Targets
from interp.errors import InterpError
from interp.models.batch import Batch
from interp.models.batching import by_length
from interp.models.model import Model
from interp.models.network import detached_copy

BATCH = 32
SHARPNESS = 1.5
THINNED, SPARED = 0.15, 0.2  # The shares of an example's units that go, and that never go.
STEADINESS = 2
PASSES = 10  # Over fewer examples, where a large encoder would otherwise run in every step.


@contextmanager
def _frozen(weights: Sequence[Tensor]) -> Iterator[None]:
    for each in weights:
        each.requires_grad_(False)
    try:
        yield
    finally:
        for each in weights:
            each.requires_grad_()


class Tuner:
    """Trains a copy of the `original` back end's model; of a wrapped one, the module itself."""

    def __init__(
        self, original: Backend, texts: Sequence[Example], seed: int, truths: Sequence[Truth] = ()
    ) -> None:
        self._truths = dict(zip(texts, truths, strict=False))  # An altered copy has none.
        self.original, self.texts, self.random = original, texts, np.random.default_rng(seed)
        model = original.model
        network = detached_copy(model.wrapped or model.network, model.device).for_tuning()
        self._network, self.model = network, replace(model, network=network)
        if original.name == "fused":  # The check has then shown that the kernels fit the module.
            self.model = replace(model, network=for_training(network))
        self.weights = [each.requires_grad_() for each in network.trainable()]
        if not self.weights:
            raise InterpError("Every layer after the embedding is frozen, so nothing can be tuned.")
        self.optimiser = torch.optim.Adam(self.weights, fused=True)
        self._passes = PASSES if network.has_encoder else 1
        self._guides: dict[tuple[Example, ...], tuple[Tensor, list[Example]]] = {}

    def _drawn(self) -> Example:
        text, other = (self.texts[at] for at in self.random.integers(len(self.texts), size=2))
        return self.model.domain.varied(text, other, self.random)

    def round(self, steps: int, weight: float, learning_rate: float) -> Iterator[float]:
        """With a learning rate that falls to zero. Yields the share done after each step."""
        texts = [self._drawn() for _ in range(math.ceil(steps / self._passes) * BATCH)]
        self.model = replace(self.model, network=self.model.network.remembering())
        self._guides.clear()
        truths = [self._truths.get(text) for text in texts]
        goals = self.model.task.tuning_goals(self.original.logits_in_pieces(texts), truths)
        wanted = torch.from_numpy(goals).float().to(self.model.device)
        groups = list(by_length(texts, self.model.network, 2**20, BATCH))
        done, gathered, total = 0, 0, self._passes * len(texts)
        for at in np.concatenate(
            [self.random.permutation(len(groups)) for _ in range(self._passes)]
        ):
            rows = groups[at]
            loss = self._loss([texts[row] for row in rows], wanted[rows], weight)
            if not loss.isfinite():
                raise InterpError("The model gives NaN on inputs like these. Check its weights.")
            (loss * len(rows) / BATCH).backward(inputs=self.weights)
            gathered += len(rows)
            if gathered >= BATCH:  # Texts that cannot share a batch still share a step.
                self.optimiser.param_groups[0]["lr"] = learning_rate * (1 - done / total)
                torch.nn.utils.clip_grad_norm_(self.weights, 1.0)
                self.optimiser.step()
                self.optimiser.zero_grad()
                done, gathered = done + gathered, 0
                yield done / total

    def _loss(self, texts: Sequence[Example], wanted: Tensor, weight: float) -> Tensor:
        model, batch = self.model, self.model.batch(texts)
        frame = batch.frame(model.device)
        logits, channels = model.network.attend_together(model.network.embed(frame.values), frame)
        explained = model.task.usual_explained(logits.detach().cpu().numpy())
        margins = self.original.targets(explained).margins
        own = explained if channels.shape[1] > 1 else np.zeros_like(explained)
        attention = channels[torch.arange(len(texts)), own.tolist()]
        shares, thinned = self._guide(texts, batch, margins, attention)
        # The floor is tiny, since a hidden unit's attention can be too.
        misplaced = -(shares * (attention + 1e-30).log()).sum(1)
        moved = (margins(model.logits(thinned, BATCH)) - margins(logits)).abs()
        return model.task.loss(logits, wanted) + weight * (misplaced + STEADINESS * moved).mean()

    def _guide(
        self, texts: Sequence[Example], batch: Batch, margins: Targets, attention: Tensor
    ) -> tuple[Tensor, list[Example]]:
        """Where the attention should go, and copies without some of what it passes over."""
        if tuple(texts) in self._guides:
            return self._guides[tuple(texts)]
        shares = self._attribution_shares(batch, margins)
        # Copies that serve several passes spare what the attention is to find.
        weights = batch.per_example(
            (shares if self._passes > 1 else attention).detach().cpu().numpy()
        )
        guide = shares, list(map(self._thinned, texts, weights, strict=True))
        if self._passes > 1:
            self._guides[tuple(texts)] = guide
        return guide

    def _attribution_shares(self, batch: Batch, margins: Targets) -> Tensor:
        """[texts, time], from integrated gradients' integrand at one random point of each path.

        At the text itself, a confident model's gradient is flat just where the evidence is.
        """
        network, alphas = self.model.network, self.random.random(len(batch.values), np.float32)
        points, baseline = PathPoints(batch, alphas, margins), self.original.baseline
        vectors = points.embedded(network, baseline)
        with _frozen(self.weights):  # Or the kernels would form the weights' gradients too.
            logits = network.run(vectors.requires_grad_(), batch.frame(network.device))
        (gradient,) = torch.autograd.grad(margins(logits).sum(), vectors)
        sizes = points.slopes(gradient, network, baseline).abs()
        sizes = (sizes / sizes.amax(1, keepdim=True).clamp(min=1e-30)) ** SHARPNESS
        return sizes / sizes.sum(1, keepdim=True).clamp(min=1)

    def _thinned(self, text: Example, weights: NDArray) -> Example:
        """Without some of its less attended units."""
        unattended = np.argsort(text.alignment.to_units(weights))[: int((1 - SPARED) * text.units)]
        count = min(math.ceil(THINNED * text.units), text.units - self.model.network.least_tokens)
        return self.model.without(text, self.random.permutation(unattended)[:count])

    def snapshot(self) -> Model:
        """The model as it is now, frozen."""
        network = detached_copy(self._network, CPU)
        network.requires_grad_(False).zero_grad()
        return with_tuned(self.original.model, network)
