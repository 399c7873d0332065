"""The classifier that a spec describes."""

import copy
from collections.abc import Iterable

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from interp import limits
from interp.data.example import Example
from interp.devices import full_precision
from interp.models.attention import Attention
from interp.models.batch import Batch, Frame
from interp.models.encoder import Encoder
from interp.models.frozen import Frozen
from interp.models.head import Head, Pooled, double_head, freeze_pooled
from interp.models.network import STAGES, Network, Output
from interp.models.spec import Spec
from interp.models.task import Task


class Classifier(Network):
    """A text's result never depends on the other texts in its batch."""

    spec: Spec
    offset: Tensor
    scale: Tensor
    has_plain_rnn = True

    def __init__(self, spec: Spec) -> None:
        super().__init__()
        self.spec = spec
        self.pad_to, self.pad_side, self.one_logit = spec.pad_to, spec.pad_side, spec.one_logit
        self.reads_padding = not spec.packed
        self.has_kinks = "relu" in (
            spec.score_activation,
            spec.context_activation,
            spec.dense_activation,
        )
        self.embedding = nn.Embedding.from_pretrained(
            torch.zeros(spec.vocabulary_size, spec.embedding_size), freeze=False
        )
        if spec.reads_signals:  # The RNN reads (values - offset) / scale.
            self.register_buffer("offset", torch.zeros(spec.embedding_size))
            self.register_buffer("scale", torch.ones(spec.embedding_size))
        self.encoder = Encoder(spec)
        self.attention = Attention(spec)
        self.head = Head(spec)

    @property
    def vectors(self) -> Tensor:
        return self.embedding.weight

    @property
    def architecture(self) -> str:
        return str(self.spec)

    def extra_repr(self) -> str:
        return repr(self.spec)

    def with_encoder(self, encoder: nn.Module) -> Classifier:
        """A classifier that shares every other part with this one."""
        other = copy.copy(self)
        other._modules = self._modules | {"encoder": encoder}
        return other

    def stages(self) -> dict[str, list[str]]:
        names = list(self.state_dict())
        return {stage: [name for name in names if name.startswith(stage)] for stage in STAGES}

    def encode(self, embedded: Tensor, present: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """States, query, and the positions that attention may see."""
        everywhere = torch.ones_like(present)
        if self.spec.reads_signals:
            embedded = (embedded - self.offset) / self.scale
        states, query = self.encoder(embedded, (present if self.spec.packed else everywhere).sum(1))
        if self.spec.packed and not self.spec.masked:
            states = states * present[..., None]
        return states, query, present if self.spec.masked else everywhere

    def run(self, embedded: Tensor, frame: Frame, hold: bool = False) -> Tensor:
        return self.attend(embedded, frame, hold).logits

    def attend(self, embedded: Tensor, frame: Frame, hold: bool = False) -> Output:
        states, query, visible = self.encode(embedded, frame.present)
        contexts, weights = self.attention(states, query, visible, hold)
        return Output(self.head(contexts, query), weights.mean(1, keepdim=True))

    @torch.no_grad()
    def freeze(self, batches: Iterable[Batch], explained: NDArray, task: Task) -> list[Frozen]:
        pooled = []
        for batch in batches:
            frame = batch.frame(self.device)
            with full_precision(self.device):
                states, query, visible = self.encode(self.embed(frame.values), frame.present)
                _, weights = self.attention(states, query, visible)
            arrays = [each[0].cpu().numpy() for each in (states, weights, query)]
            pooled.append(Pooled(arrays[0], arrays[1], arrays[2], batch.scored[0]))
        return [freeze_pooled(double_head(self.head), pooled, explained, task)]

    def trial_examples(self, pairs: int = 1) -> list[Example]:
        random, room = np.random.default_rng(0), max((self.pad_to or 19) - 2, 1)  # Beside markers.
        lengths = (5, 17) * pairs
        if self.spec.reads_signals:
            noise = (random.normal(size=(n, len(self.scale))).astype(np.float32) for n in lengths)
            scale, offset = self.scale.cpu().numpy(), self.offset.cpu().numpy()
            return [Example(each * scale + offset) for each in noise]
        return [Example(random.integers(len(self.vectors), size=min(n, room))) for n in lengths]


def skeleton(spec: Spec) -> Classifier:
    """A classifier with shapes but no storage, so that absurd sizes cost nothing to refuse."""
    with torch.device("meta"):
        classifier = Classifier(spec)
    count = sum(parameter.numel() for parameter in classifier.parameters())
    limits.require_range("The number of parameters", count, 1, limits.PARAMETERS)
    return classifier
