"""The domain of texts. Its units are tokens, and a token is removed by deleting it."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from interp import limits
from interp.data.alignment import Alignment
from interp.data.builtin import Split
from interp.data.corpus import Corpus
from interp.data.example import Example
from interp.data.hugging_face import HuggingFaceTokenizer
from interp.data.inputs import Input
from interp.data.letters import Letters
from interp.data.sources import Data, read_corpus, read_texts
from interp.data.tokenizers import Tokenize, Tokenizer, Tokens, tokens_of
from interp.data.vocabulary import Ids, Vocabulary
from interp.errors import InterpError, blaming
from interp.models.batch import Batch
from interp.models.batching import make_batch
from interp.models.domain import Baseline, Domain, Encoded
from interp.models.network import BLANK, Network
from interp.models.spec import PadSide
from interp.records import TEXT_NOUNS

CASED = 0.05  # A vocabulary is cased if this share of its words starts with a capital letter.
EVERY_LENGTH, GROWTH = 12, 1.5  # Shortened texts have each length up to the first, and then fewer.
TUNING_TOKENS, SPLICED = 128, 0.5


@dataclass(frozen=True)
class Sentences:
    """How a text is split for a model that takes sentences, and how many words of them it takes."""

    split: Callable[[str], Sequence[str | Sequence[str]]]
    most: int | None = None
    most_words: int | None = None


@dataclass(frozen=True, eq=False)
class TextDomain(Domain):
    vocabulary: Vocabulary
    tokenizer: Tokenize
    max_tokens: int | None = None
    inputs: tuple[Input, ...] = ()
    sentences: Sentences | None = None
    cut_side: PadSide = "right"  # Where a text that is too long loses its tokens.
    joins_pieces: bool = False  # Whether the pieces of a Hugging Face tokenizer make words.
    letters: Letters | None = None

    name, nouns = "text", TEXT_NOUNS

    def require_fit(self, network: Network) -> None:
        require_vocabulary(self.vocabulary, len(network.vectors), network.pad_to)
        if (limit := self.token_limit(network)) is not None:
            limits.require_range("max_tokens", limit, 1, limits.TEXT_TOKENS)

    def reads_padding(self, network: Network) -> bool:
        return network.reads_padding and self.vocabulary.pad is not None

    def token_limit(self, network: Network) -> int | None:
        if not network.pad_to:
            return self.max_tokens
        return min(network.pad_to - self.vocabulary.markers, self.max_tokens or limits.TEXT_TOKENS)

    def settings(self, network: Network) -> dict[str, Any]:
        return {
            "vocabulary": repr(self.vocabulary),
            "tokenizer": str(self.tokenizer) if isinstance(self.tokenizer, Tokenizer) else "custom",
            "reads_padding": self.reads_padding(network),
            "max_tokens": self.token_limit(network),
            "cut_side": self.cut_side,
        }

    def read(self, data: Data, usual_split: Split) -> Corpus:
        return read_corpus(data, usual_split)

    def read_given(self, inputs: Any) -> Corpus:
        return read_texts(inputs)

    def encode(self, corpus: Corpus, row: int, network: Network) -> Encoded:
        text, groups = corpus.texts[row], None
        if not isinstance(text, str):
            raise InterpError(f"A text must be a string, not {type(text).__name__}.")
        if len(text) > limits.TEXT_CHARACTERS:
            raise InterpError(f"The text has over {limits.TEXT_CHARACTERS:,} characters. Split it.")
        words: list[str] = []
        if self.sentences:
            tokens, groups, count = self._by_sentence(text, self.sentences)
        elif self.joins_pieces and not isinstance(text, Tokens):
            assert isinstance(self.tokenizer, HuggingFaceTokenizer)
            tokens, words, word_of = self.tokenizer.words(text)
        else:
            count = len(tokens := self._tokenize(text))
        limit = self.token_limit(network)
        kept = slice(-limit, None) if limit and self.cut_side == "left" else slice(limit)
        _require_length(len(tokens := tokens[kept]), network.least_tokens)
        cells = corpus.cells(row, (column for each in self.inputs for column in each.columns))
        inputs = tuple(each.value(cells, self.vocabulary, self._tokenize) for each in self.inputs)
        ids = self.vocabulary.encode(tokens)
        values = self.letters.encode(tokens) if self.letters else ids
        unknown, alignment = ids == self.vocabulary.unknown, Alignment()
        if words:
            count, alignment = len(words), Alignment(word_of).only(kept)
            tokens = [words[at] for at in np.unique(word_of[kept])]
            unknown = alignment.to_units(unknown)
        example = Example(values, None if groups is None else groups[kept], inputs, alignment)
        return Encoded(tokens, example, unknown, count - len(tokens))

    def _tokenize(self, text: str) -> list[str]:
        if isinstance(text, Tokens):
            return list(
                self.tokenizer(text) if isinstance(self.tokenizer, Tokenizer) else text.tokens
            )
        return tokens_of(self.tokenizer, text)

    def _by_sentence(self, text: str, sentences: Sentences) -> tuple[list[str], Ids, int]:
        """The tokens that are read, the sentence of each, and how many the text has."""
        with blaming("Splitting sentences failed", "`sentences=` must give a list of strings."):
            parts = [
                each if isinstance(each, str) else Tokens.of(each) for each in sentences.split(text)
            ]
        whole = list(filter(None, map(self._tokenize, parts)))
        kept = [each[: sentences.most_words] for each in whole[: sentences.most]]
        groups = np.repeat(np.arange(len(kept)), [len(each) for each in kept])
        return [token for each in kept for token in each], groups, sum(map(len, whole))

    def batch(self, examples: Sequence[Example], network: Network) -> Batch:
        pad = self.vocabulary.pad
        filler = pad if pad is not None and network.reads_padding else BLANK
        layout = network.pad_to, network.pad_side, network.least_tokens
        return make_batch(examples, self.vocabulary, *layout, filler)

    def baseline(self, name: str, network: Network) -> Baseline:
        def vectors(ids: Any) -> Tensor:
            return network.embed(torch.as_tensor(ids, device=network.device)).detach()

        vocabulary = self.vocabulary
        if name == "auto":  # A row that is never read keeps its random start, and means nothing.
            name = "pad" if self.reads_padding(network) else "zero"
        if name == "unknown" and vocabulary.unknown is None:
            raise InterpError(
                "This vocabulary has no unknown token. Choose the baseline pad or zero."
            )
        if name == "mean":
            words = [index for index in range(len(vocabulary)) if index != vocabulary.pad]
            total = sum(vectors(some).double().sum(0) for some in torch.tensor(words).split(4_096))
            return Baseline(
                name, "the mean embedding", (torch.as_tensor(total) / len(words)).float()
            )
        index = {"pad": vocabulary.pad, "unknown": vocabulary.unknown, "zero": None}[name]
        if index is None:
            return Baseline(name, "the zero vector", torch.zeros_like(vectors(0)))
        description = f"the embedding of {vocabulary.tokens[index]} (id {index})"
        return Baseline(name, description, vectors(index))

    def without(self, example: Example, removed: NDArray[np.bool_]) -> Example:
        return example.only(~example.alignment.to_positions(removed))

    def removal_trials(self, examples: Sequence[Example], least: int) -> list[Example]:
        """With words deleted at random, down to the shortest text that the module can read."""
        random, found, length = np.random.default_rng(0), [], least
        while longer := [text for text in examples if len(text) > length]:
            text = longer[random.integers(len(longer))]
            found.append(text.only(np.sort(random.choice(len(text), length, replace=False))))
            if length > np.median([len(each) for each in examples]):
                break
            length = length + 1 if length < EVERY_LENGTH else int(GROWTH * length)
        return found

    def shortened(self, example: Example, positions: int) -> Example:
        return example.only(slice(positions))

    def varied(self, example: Example, other: Example, random: np.random.Generator) -> Example:
        """A stretch of one text, perhaps ending as the other does: new to the original too."""
        start = random.integers(max(0, len(example) - TUNING_TOKENS) + 1)
        example = example.only(slice(start, start + TUNING_TOKENS))
        if random.random() > SPLICED:
            return example
        count = random.integers(min(len(example), len(other))) + 1
        return example.with_values(np.concatenate([example.values[:-count], other.values[-count:]]))

    def count_miscased(self, unknown_units: Iterable[str]) -> int:
        words = self.vocabulary.ids
        if sum(map(str.istitle, words)) > CASED * len(words):
            return 0
        return sum(token != token.lower() and token.lower() in words for token in unknown_units)


class PooledTextDomain(TextDomain):
    """Deleting a word would move all later ones into other slots. Here it gets a zero vector."""

    nouns = TEXT_NOUNS._replace(removing="blanking", removed="blanked")

    def without(self, example: Example, removed: NDArray[np.bool_]) -> Example:
        blanked = example.alignment.to_positions(removed)
        return example.with_values(np.where(blanked, BLANK, example.values))

    def removal_trials(self, examples: Sequence[Example], least: int) -> list[Example]:
        return []


def _require_length(count: int, least: int) -> None:
    if not count:
        raise InterpError("The text is empty. Give at least one word.")
    if count < least:
        raise InterpError(f"The module cannot read a text of fewer than {least} tokens.")
    if count > limits.TEXT_TOKENS:
        raise InterpError(
            f"The text has over {limits.TEXT_TOKENS:,} tokens. Split it, or pass `max_tokens=`."
        )


def require_vocabulary(vocabulary: Vocabulary, rows: int, pad_to: int) -> None:
    if len(vocabulary) != rows:
        raise InterpError(
            f"The vocabulary has {len(vocabulary):,} tokens but the embedding has {rows:,} rows. "
            "Give the vocabulary saved in training, with its padding and unknown tokens."
        )
    if pad_to and vocabulary.pad is None:
        raise InterpError("Padding to a fixed length needs a padding token. Name it with `pad=`.")
