"""A network together with what turns text into its input."""

import hashlib
import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from interp import limits
from interp.data.corpus import Corpus
from interp.data.example import Example
from interp.data.inputs import Input
from interp.data.labels import canonical, has_label_lists, real_valued_label
from interp.data.tokenizers import Tokenize, Tokenizer, Tokens, tokens_of
from interp.data.vocabulary import Ids, Vocabulary
from interp.errors import InterpError, blaming, listing
from interp.models.batching import Batch, make_batch
from interp.models.classifier import Classifier
from interp.models.network import BLANK, Network, detached_copy
from interp.models.task import MULTI_LABEL, SINGLE_LABEL, Task


@dataclass(frozen=True)
class Sentences:
    """How a text is split for a model that takes sentences, and how many words of them it takes."""

    split: Callable[[str], Sequence[str | Sequence[str]]]
    most: int | None = None
    most_words: int | None = None


@dataclass(frozen=True, eq=False)
class Encoded:
    tokens: list[str]
    example: Example
    truncated: int  # Tokens that were cut off.

    @property
    def ids(self) -> Ids:
        return self.example.ids


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """`origin` says how the model was made; `notes` are what its user should be told."""

    name: str
    network: Network
    vocabulary: Vocabulary
    tokenizer: Tokenize
    classes: tuple[str, ...]
    max_tokens: int | None = None
    origin: Mapping[str, Any] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    checkpoint_sha256: str | None = None
    stated_task: Task | None = None
    trained_on: NDArray[np.uint64] | None = None  # The training texts' short hashes, where known.
    inputs: tuple[Input, ...] = ()
    sentences: Sentences | None = None
    wrapped: Network | None = None  # The user's own module, also where a spec stands in for it.
    source: Path | None = None  # The file that its weights were read from.

    def __post_init__(self) -> None:
        require_vocabulary(self.vocabulary, len(self.network.vectors), self.network.pad_to)
        if len({name.casefold() for name in self.classes}) < len(self.classes):
            raise InterpError(f"The classes {listing(self.classes)} repeat a name. Rename one.")
        if self.token_limit is not None:
            limits.require_range("max_tokens", self.token_limit, 1, limits.TEXT_TOKENS)

    def __repr__(self) -> str:
        return f"<Model {self.name}: {self.architecture}>"

    @property
    def classifier(self) -> Classifier | None:
        """None for a wrapped module that no spec reproduces."""
        return self.network if isinstance(self.network, Classifier) else None

    @property
    def architecture(self) -> str:
        return self.network.architecture

    @property
    def device(self) -> torch.device:
        return self.network.vectors.device

    @property
    def task(self) -> Task:
        return self.stated_task or SINGLE_LABEL

    @property
    def outputs_read_as(self) -> str:
        """How the network's numbers become probabilities, which it cannot say itself."""
        if self.network.one_logit:
            return f"one logit, whose sigmoid is the probability of {self.classes[1]}"
        return self.task.describe_logits(len(self.classes))

    @property
    def wiring(self) -> Any:
        """How a wrapped module is called and read; print it. None for other models."""
        return getattr(self.wrapped, "wiring", None)

    def for_data(self, corpus: Corpus) -> "Model":
        """Where nothing has said what the logits mean, the labels settle it or raise a doubt."""
        is_foreign = self.origin.get("made_by") in ("wrap", "import")
        value = real_valued_label(corpus, self.classes, self.network.one_logit)
        if value and is_foreign and not self.stated_task:
            raise InterpError(
                f"The labels are real numbers, such as {value}, so the model may predict values. "
                f"Its outputs would be misread as {self.outputs_read_as}: only classifiers can "
                'be explained. If it is one, pass `task="single-label"` or `task="multi-label"`.'
            )
        is_open = self.stated_task is None and not self.network.one_logit
        if is_open and has_label_lists(corpus, self.classes):
            return replace(self, stated_task=MULTI_LABEL)
        return self

    @property
    def reads_padding(self) -> bool:
        return self.network.reads_padding and self.vocabulary.pad is not None

    @property
    def token_limit(self) -> int | None:
        if not self.network.pad_to:
            return self.max_tokens
        return min(
            self.network.pad_to - self.vocabulary.markers, self.max_tokens or limits.TEXT_TOKENS
        )

    def encode(self, text: str, cells: Mapping[str, Any] | None = None) -> Encoded:
        """`cells` are the text's row of the data, for a model with further inputs."""
        if not isinstance(text, str):
            raise InterpError(f"A text must be a string, not {type(text).__name__}.")
        if len(text) > limits.TEXT_CHARACTERS:
            raise InterpError(f"The text has over {limits.TEXT_CHARACTERS:,} characters. Split it.")
        groups = None
        if self.sentences:
            tokens, groups, count = self._by_sentence(text, self.sentences)
        else:
            count = len(tokens := self._tokenize(text))
        tokens = tokens[: self.token_limit]
        self._require_length(len(tokens))
        inputs = tuple(
            each.value(cells or {}, self.vocabulary, self._tokenize) for each in self.inputs
        )
        groups = None if groups is None else groups[: len(tokens)]
        example = Example(self.vocabulary.encode(tokens), groups, inputs)
        return Encoded(tokens, example, count - len(tokens))

    def encode_row(self, corpus: Corpus, row: int) -> Encoded:
        columns = (column for each in self.inputs for column in each.columns)
        return self.encode(corpus.texts[row], corpus.cells(row, columns))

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

    def _require_length(self, count: int) -> None:
        if not count:
            raise InterpError("The text is empty. Give at least one word.")
        if count < self.network.least_tokens:
            raise InterpError(
                f"The module cannot read a text of fewer than {self.network.least_tokens} tokens."
            )
        if count > limits.TEXT_TOKENS:
            raise InterpError(
                f"The text has over {limits.TEXT_TOKENS:,} tokens. Split it, or pass `max_tokens=`."
            )

    def batch(self, texts: Sequence[Example]) -> Batch:
        network, pad = self.network, self.vocabulary.pad
        filler = pad if pad is not None and self.reads_padding else BLANK
        layout = network.pad_to, network.pad_side, network.least_tokens
        return make_batch(texts, self.vocabulary, *layout, filler)

    def class_index(self, chosen: int | str) -> int:
        """A string is first a class's name, and then an index."""
        known = {str(index): index for index in range(len(self.classes))}
        if isinstance(chosen, str):
            known |= {canonical(name): index for index, name in enumerate(self.classes)}
        if (index := known.get(canonical(str(chosen)))) is None:
            raise InterpError(f"The model has no class {chosen!r}. It has {listing(self.classes)}.")
        return index

    def on(self, device: torch.device) -> "Model":
        if device == self.device:
            return self
        return replace(self, network=detached_copy(self.network, device))

    def state_dict(self) -> dict[str, torch.Tensor]:
        """A copy of the weights. Those of a wrapped module load into its own class."""
        weights = (self.wrapped or self.network).own_weights()
        return {name: tensor.detach().to("cpu", copy=True) for name, tensor in weights.items()}

    def family(self) -> str:
        """A digest that models share if they differ, as far as is known, only in their seeds."""
        made = {key: self.origin.get(key) for key in ("made_by", "data", "preset")}
        recipe = dict(self.origin.get("recipe") or {}) | {"seed": None}
        shapes = [list(tensor.shape[1:]) for tensor in self.network.state_dict().values()]
        parts = [self.architecture, shapes, self.classes, made, recipe]
        return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()

    def fingerprint(self) -> str:
        """SHA-256 of the weights and of everything else that decides a prediction."""
        tokenizer = self.tokenizer if isinstance(self.tokenizer, Tokenizer) else "custom"
        settings: list[object] = [
            repr(self.network),
            repr(self.vocabulary),
            str(tokenizer),
            self.classes,
        ]
        settings += [self.reads_padding, self.task.name]
        digest = hashlib.sha256(json.dumps([*settings, self.token_limit]).encode())
        for tensor in self.network.state_dict().values():
            digest.update(tensor.float().cpu().contiguous().numpy().tobytes())
        return digest.hexdigest()


def require_model(model: object) -> None:
    if not isinstance(model, Model):
        raise InterpError(
            f"Expected a model from interp.load or interp.wrap, not {type(model).__name__}."
        )


def require_vocabulary(vocabulary: Vocabulary, rows: int, pad_to: int) -> None:
    if len(vocabulary) != rows:
        raise InterpError(
            f"The vocabulary has {len(vocabulary):,} tokens but the embedding has {rows:,} rows. "
            "Give the vocabulary saved in training, with its padding and unknown tokens."
        )
    if pad_to and vocabulary.pad is None:
        raise InterpError("Padding to a fixed length needs a padding token. Name it with `pad=`.")


def class_names(classes: Sequence[str] | None, count: int) -> tuple[str, ...]:
    if classes is None:
        return tuple(str(index) for index in range(count))
    if len(classes) != count or isinstance(classes, str):
        raise InterpError(
            f"The model has {count} classes, but the names are {listing(classes)}. "
            "Name each class, in the order of the outputs."
        )
    return tuple(str(name) for name in classes)
