"""The classifier that a spec describes."""

import torch
from torch import Tensor, nn

from interp import limits
from interp.models.attention import Attention, activate
from interp.models.encoder import Encoder
from interp.models.network import STAGES, Frame, Network, Output, two_logits
from interp.models.spec import Spec


class Head(nn.Module):
    def __init__(self, spec: Spec) -> None:
        super().__init__()
        self.spec = spec
        if spec.dense_size:
            self.dense = nn.Linear(spec.head_width, spec.dense_size)
        self.out = nn.Linear(spec.dense_size or spec.head_width, spec.outputs)

    def forward(self, contexts: Tensor, query: Tensor) -> Tensor:
        """Contexts [..., hops, width] and query [..., width] to logits [..., classes]."""
        spec = self.spec
        features = contexts.flatten(-2) if spec.hop_merge == "flatten" else contexts.mean(-2)
        if spec.head_query != "none":
            pair = [features, query.expand(*features.shape[:-1], -1)]
            features = torch.cat(pair if spec.head_query == "after" else pair[::-1], dim=-1)
        features = activate(features, spec.context_activation)
        if spec.dense_size:
            features = activate(self.dense(features), spec.dense_activation)
        logits = self.out(features)
        return two_logits(logits) if spec.outputs == 1 else logits


class Classifier(Network):
    """A text's result never depends on the other texts in its batch."""

    spec: Spec

    def __init__(self, spec: Spec) -> None:
        super().__init__()
        self.spec = spec
        self.pad_to, self.pad_side, self.one_logit = spec.pad_to, spec.pad_side, spec.outputs == 1
        self.reads_padding = not spec.packed
        self.has_kinks = "relu" in (
            spec.score_activation,
            spec.context_activation,
            spec.dense_activation,
        )
        self.embedding = nn.Embedding.from_pretrained(
            torch.zeros(spec.vocabulary_size, spec.embedding_size), freeze=False
        )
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

    def stages(self) -> dict[str, list[str]]:
        names = list(self.state_dict())
        return {stage: [name for name in names if name.startswith(stage)] for stage in STAGES}

    def encode(self, embedded: Tensor, present: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """States, query, and the positions that attention may see."""
        everywhere = torch.ones_like(present)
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


def skeleton(spec: Spec) -> Classifier:
    """A classifier with shapes but no storage, so that absurd sizes cost nothing to refuse."""
    with torch.device("meta"):
        classifier = Classifier(spec)
    count = sum(parameter.numel() for parameter in classifier.parameters())
    limits.require_range("The number of parameters", count, 1, limits.PARAMETERS)
    return classifier
