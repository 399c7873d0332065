"""Made-up texts on which a module is tried."""

from dataclasses import dataclass, field, replace

import numpy as np
import torch
from numpy.typing import NDArray

from interp.data.example import Example
from interp.data.vocabulary import Vocabulary
from interp.models.batching import make_batch
from interp.models.network import Frame
from interp.models.spec import PadSide

LENGTHS = (7, 11, 17, 29)
LONG = 1_201


@dataclass(frozen=True)
class Probes:
    """`grid` is the most sentences and words, if the module takes sentences."""

    vocabulary: Vocabulary
    device: torch.device
    inputs: tuple[NDArray, ...] = ()
    max_tokens: int | None = None
    pad_to: int = 0
    pad_side: PadSide = "right"
    grid: tuple[int, int] | None = None
    random: np.random.Generator = field(default_factory=lambda: np.random.default_rng(0))

    @property
    def longest(self) -> int:
        room = (self.pad_to or LONG) - self.vocabulary.markers
        in_grid = self.grid[0] * self.grid[1] - self.vocabulary.markers if self.grid else LONG
        return min(self.max_tokens or LONG, room, in_grid)

    @property
    def lengths(self) -> list[int]:
        if LENGTHS[-1] < self.longest:
            return list(LENGTHS)
        return np.linspace(min(2, self.longest), self.longest, 4).astype(int).tolist()

    def text(self, length: int) -> Example:
        """Random words, with the unknown token and the commonest words among them."""
        vocabulary = self.vocabulary
        framing = [vocabulary.pad, vocabulary.start, vocabulary.end]
        words = np.delete(np.arange(len(vocabulary)), [at for at in framing if at is not None])
        ids = self.random.choice(words, length)
        common = self.random.permutation(words[: length // 4])
        ids[1 : 1 + len(common)] = common
        if vocabulary.unknown is not None and length > 2:
            ids[-1] = vocabulary.unknown
        return Example(ids, self._groups(length) if self.grid else None, self.inputs)

    def _groups(self, length: int) -> NDArray:
        """Sentences of several lengths, the longest not first, as far as the grid has room."""
        assert self.grid
        most, width = self.grid
        sizes = np.resize([2, 5, 3, 6], most).clip(max=width)
        if sizes.sum() < length:
            sizes[:] = min(width, -(-length // most))
        return np.repeat(np.arange(most), sizes)[:length]

    def frame(self, *texts: Example) -> Frame:
        return make_batch(texts, self.vocabulary, self.pad_to, self.pad_side).frame(self.device)

    def of_length(self, length: int, rows: int = 1) -> Frame:
        return self.frame(*(self.text(length) for _ in range(rows)))

    def usual(self) -> list[Frame]:
        return [self.of_length(length) for length in self.lengths]

    def padded(self, text: Example, extra: int, side: PadSide = "right") -> Frame:
        length = len(text) + self.vocabulary.markers + extra
        return replace(self, pad_to=length, pad_side=side).frame(text)
