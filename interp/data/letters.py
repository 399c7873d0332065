"""The letters of each word, for a model that reads them beside the word itself."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from interp.data.vocabulary import Ids, Vocabulary
from interp.errors import InterpError, blaming

Spell = Callable[[str], Sequence[int]]
"""From a word to the ids of its letters."""


@dataclass(frozen=True, eq=False)
class Letters:
    """Each word is padded and cut to `width` letters.

    An example has one code for each word: its id or, if the vocabulary lacks it, a larger number
    that stands for its spelling. So two unknown words differ, as they do to the model.
    """

    vocabulary: Vocabulary
    spell: Spell
    width: int
    may_cut: bool = True  # Not if `width` may be only that of an example's longest word.
    pad: int = 0
    _spellings: dict[int, Ids] = field(default_factory=dict, repr=False)

    def encode(self, tokens: Sequence[str]) -> Ids:
        codes = self.vocabulary.encode(tokens)
        for at, token in enumerate(tokens):
            if token not in self.vocabulary.ids:
                codes[at] = len(self.vocabulary) + int(
                    hashlib.sha256(token.encode()).hexdigest()[:15], 16
                )
            if codes[at] not in self._spellings:
                self._spellings[codes[at]] = self._spelled(token)
        return codes

    def word_ids(self, codes: Ids) -> Ids:
        return np.where(codes < len(self.vocabulary), codes, self.vocabulary.unknown or 0)

    def letter_ids(self, codes: Ids) -> Ids:
        """With one more axis."""
        different, places = np.unique(codes, return_inverse=True)
        table = np.stack([self._of_code(code) for code in different.tolist()])
        return table[places].reshape(*codes.shape, self.width)

    def _of_code(self, code: int) -> Ids:
        if code < 0 or code == self.vocabulary.pad:
            return np.full(self.width, self.pad)
        if code not in self._spellings:
            try:
                self._spellings[code] = self._spelled(self.vocabulary.tokens[code])
            except InterpError:  # Only made-up texts hold a word that `encode` has not spelled.
                return np.append(self.pad + 1, np.full(self.width - 1, self.pad))
        return self._spellings[code]

    def _spelled(self, word: str) -> Ids:
        own = spelled(self.spell, word)
        if len(own) > self.width and not self.may_cut:
            raise InterpError(
                f"{word!r} has more letters than the {self.width} of the example's longest word. "
                "Make `letters=` a function that pads and cuts each word as in training."
            )
        own = own[: self.width]
        return np.append(own, np.full(self.width - len(own), self.pad))


def spelled(spell: Spell, word: str) -> Ids:
    remedy = "`letters=` must give the ids of any word's letters, as in training."
    with blaming(f"Spelling {word!r} failed", remedy):
        return np.array([int(each) for each in spell(word)], np.int64)


def own_width(spell: Spell, vocabulary: Vocabulary) -> int | None:
    """The length to which the function itself pads, if it does."""
    word = next(token for token in reversed(vocabulary.tokens) if token.isalnum())
    short, long = (len(spelled(spell, each)) for each in (word[0], word[0] * 200))
    return long if short == long else None
