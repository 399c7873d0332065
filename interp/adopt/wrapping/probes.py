"""Made-up texts on which a module is tried: on the CPU, where a wrong call does no harm."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from interp.adopt.wrapping.wiring import Signal, Wiring
from interp.data.example import Example
from interp.data.vocabulary import Ids, Vocabulary
from interp.devices import CPU
from interp.models.batch import Frame
from interp.models.batching import make_batch
from interp.models.signals import pad_windows

LENGTHS = (7, 11, 17, 29)
LONGER = 9  # Times those.
LONG = 1_201


def longest(wiring: Wiring, limit: int = LONG) -> int:
    sentences, words = wiring.padding.cut
    room = wiring.padding.length or (sentences * words if sentences and words else 0)
    return min(
        limit, wiring.most_tokens or limit, room - wiring.vocabulary.markers if room else limit
    )


def lengths(wiring: Wiring) -> list[int]:
    if wiring.signal:
        return list(wiring.signal.lengths)
    most, scaled = longest(wiring), [wiring.probe_scale * length for length in LENGTHS]
    if scaled[-1] < most:
        return scaled
    least = 2 if wiring.probe_scale == 1 else most // 2
    return np.linspace(min(least, most), most, 4, dtype=int).tolist()


def words(vocabulary: Vocabulary, numbers: Sequence[int] | NDArray | None = None) -> Ids:
    """The ids of all tokens that stand in texts, or of those with these numbers among them."""
    framing = sorted(
        {at for at in (vocabulary.pad, vocabulary.start, vocabulary.end) if at is not None}
    )
    count = len(vocabulary) - len(framing)
    ids = np.arange(count) if numbers is None else np.asarray(numbers, np.int64) % count
    for at in framing:
        ids += ids >= at
    return ids


def text(wiring: Wiring, length: int, seed: int = 0) -> Example:
    """Random words, with the unknown token and the commonest words among them."""
    random = np.random.default_rng([length, seed])
    if wiring.signal:
        return _window(wiring.signal, length, random)
    numbers = random.integers(2**31, size=length)
    numbers[1 : 1 + length // 4] = random.permutation(length // 4)
    ids = words(wiring.vocabulary, numbers)
    if wiring.vocabulary.unknown is not None and length > 2:
        ids[-1] = wiring.vocabulary.unknown
    groups = _sentences(wiring, length) if wiring.template.takes_sentences else None
    return Example(ids, groups, wiring.sample_inputs)


def _window(signal: Signal, length: int, random: np.random.Generator) -> Example:
    """A mixture of stretches of two real windows, so that it stays within their range."""
    steps = np.arange(signal.only_length or length)
    both = [signal.windows[at] for at in random.integers(len(signal.windows), size=2)]
    first, second = (x.values[(steps + random.integers(len(x))) % len(x)] for x in both)
    values = first + random.uniform(0, 0.5, first.shape) * (second - first)
    if not np.ptp(values, axis=0).any():
        values += random.random(values.shape)
    return Example(values.astype(np.float32), None, both[0].inputs)


def _sentences(wiring: Wiring, length: int) -> NDArray:
    """Of several lengths, the longest not first, as far as the grid has room."""
    most, width = wiring.padding.cut
    sizes = np.resize([2, 5, 3, 6], most or length).clip(max=width or length)
    if sizes.sum() < length:
        sizes[:] = min(width or length, -(-length // len(sizes)))
    return np.repeat(np.arange(len(sizes)), sizes)[:length]


def frame(wiring: Wiring, texts: Sequence[Example]) -> Frame:
    if wiring.signal:
        return pad_windows(texts).frame(CPU)
    return make_batch(texts, wiring.vocabulary, wiring.padding.length, wiring.padding.side).frame(
        CPU
    )


def of_length(wiring: Wiring, length: int, rows: int = 1) -> Frame:
    return frame(wiring, [text(wiring, length, row) for row in range(rows)])


def usual(wiring: Wiring) -> list[Frame]:
    return [of_length(wiring, length) for length in lengths(wiring)]
