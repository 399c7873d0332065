"""The tokenizers that a checkpoint can name."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from interp.errors import require_choice

Tokenize = Callable[[str], Sequence[str]]

_LINE_BREAK = re.compile(r"<br\s*/?>")
_WORD = re.compile(r"\w+|<unk>|\S")
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|(?<=[。！？])")


class Tokens(str):
    """A text that came as a list of tokens. It reads as a string, and is never split again."""

    tokens: tuple[str, ...]

    @classmethod
    def of(cls, tokens: Iterable[str]) -> "Tokens":
        tokens = tuple(token.encode(errors="replace").decode() for token in tokens)
        text = cls(" ".join(tokens))
        text.tokens = tokens
        return text


def split_sentences(text: str) -> list[str]:
    return _SENTENCE_END.split(text)


def _words(text: str) -> list[str]:
    return _WORD.findall(_LINE_BREAK.sub(" ", text.lower()))


def _characters(text: str) -> list[str]:
    return list(text.strip())


TOKENIZERS: dict[str, Tokenize] = {
    "whitespace": str.split,
    "words": _words,
    "characters": _characters,
}


@dataclass(frozen=True)
class Tokenizer:
    name: str
    lowercase: bool = False

    def __post_init__(self) -> None:
        require_choice("tokenizer", self.name, TOKENIZERS)

    def __call__(self, text: str) -> Sequence[str]:
        if isinstance(text, Tokens):
            lowers = self.lowercase or self.name == "words"
            return [token.lower() for token in text.tokens] if lowers else text.tokens
        return TOKENIZERS[self.name](text.lower() if self.lowercase else text)

    def __str__(self) -> str:
        return self.name + (", lower-cased" if self.lowercase else "")
