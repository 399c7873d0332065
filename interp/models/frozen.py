"""Examples with their RNN states fixed, on which other attention can be tried."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Protocol

import torch
from numpy.typing import NDArray
from torch import Tensor

from interp.models.task import Task


class Readout(Protocol):
    """The way from the attention to the logits, for some examples."""

    def __call__(self, attention: Tensor) -> Tensor:
        """Attention [examples, trials, hops, positions] to logits [examples, trials, outputs]."""

    def take(self, examples: Tensor, positions: int) -> Readout:
        """The same for some of the examples, none of which has more than so many positions."""


@dataclass(frozen=True)
class Frozen:
    """Examples of any lengths, in float64. Attention on padding and markers stays where it is."""

    attention: Tensor  # [examples, hops, positions]; each hop sums to one.
    lengths: Tensor  # [examples]
    explained: Tensor  # [examples]
    task: Task
    readout: Readout
    answers: Tensor  # [examples]: the model's own.

    @classmethod
    def of(
        cls, attention: Tensor, lengths: list[int], explained: NDArray, task: Task, readout: Readout
    ) -> Frozen:
        outputs = torch.from_numpy(explained)
        answers = task.answers(readout(attention[:, None])[:, 0], outputs)
        return cls(attention, torch.tensor(lengths), outputs, task, readout, answers)

    def __len__(self) -> int:
        return len(self.lengths)

    def confidence(self, attention: Tensor) -> Tensor:
        """Attention [examples, trials, hops, positions] to [examples, trials]."""
        return self.task.confidence(self.readout(attention), self.explained, self.answers)

    def has_changed(self, attention: Tensor) -> Tensor:
        return self.task.has_changed(self.readout(attention), self.explained, self.answers)

    def take(self, examples: Tensor) -> Frozen:
        positions = int(self.lengths[examples].max())
        return Frozen(
            self.attention[examples, :, :positions],
            self.lengths[examples],
            self.explained[examples],
            self.task,
            self.readout.take(examples, positions),
            self.answers[examples],
        )

    def each(self) -> list[Frozen]:
        return [self.take(example) for example in torch.arange(len(self))[:, None]]


def own_shares(weights: Tensor) -> tuple[Tensor, Tensor]:
    """The weights [hops, positions] that get scores, scaled to sum to one, and their sum."""
    weights = weights.double() + 1e-300  # Keeps weights that underflowed renormalisable.
    mass = weights.sum(1, keepdim=True)
    return weights / mass, mass


class FixedStates(Protocol):
    """A network on one example, with all that comes before the attention computed once."""

    weights: Tensor  # [hops, time]: its own attention.
    is_per_output: bool  # Whether each hop serves one output.

    def logits(self, trials: Tensor) -> Tensor:
        """Weights [trials, hops, time] to logits [trials, outputs], or [trials, batch, outputs]."""


@dataclass(frozen=True)
class _SingleReadout:
    states: FixedStates
    replaced: Tensor  # [hops, time]
    mass: Tensor  # [replaced hops, 1]

    def __call__(self, attention: Tensor) -> Tensor:
        trials = self.states.weights.repeat(attention.shape[1], 1, 1)
        trials[:, self.replaced] = (attention[0] * self.mass).flatten(1).to(trials)
        return self.states.logits(trials).double().cpu()[None]

    def take(self, examples: Tensor, positions: int) -> _SingleReadout:
        return self


def freeze_one(states: FixedStates, scored: NDArray, explained: NDArray, task: Task) -> Frozen:
    """`explained` has one entry. The hops of other outputs stay as they are."""
    device = states.weights.device
    positions = torch.from_numpy(scored).to(device)
    hops = torch.arange(len(states.weights), device=device) == int(explained[0])
    hops |= not states.is_per_output
    shares, mass = own_shares(states.weights[hops][:, positions].cpu())
    readout = _SingleReadout(states, hops[:, None] & positions, mass)
    return Frozen.of(shares[None], [shares.shape[1]], explained, task, readout)


@dataclass(frozen=True)
class _BatchReadout:
    """`states` are of a whole batch, with its rows' hops one after another."""

    states: FixedStates
    scored: Tensor  # [batch, time]
    mass: Tensor  # [batch, hops, 1]
    alone: Callable[[int], Readout]  # For one row, which is quicker without the others.
    rows: Tensor

    def __call__(self, attention: Tensor) -> Tensor:
        own, rows = self.states.weights.unflatten(0, self.mass.shape[:2]), self.rows
        given = (attention * self.mass[rows, None]).transpose(0, 1)
        places = (self.scored[rows].cumsum(1) - 1).clamp(min=0)[None, :, None]
        given = given.take_along_dim(places, 3).to(own)
        trials = own.repeat(len(given), 1, 1, 1)
        trials[:, rows] = torch.where(self.scored[rows, None].to(own.device), given, own[rows])
        return self.states.logits(trials.flatten(1, 2)).double().cpu()[:, rows].transpose(0, 1)

    def take(self, examples: Tensor, positions: int) -> Readout:
        rows = self.rows[examples]
        return self.alone(int(rows[0])) if len(rows) == 1 else replace(self, rows=rows)


def freeze_batch(
    states: FixedStates,
    scored: NDArray,
    rows: NDArray,
    explained: NDArray,
    task: Task,
    alone: Callable[[int], Readout],
) -> Frozen:
    """`rows` says where the batch has each example."""
    flags = torch.from_numpy(scored)
    weights = (states.weights.cpu().unflatten(0, (len(flags), -1)) + 1e-300) * flags[:, None]
    mass, lengths = weights.sum(2, keepdim=True), flags.sum(1)[rows].tolist()
    readout = _BatchReadout(states, flags, mass, alone, torch.from_numpy(rows))
    scored_first = (~flags).int().argsort(dim=1, stable=True)[:, None]
    shares = (weights / mass).take_along_dim(scored_first, 2)
    return Frozen.of(shares[rows, :, : max(lengths)], lengths, explained, task, readout)
