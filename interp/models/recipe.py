"""The settings of a training run."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from interp import limits
from interp.errors import InterpError
from interp.files import PathLike


@dataclass(frozen=True)
class Recipe:
    """`spec` overrides choices of the preset, such as {"hidden_size": 64}."""

    embeddings: PathLike | None = None
    tokenizer: str | None = None
    epochs: int | None = None
    batch_size: int = 32
    learning_rate: float = 0.003
    dropout: float = 0.35
    word_dropout: float = 0.1
    vocabulary_size: int = 20_000
    max_tokens: int = 1_000
    seed: int = 0
    spec: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.epochs is not None:
            limits.require_range("epochs", self.epochs, 1)
        limits.require_range("batch_size", self.batch_size, 1)
        limits.require_range("vocabulary_size", self.vocabulary_size, 3, limits.VOCABULARY)
        limits.require_range("max_tokens", self.max_tokens, 1, limits.TEXT_TOKENS)
        limits.require_range("seed", self.seed, 0, limits.SEED)
        if not (0 <= self.dropout < 1 and 0 <= self.word_dropout < 1 and self.learning_rate > 0):
            raise InterpError("Dropout must be from 0 to under 1, and the learning rate above 0.")
