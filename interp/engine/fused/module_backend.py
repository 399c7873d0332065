"""The fused back end for a user's module: its RNNs on the kernels, and the rest of it on torch."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import count
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from interp.adopt.wrapping.lookup import PADDING_CODE
from interp.adopt.wrapping.module_network import ModuleNetwork
from interp.adopt.wrapping.tracing import Changes, close
from interp.data.example import Example
from interp.devices import CPU
from interp.engine.backend import Rows
from interp.engine.frozen import Frozen
from interp.engine.fused.backend import MOST_ROWS, FusedBackend, alphas_by_position
from interp.engine.fused.buffers import Inputs
from interp.engine.fused.matmul import TILE_ROWS
from interp.engine.fused.memory import Floats
from interp.engine.fused.projections import Projections
from interp.engine.fused.torch_functions import faster_functions, first_column
from interp.engine.fused.torch_rnn import RnnCall
from interp.engine.fused.weights import Linear, Stack
from interp.engine.fused.workers import WORKSPACE
from interp.engine.module_states import freeze_module
from interp.engine.options import Options
from interp.errors import InterpError
from interp.models.batching import Batch, by_length
from interp.models.model import Model
from interp.models.network import BLANK

RUN_BYTES = 96 * 2**20  # In larger batches, torch's tensors are fresh pages each time.


class ModuleBackend(FusedBackend):
    """Where the embeddings go unchanged into RNNs and nowhere else, the module is given codes in
    their place: each position's number, from 1. The kernels then project each word only once."""

    def __init__(self, model: Model, options: Options) -> None:
        super().__init__(model, options)
        assert isinstance(model.network, ModuleNetwork)
        self._module = model.network
        self._stacks: dict[int, Stack] = {}
        self._by_word: dict[int, Projections] = {}
        self._linears: dict[int, Linear] = {}
        self._takes_codes = self._try_codes()

    def _groups(
        self, texts: Sequence[Example], backward: bool, most: int = MOST_ROWS
    ) -> Iterable[NDArray[np.intp]]:
        """Each call costs Python's time, and rows of one length are quicker to pack. So where
        many texts have many rows each, as on IG's paths, each text's rows make one batch."""
        lengths = np.array([len(text) for text in texts])
        sizes, counts = np.unique(lengths, return_counts=True)
        if len(sizes) < self.threads or counts.mean() < TILE_ROWS:
            yield from super()._groups(texts, backward, most)
            return
        slots = RUN_BYTES // self._position_bytes(backward)
        for size in sizes[::-1]:
            rows = np.flatnonzero(lengths == size)
            for group in by_length(
                [texts[row] for row in rows.tolist()], self._module, slots, most
            ):
                yield rows[group]

    def _try_codes(self) -> bool:
        batch = self.model.batch([self._module.probe])
        frame, halfway = batch.frame(CPU), np.full(1, 0.5, np.float32)

        def note(number: int, function: Callable, args: tuple) -> Any:
            call = RnnCall.of(function.__name__, args)
            if call and (key := id(call.parameters[0])) not in self._stacks:
                self._stacks[key] = stack = call.stack()
                if _holds_codes(call.inputs) and stack.input_size == self._module.vectors.shape[1]:
                    self._by_word[key] = self._project_once_a_word(stack)
            return function(*args)

        @torch.no_grad()
        def agrees(_: None) -> bool:
            points, _span = Rows(batch, halfway, np.zeros(1, int)).points(
                self._module.embed(frame.ids), self.baseline
            )
            coded = self._network(batch, halfway, True).run(_codes(batch), frame)
            return close(coded, self._module.run(points, frame))

        try:
            self._module.through(Changes(run_rnn=note), is_coded=True).run(_codes(batch), frame)
            if self._by_word and all(self._map(agrees, [None], [self._module.probe])):
                return True
        except InterpError:  # Codes are no embeddings, and a module may fail on them.
            pass
        self._projections.clear()
        return False

    def _network(
        self, batch: Batch, alphas: float | Floats, is_coded: bool, rounded: bool = False
    ) -> ModuleNetwork:
        recorded = count(-1, -1)  # A call keeps its buffers until its backward pass.

        def run_rnn(number: int, function: Callable, args: tuple) -> Any:
            if (call := RnnCall.of(function.__name__, args)) is None:
                return function(*args)
            key = id(call.parameters[0])
            if key not in self._stacks:
                self._stacks[key] = call.stack()
            workspace = WORKSPACE.part(next(recorded) if torch.is_grad_enabled() else number)
            if is_coded and key in self._by_word:
                decode = partial(self._decode, self._by_word[key], batch, alphas)
                return call.run(
                    self._stacks[key], workspace, first_column(call.inputs), decode, rounded
                )
            return call.run(self._stacks[key], workspace, call.inputs, None, rounded)

        faster = faster_functions(self._linears, WORKSPACE if rounded else None)
        return self._module.through(Changes(run_rnn=run_rnn, faster=faster), is_coded)

    def _decode(
        self, projections: Projections, batch: Batch, alphas: float | Floats, codes: Tensor
    ) -> list[Inputs]:
        """A code of zero is what a module leaves of a vector that it masks."""
        pad, places = self.model.vocabulary.pad, codes.numpy().astype(np.int64)
        words = np.concatenate([[BLANK], batch.ids.ravel(), [BLANK if pad is None else pad]])
        points = np.pad(alphas_by_position(batch, alphas).T.ravel(), 1, constant_values=1)
        return projections.inputs(words[places], np.ascontiguousarray(points[places]))

    def _given(self, batch: Batch) -> tuple[ModuleNetwork, Tensor]:
        """The network, and what it takes for the batch's own words."""
        network = self._network(batch, 1.0, self._takes_codes)
        return network, _codes(batch) if self._takes_codes else network.embed(
            torch.from_numpy(batch.ids)
        )

    @torch.no_grad()
    def _forward(self, batch: Batch) -> tuple[NDArray, NDArray]:
        network, embedded = self._given(batch)
        logits, attention = network.attend(embedded, batch.frame(CPU))
        return logits.numpy(), attention.transpose(1, 2).numpy()

    @torch.no_grad()
    def _logits(self, batch: Batch) -> NDArray:
        network, embedded = self._given(batch)
        return network.run(embedded, batch.frame(CPU)).numpy()

    def _backward(self, rows: Rows, to_embedding: bool, hold: bool) -> tuple[NDArray, NDArray]:
        frame, is_coded = rows.batch.frame(CPU), self._takes_codes and not to_embedding
        if is_coded:
            points, span = _codes(rows.batch), torch.ones(())
        else:
            points, span = rows.points(self._module.embed(frame.ids), self.baseline)
        logits = self._network(rows.batch, rows.alphas, is_coded, rows.rounded).run(
            points.requires_grad_(), frame, hold
        )
        values = self.target(logits, torch.from_numpy(rows.classes))
        (gradient,) = torch.autograd.grad(values.sum(), points)
        result = gradient if to_embedding else (gradient * span).sum(2)
        return values.detach().float().numpy(), result.numpy()

    def freeze(self, texts: Sequence[Example], classes: NDArray) -> Iterable[Frozen]:
        return freeze_module(self.model, texts, classes)


def _codes(batch: Batch) -> Tensor:
    return torch.arange(1, batch.ids.size + 1, dtype=torch.float32).view(*batch.ids.shape, 1)


def _holds_codes(inputs: Tensor) -> bool:
    is_whole = (inputs == inputs[..., :1].round()).all()
    return bool(is_whole and inputs.max() > 0 and inputs.min() >= PADDING_CODE)
