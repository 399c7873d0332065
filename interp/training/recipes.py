"""The settings of a training run, and the recipes that a user's settings start from."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any

from interp import limits
from interp.errors import InterpError
from interp.files import PathLike

EPOCHS = 6
LEAST_STEPS = 400  # Small data sets get more epochs, to reach this many updates.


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

    usual_tokenizer: str = "words"
    """Where neither the user nor the preset names one."""

    embedding_spread: float = 0.1
    memorise: bool = False
    """Learn every text by heart: no validation, no unknown token, and no end but a low loss."""

    def __post_init__(self) -> None:
        if self.epochs is not None:
            limits.require_range("epochs", self.epochs, 1)
        limits.require_range("batch_size", self.batch_size, 1)
        limits.require_range("vocabulary_size", self.vocabulary_size, 3, limits.VOCABULARY)
        limits.require_range("max_tokens", self.max_tokens, 1, limits.TEXT_TOKENS)
        limits.require_range("seed", self.seed, 0, limits.SEED)
        if not (0 <= self.dropout < 1 and 0 <= self.word_dropout < 1 and self.learning_rate > 0):
            raise InterpError("Dropout must be from 0 to under 1, and the learning rate above 0.")

    def changed_by(self, arguments: Mapping[str, Any]) -> Recipe:
        """By those arguments of a function that name a setting and are not None."""
        names = [each.name for each in fields(self) if arguments.get(each.name) is not None]
        given = {name: arguments[name] for name in names}
        given["spec"] = {**self.spec, **given.get("spec", {})}
        return replace(self, **given)


STANDARD = Recipe()
TOY = Recipe(
    learning_rate=0.001,
    dropout=0.0,
    word_dropout=0.0,
    spec={"embedding_size": 3, "hidden_size": 8},
    usual_tokenizer="whitespace",
    embedding_spread=1.0,
    memorise=True,
)
SIGNALS = Recipe(dropout=0.0, word_dropout=0.0, spec={"hidden_size": 32})
# Dropping a planted token would leave its text with a random label.
PLANTED = Recipe(max_tokens=50, dropout=0.1, word_dropout=0.0)
