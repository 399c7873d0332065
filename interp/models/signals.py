"""The domain of signals. Its units are steps, and a step is removed by overwriting it."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from interp import limits
from interp.data.builtin import Split
from interp.data.corpus import Corpus
from interp.data.example import Example
from interp.data.signals.channels import Channels
from interp.data.signals.form import Form
from interp.data.signals.sources import read_signals
from interp.data.sources import Data
from interp.errors import InterpError
from interp.models.batch import Batch
from interp.models.domain import Baseline, Domain, Encoded
from interp.models.network import Network
from interp.models.spans import Spans
from interp.records import SIGNAL_NOUNS

FILLS = ("mean", "line")
SPANS_A_WINDOW = 12  # By default a span is this part of its window.
SURVEYED_VALUES = 4_000_000
UNCHANGED, SWAPPED = 0.6, 0.3  # Shares of the windows in a repair, and of their channels.


@dataclass(frozen=True, eq=False)
class SignalDomain(Domain):
    """`steps` is the one length that the network reads, if it reads no other."""

    channels: Channels
    form: Form
    steps: int | None = None
    span: int | None = None
    fill: str = FILLS[0]

    name, nouns, runs_in_time = "signal", SIGNAL_NOUNS, True

    @property
    def channel_names(self) -> tuple[str, ...]:
        return self.channels.names

    def with_removal(self, span: int | None, fill: str | None) -> SignalDomain:
        return replace(self, span=span, fill=fill or FILLS[0])

    @property
    def with_other_fill(self) -> SignalDomain:
        return replace(self, fill=FILLS[1 - FILLS.index(self.fill)])

    def settings(self, network: Network) -> dict[str, Any]:
        return {"channels": asdict(self.channels), "steps": self.steps}

    def read(self, data: Data, usual_split: Split) -> Corpus:
        corpus = read_signals(data, usual_split, self.form, self.channels.names)
        windows = survey(corpus)
        for window in windows:
            self.channels.require_count(window)
        self.channels.require_names(corpus.channels)
        self.channels.require_alike(windows)
        return corpus

    def encode(self, corpus: Corpus, row: int, network: Network) -> Encoded:
        example = corpus.items[row]
        self.channels.require_count(example.values)
        self._require_length(len(example), network.least_tokens)
        if not (is_finite := np.isfinite(example.values)).all():
            channel = self.channels.names[int(is_finite.all(0).argmin())]
            raise InterpError(
                f"The window has NaN, infinity or an empty cell in {channel!r}. Fill the gaps as "
                "in training."
            )
        if not all(np.isfinite(each).all() for each in example.inputs):
            raise InterpError("An input beside the window is NaN or infinite. Fill it in.")
        return Encoded(_step_names(len(example)), example, np.zeros(len(example), bool))

    def _require_length(self, steps: int, least: int) -> None:
        if self.steps not in (None, steps):
            raise InterpError(f"The model reads windows of {self.steps} steps, not of {steps:,}.")
        limits.require_range("A window's number of steps", steps, least, limits.TEXT_TOKENS)

    def batch(self, examples: Sequence[Example], network: Network) -> Batch:
        return pad_windows(examples)

    def baseline(self, name: str, network: Network) -> Baseline:
        means = torch.tensor(self.channels.means, dtype=torch.float32)
        if name in ("auto", "mean"):
            return Baseline("mean", "the channels' means", means)
        if name != "zero":
            raise InterpError(f"Signals have no baseline {name}. Choose mean or zero.")
        return Baseline(name, "zero in every channel", torch.zeros_like(means))

    def spans(self, example: Example) -> Spans:
        steps = len(example)
        width = self.span or round(steps / SPANS_A_WINDOW)
        return Spans(steps, max(1, min(width, steps // 2)))

    def without(self, example: Example, removed: NDArray[np.bool_]) -> Example:
        values, gone = example.values.copy(), np.flatnonzero(removed)
        if self.fill == "mean" or len(gone) == len(values):
            values[gone] = self.channels.means
        else:
            values[gone] = _straight_lines(values, gone, np.flatnonzero(~removed))
        return Example(values, None, example.inputs)

    def removal_trials(self, examples: Sequence[Example], least: int) -> list[Example]:
        random, shares = np.random.default_rng(0), (0.1, 0.5, 0.9, 1.0)
        return [
            self.without(example, random.random(len(example)) < share)
            for example, share in zip(examples, shares, strict=False)
        ]

    def shortened(self, example: Example, positions: int) -> Example:
        return example if self.steps else example.only(slice(positions))

    def varied(self, example: Example, other: Example, random: np.random.Generator) -> Example:
        """As it is, or so changed that it is new to the original too."""
        count, draw = min(len(example), len(other)), random.random()
        if draw < UNCHANGED:
            return example
        values, others = example.values.copy(), other.values[-count:]
        if draw < (1 + UNCHANGED) / 2:  # It fades into the other window.
            fade = max(1, count // SPANS_A_WINDOW)
            shares = ((np.arange(count) - random.integers(count)) / fade).clip(0, 1)[:, None]
            values[-count:] += shares * (others - values[-count:])
            return example.with_values(values)
        # It is shifted in time, mirrored at its edge, and has some of the other window's channels.
        shift = int(random.integers(count // 2 + 1))
        swapped = random.random(values.shape[1]) < SWAPPED
        values = np.pad(values, ((shift, shift), (0, 0)), "reflect")
        values = values[2 * shift * random.integers(2) :][: len(example)]
        values[-count:, swapped] = others[:, swapped]
        return example.with_values(values)


def survey(corpus: Corpus) -> list[NDArray]:
    """Windows from all over the corpus, as many as take a moment to sum up."""
    count = min(len(corpus), 5_000, 1 + SURVEYED_VALUES // max(1, corpus.size(0)))
    return [corpus.items[row].values for row in np.linspace(0, len(corpus) - 1, count, dtype=int)]


def pad_windows(examples: Sequence[Example]) -> Batch:
    """With zeros, at the end."""
    lengths = np.array([len(each) for each in examples])
    present = np.arange(lengths.max()) < lengths[:, None]
    steps = np.concatenate([each.values for each in examples], dtype=np.float32)
    if present.all():
        values = steps.reshape(*present.shape, -1)
    else:
        values = np.zeros((*present.shape, steps.shape[1]), np.float32)
        values[present] = steps
    inputs = tuple(map(np.stack, zip(*(each.inputs for each in examples), strict=True)))
    return Batch(values, present, present, None, inputs)


def _straight_lines(values: NDArray, gone: NDArray, kept: NDArray) -> NDArray:
    """Between the kept steps on either side. At an end of the window, the line is level."""
    after = np.searchsorted(kept, gone)
    left, right = kept[(after - 1).clip(0)], kept[after.clip(max=len(kept) - 1)]
    shares = (gone - left) / (right - left).clip(1)
    return values[left] + shares[:, None] * (values[right] - values[left])


@lru_cache(64)
def _step_names(count: int) -> list[str]:
    return [str(step) for step in range(count)]
