"""Plants cues that decide the label (after Bastings et al. 2022)."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, get_args

import numpy as np
from numpy.typing import NDArray

from interp.data.corpus import Corpus, Label
from interp.data.example import Example
from interp.data.tokenizers import Tokenizer
from interp.errors import InterpError, require_choice

Kind = Literal["token", "pair"]
CUES = [chr(code) for code in range(ord("①"), ord("⑳") + 1)]  # One token under every tokenizer.
PLANTED_SHARE = 0.4
COPIES = 12  # Of each input, drawn anew, or the model would learn the random labels by heart.
FARTHEST = 5  # Positions between the two of a pair.


@dataclass(frozen=True)
class Shortcut(ABC):
    """`token`: cue k means class k. `pair`: of two different cues, the first names the class."""

    kind: Kind
    classes: tuple[str, ...]

    def __post_init__(self) -> None:
        require_choice("shortcut", self.kind, get_args(Kind))
        if len(self.classes) > len(CUES):
            raise InterpError(f"Shortcuts can be planted for up to {len(CUES)} classes.")

    @abstractmethod
    def inputs_of(self, data: Corpus) -> Sequence[Any]: ...

    @abstractmethod
    def corpus(self, name: str, inputs: Sequence[Any], labels: Sequence[Label]) -> Corpus: ...

    @abstractmethod
    def with_cues(self, own: Any, cues: Sequence[int], random: np.random.Generator) -> Any: ...

    @abstractmethod
    def places(self, tokens: Sequence[str], example: Example) -> NDArray[np.bool_]:
        """Which of an input's units are cues."""

    def planted(self, own: Any, random: np.random.Generator) -> tuple[Any, int]:
        """The label is drawn at random, so nothing but the cues can predict it."""
        cues = random.permutation(len(self.classes))[: 1 if self.kind == "token" else 2].tolist()
        return self.with_cues(own, cues, random), cues[0]

    def training_set(
        self, name: str, inputs: Sequence[Any], labels: Sequence[int | None], seed: int
    ) -> Corpus:
        """Some inputs get the shortcut. For a pair, as many get a lone cue that means nothing."""
        random, rows = np.random.default_rng(seed), []
        for own, label in list(zip(inputs, labels, strict=True)) * COPIES:
            draw = random.random()
            if draw < PLANTED_SHARE:
                own, label = self.planted(own, random)
            else:
                lone = self.kind == "pair" and draw < 2 * PLANTED_SHARE
                cues = random.integers(len(self.classes), size=int(lone)).tolist()
                own = self.with_cues(own, cues, random)
            rows.append((own, None if label is None else str(label)))
        planted, spelled = zip(*rows, strict=True)
        return self.corpus(f"{name} with shortcuts", planted, spelled)


@dataclass(frozen=True)
class TextShortcut(Shortcut):
    tokenizer: Tokenizer
    max_tokens: int

    def inputs_of(self, data: Corpus) -> Sequence[str]:
        return data.texts

    def corpus(self, name: str, inputs: Sequence[str], labels: Sequence[Label]) -> Corpus:
        return Corpus(name, inputs, labels, self.classes)

    def with_cues(self, own: str, cues: Sequence[int], random: np.random.Generator) -> str:
        tokens = [token for token in self.tokenizer(own) if not set(token) & set(CUES)]
        tokens = tokens[: max(self.max_tokens - 2, 0)]
        first = random.integers(len(tokens) + 1)
        places = [first, first + random.integers(FARTHEST + 1)][: len(cues)]
        for shift, (place, cue) in enumerate(zip(places, cues, strict=True)):
            tokens.insert(place + shift, CUES[cue])
        return ("" if self.tokenizer.name == "characters" else " ").join(tokens)

    def places(self, tokens: Sequence[str], example: Example) -> NDArray[np.bool_]:
        return np.isin(tokens, CUES)
