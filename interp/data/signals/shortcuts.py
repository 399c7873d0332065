"""Plants markers in windows that decide the label, as `data/shortcuts.py` plants tokens."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from interp.data.corpus import Corpus, Label
from interp.data.example import Example
from interp.data.shortcuts import FARTHEST, Shortcut
from interp.data.signals.channels import Channels
from interp.data.signals.recordings import Recordings

MARKERS_A_WINDOW = 32  # A marker lasts this part of its window.


@dataclass(frozen=True)
class SignalShortcut(Shortcut):
    """A marker holds the first channel at a level outside its range, one level for each class."""

    channels: Channels

    def _level(self, cue: int) -> np.float32:
        beyond = (2 + 2 * (cue // 2)) * (self.channels.deviations[0] or 1.0)
        ends = self.channels.highest[0] + beyond, self.channels.lowest[0] - beyond
        return np.float32(ends[cue % 2])

    def inputs_of(self, data: Corpus) -> Sequence[Example]:
        return data.items

    def corpus(self, name: str, inputs: Sequence[Example], labels: Sequence[Label]) -> Corpus:
        names = [f"window {row}" for row in range(len(inputs))]
        return Recordings(name, names, labels, self.classes, items=inputs)

    def with_cues(self, own: Example, cues: Sequence[int], random: np.random.Generator) -> Example:
        values, width = own.values.copy(), max(1, len(own) // MARKERS_A_WINDOW)
        gap = random.integers(min(FARTHEST, len(own) - 2 * width) + 1)
        first = random.integers(len(own) - 2 * width - gap + 1)
        for start, cue in zip((first, first + width + gap), cues, strict=False):
            values[start : start + width, 0] = self._level(cue)
        return own.with_values(values)

    def places(self, tokens: Sequence[str], example: Example) -> NDArray[np.bool_]:
        return np.isin(example.values[:, 0], [*map(self._level, range(len(self.classes)))])
