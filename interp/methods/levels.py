"""The two factors of a hierarchical model's attention."""

from dataclasses import dataclass
from typing import Literal

from numpy.typing import NDArray

from interp.errors import Unsupported
from interp.methods.protocol import Cases


@dataclass
class Level:
    """A token's weight in its sentence, or its sentence's weight in the text."""

    part: Literal["word_attention", "sentence_attention"]
    name: str
    signed: bool = False
    costly: bool = False

    def __call__(self, cases: Cases) -> list[NDArray]:
        if not cases.backend.model.network.is_hierarchical:
            raise Unsupported("The model has no attention over sentences.")
        return cases.by_unit(getattr(levels, self.part) for levels in cases.levels)


LEVELS = [
    Level("word_attention", "word-attention"),
    Level("sentence_attention", "sentence-attention"),
]
