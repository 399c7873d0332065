"""Plants tokens that decide the label (after Bastings et al. 2022)."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, get_args

import numpy as np

from interp.data.corpus import Corpus
from interp.data.tokenizers import Tokenizer
from interp.errors import InterpError, require_choice

Kind = Literal["token", "pair"]
CUES = [chr(code) for code in range(ord("①"), ord("⑳") + 1)]  # One token under every tokenizer.
PLANTED_SHARE = 0.4
COPIES = 12  # Of each text, drawn anew, or the model would learn the random labels by heart.
FARTHEST = 5  # Tokens between the two of a pair.


@dataclass(frozen=True)
class Shortcut:
    """`token`: cue k means class k. `pair`: of two different cues, the first names the class."""

    kind: Kind
    classes: tuple[str, ...]
    tokenizer: Tokenizer
    max_tokens: int

    def __post_init__(self) -> None:
        require_choice("shortcut", self.kind, get_args(Kind))
        if len(self.classes) > len(CUES):
            raise InterpError(f"Shortcuts can be planted for up to {len(CUES)} classes.")

    def _with(self, text: str, cues: Sequence[int], random: np.random.Generator) -> str:
        tokens = [token for token in self.tokenizer(text) if not set(token) & set(CUES)]
        tokens = tokens[: max(self.max_tokens - 2, 0)]
        first = random.integers(len(tokens) + 1)
        places = [first, first + random.integers(FARTHEST + 1)][: len(cues)]
        for shift, (place, cue) in enumerate(zip(places, cues, strict=True)):
            tokens.insert(place + shift, CUES[cue])
        return ("" if self.tokenizer.name == "characters" else " ").join(tokens)

    def planted(self, text: str, random: np.random.Generator) -> tuple[str, int]:
        """The label is drawn at random, so nothing but the cues can predict it."""
        cues = random.permutation(len(self.classes))[: 1 if self.kind == "token" else 2].tolist()
        return self._with(text, cues, random), cues[0]

    def training_set(self, data: Corpus, labels: Sequence[int | None], seed: int) -> Corpus:
        """Some texts get the shortcut. For a pair, as many get a lone cue that means nothing."""
        random, rows = np.random.default_rng(seed), []
        for text, label in list(zip(data.texts, labels, strict=True)) * COPIES:
            draw = random.random()
            if draw < PLANTED_SHARE:
                text, label = self.planted(text, random)
            else:
                lone = self.kind == "pair" and draw < 2 * PLANTED_SHARE
                text = self._with(
                    text, random.integers(len(self.classes), size=int(lone)).tolist(), random
                )
            rows.append((text, None if label is None else str(label)))
        texts, spelled = zip(*rows, strict=True)
        return replace(
            data,
            name=f"{data.name} with shortcuts",
            texts=texts,
            labels=spelled,
            classes=self.classes,
        )
