"""What both back ends offer, in terms of texts; a back end itself handles one batch."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from interp.data.example import Example
from interp.devices import full_precision, is_out_of_memory
from interp.engine.options import TIGHT, Options
from interp.engine.target import Targets
from interp.errors import InterpError
from interp.models.batch import Batch
from interp.models.frozen import Frozen, Readout, freeze_batch
from interp.models.model import Model
from interp.models.network import Levels, Network
from interp.records import ModuleCheck

VALUES_AT_ONCE = 2**22
FROZEN_TOGETHER = 2_400  # Positions.
FAINT_EFFECTS = 0.02  # In logits. Where no removal does more, rounding could reorder them.


class PathPoints(NamedTuple):
    """A batch in which each row is a point on its example's path, from the baseline at 0 to 1."""

    batch: Batch
    alphas: NDArray[np.float32]
    targets: Targets
    rounded: bool = False  # Whether 16-bit products will do.

    def embedded(self, network: Network, baseline: Tensor) -> Tensor:
        """The vectors at those points."""
        alphas = torch.from_numpy(alphas_by_position(self.batch, self.alphas)).to(network.device)
        return torch.lerp(baseline.to(network.device), self._ends(network), alphas[..., None])

    def slopes(self, gradient: Tensor, network: Network, baseline: Tensor) -> Tensor:
        """From a gradient by those vectors to the derivative by each position's alpha."""
        directions = self._ends(network) - baseline.to(network.device)
        return (gradient * directions).sum(2) * torch.from_numpy(self.batch.scored).to(gradient)

    def _ends(self, network: Network) -> Tensor:
        return network.embed(torch.from_numpy(self.batch.values).to(network.device)).detach()


def alphas_by_position(batch: Batch, alphas: float | NDArray) -> NDArray[np.float32]:
    """[rows, time]. Padding and markers stay where they are, at 1."""
    return np.where(batch.scored, np.reshape(alphas, (-1, 1)), 1).astype(np.float32)


class Backend(ABC):
    name: str
    can_round = False
    """Whether it has faster, 16-bit products for this model."""

    notes: tuple[str, ...] = ()
    """What the user should know of why this back end was chosen."""

    module_check: ModuleCheck | None = None
    failures: Mapping[bytes, str] = {}
    """By a text's digest, why a wrapped module fails on it."""

    _rows_that_fit = sys.maxsize  # Lowered whenever memory runs out.

    def __init__(self, model: Model, options: Options) -> None:
        self.model, self._tolerance = model, options.tolerance
        self.baseline = model.domain.baseline(options.baseline, model.network).vector
        self.target_name = model.task.target_name(options.target, model.network.one_logit)
        self.checked: dict[bytes, tuple[NDArray, NDArray]] = {}  # What `forward` gave in the check.

    @property
    def rounds_copies(self) -> bool:
        """Whether altered copies may run in 16 bits. How finely values are read is not known."""
        return self.can_round and self._tolerance >= TIGHT and not self.model.task.has_values

    def targets(self, explained: NDArray, against: NDArray | None = None) -> Targets:
        return Targets(self.model.task, self.target_name, explained, against)

    def freeze(self, texts: Sequence[Example], explained: NDArray) -> Iterable[Frozen]:
        """The texts in their order, in runs that can be tried together."""
        network = self.model.network
        if network.spec or network.attention_obstacle:
            yield from self._freeze_each(texts, explained)
            return
        for rows in _alike_neighbours(texts, network):
            some = [texts[row] for row in rows]
            together = self._freeze_together(some, explained[rows]) if len(rows) > 1 else None
            yield from [together] if together else self._freeze_each(some, explained[rows])

    def _freeze_each(self, texts: Sequence[Example], explained: NDArray) -> Iterable[Frozen]:
        batches = (self.model.batch([text]) for text in texts)
        return self.model.network.freeze(batches, explained, self.model.task)

    def _freeze_together(self, texts: Sequence[Example], explained: NDArray) -> Frozen | None:
        """In one call of the network. Like every batch, it has its longest row first."""
        model, order = self.model, np.argsort([-len(text) for text in texts], kind="stable")
        batch = model.batch([texts[at] for at in order])
        if not (states := model.network.fix_states_together(batch.frame(model.device))):
            return None

        def alone(row: int) -> Readout:
            (frozen,) = self._freeze_each([texts[order[row]]], explained[order[[row]]])
            return frozen.readout

        scored = model.network.scored_slots(batch, states)
        return freeze_batch(states, scored, np.argsort(order), explained, model.task, alone)

    @abstractmethod
    def _groups(self, texts: Sequence[Example], backward: bool) -> Iterable[NDArray[np.intp]]:
        """Indices of texts, in batches that fit in memory."""

    @abstractmethod
    def _forward(self, batch: Batch) -> tuple[NDArray, NDArray]:
        """Logits [rows, classes] and attention [rows, time, channels]."""

    @abstractmethod
    def _logits(self, batch: Batch, rounded: bool) -> NDArray:
        """The same without the attention, and if `rounded` with 16-bit products."""

    @abstractmethod
    def _backward(
        self, points: PathPoints, to_embedding: bool, hold: bool
    ) -> tuple[NDArray, NDArray]:
        """The target [rows] and its derivative by each token's alpha, or by each embedding."""

    def _map[Item, Result](
        self, work: Callable[[Item], Result], items: Iterable[Item], texts: Sequence[Example]
    ) -> Iterable[Result]:
        """Do work that reads only the tokens of `texts`."""
        return map(work, items)

    def _each_text[Result](
        self,
        texts: Sequence[Example],
        backward: bool,
        work: Callable[[NDArray, Batch], Iterable[Result]],
    ) -> list[Result]:
        """Gather what `work` makes of each row of a batch, in the order of `texts`."""

        def run(group: NDArray) -> list[Result]:
            if len(group) <= self._rows_that_fit:
                try:
                    return list(work(group, self.model.batch([texts[index] for index in group])))
                except (RuntimeError, MemoryError) as error:
                    if len(group) == 1 or not is_out_of_memory(error):
                        raise
                self._rows_that_fit = (len(group) + 1) // 2
            return [result for half in np.array_split(group, 2) for result in run(half)]

        groups = list(self._groups(texts, backward))
        results = list(chain.from_iterable(self._map(run, groups, texts)))
        return [results[index] for index in np.argsort(np.concatenate(groups))]

    def _rows_and_tokens(
        self,
        texts: Sequence[Example],
        backward: bool,
        work: Callable[[NDArray, Batch], tuple[NDArray, NDArray]],
    ) -> tuple[NDArray, list[NDArray]]:
        """For work that gives a value a row, and one a position to be cut to the text's tokens."""

        def pairs(group: NDArray, batch: Batch) -> Iterable[tuple[NDArray, NDArray]]:
            per_row, per_position = work(group, batch)
            return zip(per_row, batch.per_example(per_position), strict=True)

        per_row, per_token = zip(*self._each_text(texts, backward, pairs), strict=True)
        return np.array(per_row), list(per_token)

    def forward(self, texts: Sequence[Example]) -> tuple[NDArray, list[NDArray]]:
        """Logits [texts, classes], and each text's attention, [tokens, channels]."""
        digests = [text.digest() for text in texts] if self.module_check else []
        for cause in filter(None, map(self.failures.get, digests)):
            raise InterpError(cause)
        if digests and all(digest in self.checked for digest in digests):
            logits, attention = zip(*(self.checked[digest] for digest in digests), strict=True)
            return np.array(logits), list(attention)
        return self._rows_and_tokens(texts, False, lambda _, batch: self._forward(batch))

    def logits(self, texts: Sequence[Example], rounded: bool = False) -> NDArray:
        """If `rounded`, only the close calls are in float32."""
        found = self._each_text(texts, False, lambda _, batch: self._logits(batch, rounded))
        logits = np.array(found)
        if rounded and len(again := np.flatnonzero(self.model.task.is_close_call(logits))):
            logits[again] = self.logits([texts[row] for row in again.tolist()])
        return logits

    def gradients(
        self,
        texts: Sequence[Example],
        targets: Targets,
        alphas: NDArray | None = None,
        hold: bool = False,
        rounded: bool = False,
    ) -> tuple[NDArray, list[NDArray]]:
        """Each text's target, and its gradient.

        With `alphas`, that is the integrand of integrated gradients, [tokens] or [steps, channels],
        at one point a text.
        Without, it is the gradient by the text's own embeddings, [tokens, size].
        """
        points = np.ones(len(texts), np.float32) if alphas is None else alphas.astype(np.float32)

        def work(group: NDArray, batch: Batch) -> tuple[NDArray, NDArray]:
            path = PathPoints(batch, points[group], targets[group], rounded)
            if alphas is None or not self.model.domain.channel_names:
                return self._backward(path, alphas is None, hold)
            values, gradient = self._backward(path, True, hold)
            # NumPy is slow to repeat a short last axis, such as a few channels.
            starts = np.tile(self.baseline.cpu().numpy(), (batch.values.shape[1], 1))
            return values, np.ascontiguousarray(gradient) * (batch.values - starts)

        return self._rows_and_tokens(texts, True, work)

    def levels(self, texts: Sequence[Example]) -> list[Levels]:
        """Of a hierarchical model's attention, on each text's own tokens."""
        found = []
        for batch in (self.model.batch([text]) for text in texts):
            with full_precision(self.model.device):
                levels = self.model.network.levels(batch.frame(self.model.device))
            found.append(Levels(*(each[batch.scored[0]] for each in levels)))
        return found

    def leave_one_out(self, texts: Sequence[Example]) -> list[NDArray]:
        """For each text, the logits [spans, outputs] with each of its spans removed in turn."""
        found = self._without_each(texts, self.rounds_copies)
        for text, logits in zip(texts, found, strict=True) if self.rounds_copies else ():
            if np.ptp(logits - logits.mean(1, keepdims=True), axis=0).max() < FAINT_EFFECTS:
                (logits[:],) = self._without_each([text], False)
        return found

    def _without_each(self, texts: Sequence[Example], rounded: bool) -> list[NDArray]:
        without, spans = self.model.without, self.model.domain.spans
        return [
            self._in_pieces((without(text, span) for span in spans(text).each()), rounded)
            for text in texts
        ]

    def logits_in_pieces(self, texts: Iterable[Example]) -> NDArray:
        """For altered copies, since all those of a long text would not fit in memory at once."""
        return self._in_pieces(texts, self.rounds_copies)

    def _in_pieces(self, texts: Iterable[Example], rounded: bool) -> NDArray:
        found, piece, size = [np.empty((0, len(self.model.classes)), np.float32)], [], 0
        for text in texts:
            piece.append(text)
            size += text.values.size
            if size > VALUES_AT_ONCE:
                found.append(self.logits(piece, rounded))
                piece, size = [], 0
        return np.concatenate([*found, self.logits(piece, rounded)] if piece else found)


def _alike_neighbours(texts: Sequence[Example], network: Network) -> list[list[int]]:
    """Runs of short examples that can share a batch. A call's own cost outweighs theirs."""
    runs: list[list[int]] = []
    longest = 0
    key: object = None
    for row, text in enumerate(texts):
        longest, earlier, key = (
            max(longest, len(text), network.pad_to),
            key,
            network.batch_key(text),
        )
        if not runs or key != earlier or longest * (len(runs[-1]) + 1) > FROZEN_TOGETHER:
            runs.append([])
            longest = max(len(text), network.pad_to)
        runs[-1].append(row)
    return runs
