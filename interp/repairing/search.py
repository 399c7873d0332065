"""Divides the texts, and chooses the weight and the stopping point on those set aside."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

from interp.data.corpus import Corpus
from interp.data.labels import Truth
from interp.engine.backend import Backend
from interp.errors import InterpError
from interp.models.model import Encoded, Model
from interp.progress import Progress
from interp.repairing.judging import Judgement, Jury, recall_of
from interp.repairing.tuning import Tuner

FIRST_WEIGHT, LEARNING_RATE, STEPS = 0.1, 0.006, 250
LEAST_RECALL, AMPLE_RECALL = 0.8, 0.86
SMALL_LOSS, MOST_LOSS = 0.005, 0.02
LOSS_COUNTS = 5  # A point of accuracy is worth this many points of recall.


@dataclass(frozen=True)
class Texts:
    """Readable and all different, in a fair order."""

    strings: Sequence[str]
    encoded: Sequence[Encoded]
    truths: Sequence[Truth]

    @classmethod
    def of(cls, model: Model, corpus: Corpus, truths: Sequence[Truth], most: int) -> "Texts":
        found: dict[bytes, tuple[int, Encoded]] = {}
        for row in corpus.fair_order():
            with suppress(InterpError):
                encoded = model.encode_row(corpus, row)
                found.setdefault(encoded.example.digest(), (row, encoded))
            if len(found) == most:
                break
        rows = [row for row, _ in found.values()]
        texts = [text for _, text in found.values()]
        return cls([corpus.texts[row] for row in rows], texts, [truths[row] for row in rows])

    def __len__(self) -> int:
        return len(self.strings)

    def split(self, count: int) -> tuple["Texts", "Texts"]:
        first, rest = (
            Texts(self.strings[part], self.encoded[part], self.truths[part])
            for part in (slice(count), slice(count, None))
        )
        return first, rest

    def readable(self, backend: Backend) -> "Texts":
        """Without those on which a wrapped module fails."""
        digests = (text.example.digest() for text in self.encoded)
        kept = [at for at, digest in enumerate(digests) if digest not in backend.failures]
        parts = self.strings, self.encoded, self.truths
        return Texts(*([part[at] for at in kept] for part in parts))  # type: ignore[arg-type]

    def jury(self, original: Backend, sample: int) -> Jury:
        return Jury(original, self.encoded, self.truths, sample)


class Choice(NamedTuple):
    """`rounds` is 0 if nothing did better than the original."""

    model: Model
    rounds: int
    weight: float


def _merit(found: Judgement) -> float:
    return min(recall_of(found), AMPLE_RECALL) - LOSS_COUNTS * found["expected_loss"]


def _next_weight(weight: float, found: Judgement) -> float:
    if found["expected_loss"] > MOST_LOSS or recall_of(found) > AMPLE_RECALL:
        return weight / 2
    return weight * (2 if recall_of(found) < LEAST_RECALL else 1)


def search(tuner: Tuner, jury: Jury, rounds: int, progress: Progress) -> Choice:
    """The weight doubles while recall is low, and halves when it is ample or predictions drift."""
    original, weight, task = tuner.original, FIRST_WEIGHT, "Repairing"
    best, best_found = Choice(original.model, 0, 0.0), jury.judge(original)
    for number in range(rounds):
        if recall_of(best_found) >= LEAST_RECALL and best_found["expected_loss"] <= SMALL_LOSS:
            break
        # A smaller weight asks for a finer fit, and so for smaller steps.
        rate = LEARNING_RATE * min(1, weight / FIRST_WEIGHT)
        for share in tuner.round(STEPS, weight, rate):
            progress(task, int((number + share) * STEPS), rounds * STEPS)
        model = tuner.snapshot()
        found = jury.judge(jury.backend_for(model))
        if found["expected_loss"] <= MOST_LOSS and _merit(found) > _merit(best_found):
            best, best_found = Choice(model, number + 1, weight), found
        task = f"Repairing: recall {recall_of(found):.2f}, {found['changed']:.1%} changed"
        weight = _next_weight(weight, found)
    progress(task, rounds * STEPS, rounds * STEPS)
    return best
