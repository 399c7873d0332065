"""Divides the texts of a repair: to tune on, to choose the best round by, and to test on."""

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from interp.data.corpus import Corpus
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
    hash: int
    encoded: Encoded
    truth: Truth
    was_trained_on: bool  # As far as the model's record says.
    cluster: int | None = None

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
    noun = model.domain.nouns.example
    _require(LEAST_TEXTS, texts, corpus.name, noun)
    if test is None and source.has_splits and not source.split:
        test = source
    if test is None:
        held_out = _new_if_enough(texts)[: min(MOST_TEST, len(texts) // 4)]
    else:
        test_corpus = model.domain.read(test, "test")
        held_out = _different_texts(model, test_corpus, test, MOST_TEST)
        _require(LEAST_TEST_TEXTS, held_out, test_corpus.name, noun)
        held_out = _new_if_enough(held_out)
    digests = {text.digest() for text in held_out}
    rest = [text for text in texts if text.digest() not in digests]
    if test is not None:
        _require(LEAST_TEXTS, rest, f"{corpus.name}, without the test {noun}s,", noun)
    validation = min(MOST_VALIDATION, len(rest) // 4)
    trained_on = sum(text.was_trained_on for text in held_out)
    is_known = test is not None or trained_on > 0 or model.origin.get("made_by") == "train"
    parts = rest[validation:], rest[:validation], held_out
    tuning, validating, testing = map(_with_clusters_mixed, parts)
    return Division(tuning, validating, testing, trained_on if is_known else None)


def _different_texts(model: Model, corpus: Corpus, source: Data, most: int) -> list[Text]:
    """Those that the model can read, in a fair order that keeps each cluster together."""
    corpus = model.task.labelled(corpus, model.classes)
    truths = model.task.truths(corpus, model.classes, source.labels)
    found: dict[bytes, tuple[int, Encoded]] = {}
    for row in corpus.fair_order(100 * most):
        with suppress(InterpError):
            encoded = model.encode(corpus, row)
            found.setdefault(encoded.example.digest(), (row, encoded))
        if len(found) == most:
            break
    by_row = dict(found.values())
    rows = corpus.with_clusters_whole(list(by_row))
    hashes = corpus.hashes(rows)
    was_trained_on = np.isin(hashes, model.training_hashes())
    clusters = [None] * len(rows) if corpus.clusters is None else corpus.clusters[rows].tolist()
    return [
        Text(int(own), by_row[row], truths[row], bool(seen), cluster)
        for row, own, seen, cluster in zip(rows, hashes, was_trained_on, clusters, strict=True)
    ]


def _with_clusters_mixed(texts: list[Text]) -> list[Text]:
    """So that the first few are a fair sample again."""
    return sorted(texts, key=lambda text: 0 if text.cluster is None else text.hash)


def _new_if_enough(texts: list[Text]) -> list[Text]:
    new = [text for text in texts if not text.was_trained_on]
    return new if len(new) >= ENOUGH_NEW else texts


def _require(least: int, texts: Sequence[Text], name: str, noun: str) -> None:
    if len(texts) < least:
        raise InterpError(
            f"A repair needs {least} different {noun}s that the model can read, and {name} has "
            f"{len(texts)}. They need no labels."
        )
