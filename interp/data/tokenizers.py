"""The tokenizers that a checkpoint can name."""

import re
import string
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

from interp.errors import InterpError, blaming, require_choice

Tokenize = Callable[[str], Sequence[str]]

SAMPLE = "The well-made films didn't RUN, did they? 10/10"

_LINE_BREAK = re.compile(r"<br\s*/?>")
_WORD = re.compile(r"\w+|<unk>|\S")
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|(?<=[。！？])")


class Tokens(str):
    """A text that came as a list of tokens. It reads as a string, and is never split again."""

    tokens: tuple[str, ...]

    @classmethod
    def of(cls, tokens: Iterable[str]) -> Tokens:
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


def _keras(text: str) -> list[str]:
    """As TextVectorization does by default."""
    return text.lower().translate(dict.fromkeys(map(ord, string.punctuation))).split()


def _keras_legacy(text: str) -> list[str]:
    """As keras.preprocessing.text.Tokenizer did by default."""
    marks = string.punctuation.replace("'", "")
    return text.lower().translate(dict.fromkeys(map(ord, marks), " ")).split()


TOKENIZERS: dict[str, Tokenize] = {
    "whitespace": str.split,
    "words": _words,
    "characters": _characters,
    "keras": _keras,
    "keras-legacy": _keras_legacy,
}


@dataclass(frozen=True)
class Tokenizer:
    name: str
    lowercase: bool = False

    def __post_init__(self) -> None:
        require_choice("tokenizer", self.name, TOKENIZERS)

    def __call__(self, text: str) -> Sequence[str]:
        if isinstance(text, Tokens):
            lowers = self.lowercase or self.name not in ("whitespace", "characters")
            return [token.lower() for token in text.tokens] if lowers else text.tokens
        return TOKENIZERS[self.name](text.lower() if self.lowercase else text)

    def __str__(self) -> str:
        return self.name + (", lower-cased" if self.lowercase else "")


def tokens_of(tokenizer: Tokenize, text: str) -> list[str]:
    remedy = "It must turn a string into a list of strings."
    with blaming("The tokenizer failed", remedy):
        # Lone surrogates, as from undecodable arguments, could not be written anywhere.
        result = tokenizer(text.encode(errors="replace").decode())
        if isinstance(result, str | bytes | Mapping):
            what = "a mapping" if isinstance(result, Mapping) else "one string"
            raise InterpError(f"The tokenizer returns {what}. {remedy}")
        tokens = list(result)
        "".join(tokens)
    return tokens


def sample_tokens(tokenizer: Tokenize) -> list[str]:
    """What it makes of a sample tells a function from most others."""
    return tokens_of(tokenizer, SAMPLE)
