"""Divides the texts of a repair: to tune on, to choose the best round by, and to test on."""

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from interp.data.corpus import Corpus, short_hashes
from interp.data.labels import Truth
from interp.data.sources import Data
from interp.errors import InterpError
from interp.measures.levels import LEAST_TEXTS as LEAST_TEST_TEXTS
from interp.models.domain import Encoded
from interp.models.model import Model

LEAST_TEXTS, MOST_TEXTS = 100, 50_000
MOST_TEST, MOST_VALIDATION = 5_000, 1_000
ENOUGH_NEW = 50  # Test texts that the original was not trained on, to do without the others.


class Text(NamedTuple):
    string: str
    encoded: Encoded
    truth: Truth
    was_trained_on: bool  # As far as the model's record says.

    def digest(self) -> bytes:
        return self.encoded.example.digest()


class Division(NamedTuple):
    """No text is in two parts.

    `trained_on` is how many test texts the original was trained on; None if that is not known.
    """

    tuning: list[Text]
    validation: list[Text]
    test: list[Text]
    trained_on: int | None


def divide(model: Model, corpus: Corpus, source: Data, test: Data | None) -> Division:
    """`corpus` was read from `source`. Data with a test split of its own is tested on that."""
    texts = _different_texts(model, corpus, source, MOST_TEXTS)
    _require(LEAST_TEXTS, texts, corpus.name)
    if test is None and source.has_splits and not source.split:
        test = source
    if test is None:
        held_out = _new_if_enough(texts)[: min(MOST_TEST, len(texts) // 4)]
    else:
        test_corpus = model.domain.read(test, "test")
        held_out = _different_texts(model, test_corpus, test, MOST_TEST)
        _require(LEAST_TEST_TEXTS, held_out, test_corpus.name)
        held_out = _new_if_enough(held_out)
    digests = {text.digest() for text in held_out}
    rest = [text for text in texts if text.digest() not in digests]
    if test is not None:
        _require(LEAST_TEXTS, rest, f"{corpus.name}, without the test texts,")
    validation = min(MOST_VALIDATION, len(rest) // 4)
    trained_on = sum(text.was_trained_on for text in held_out)
    is_known = test is not None or trained_on > 0 or model.origin.get("made_by") == "train"
    return Division(
        rest[validation:], rest[:validation], held_out, trained_on if is_known else None
    )


def _different_texts(model: Model, corpus: Corpus, source: Data, most: int) -> list[Text]:
    """Those that the model can read, in a fair order."""
    truths = model.task.truths(corpus, model.classes, source.labels)
    was_trained_on = np.isin(short_hashes(corpus.texts), model.training_hashes())
    found: dict[bytes, Text] = {}
    for row in corpus.fair_order():
        with suppress(InterpError):
            encoded = model.encode(corpus, row)
            text = Text(corpus.texts[row], encoded, truths[row], bool(was_trained_on[row]))
            found.setdefault(text.digest(), text)
        if len(found) == most:
            break
    return list(found.values())


def _new_if_enough(texts: list[Text]) -> list[Text]:
    new = [text for text in texts if not text.was_trained_on]
    return new if len(new) >= ENOUGH_NEW else texts


def _require(least: int, texts: Sequence[Text], name: str) -> None:
    if len(texts) < least:
        raise InterpError(
            f"A repair needs {least} different texts that the model can read, and {name} has "
            f"{len(texts)}. They need no labels."
        )
