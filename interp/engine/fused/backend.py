"""What the fused back ends share: batches of rows through the kernels, one worker thread a core."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np
import torch
from numpy.typing import NDArray

from interp.data.example import Example
from interp.engine.backend import Backend
from interp.engine.fused.buffers import TAPE_BLOCKS
from interp.engine.fused.pairs import HAS_PAIRS
from interp.engine.fused.projections import Projections
from interp.engine.fused.tiles import TILE_ROWS
from interp.engine.fused.weights import LEAST_FOR_PAIRS, Stack
from interp.engine.fused.workers import in_parallel
from interp.engine.options import Options
from interp.models.batching import by_length
from interp.models.model import Model
from interp.models.network import BLANK

BATCH_BYTES = 128 * 2**20  # What a batch aims for: enough work to hide Python's share.
MANY_THREADS = 8  # With more than these, each takes half of that.
WORKER_BYTES = 2**29  # Past this, a very long text runs with less than a full tile of rows.
MOST_ROWS = 64 * TILE_ROWS
SHARED_WORK = 2**17  # Positions times units below which a second thread costs more than it saves.


class FusedBackend(Backend):
    name = "fused"

    def __init__(self, model: Model, options: Options) -> None:
        super().__init__(model, options)
        self.threads = torch.get_num_threads()
        rnns = [part for part in model.network.modules() if isinstance(part, torch.nn.RNNBase)]
        self.can_round = HAS_PAIRS and any(rnn.hidden_size >= LEAST_FOR_PAIRS for rnn in rnns)
        # An encoder's many layers amplify rounding, which then costs more nodes than it saves.
        self.can_round &= not model.network.has_encoder
        self._projections: list[Projections] = []

    def _project_once_a_word(self, stack: Stack) -> Projections:
        """For an RNN that reads the embeddings themselves. `_map` keeps the result filled."""
        vectors = self.model.network.vectors.detach().numpy()
        self._projections.append(Projections(stack, vectors, self.baseline.numpy()))
        return self._projections[-1]

    def _map[Item, Result](
        self, work: Callable[[Item], Result], items: Iterable[Item], texts: Sequence[Example]
    ) -> Iterable[Result]:
        for projections in self._projections:
            distinct = {id(text): text.values for text in texts}.values()
            words = np.concatenate([[BLANK, *self.model.vocabulary.special], *distinct])
            new = projections.reserve(words)
            pieces = [new[start : start + 240] for start in range(0, len(new), 240)]
            in_parallel(projections.fill, pieces, self.threads)
        return in_parallel(work, items, self.threads)

    def _position_bytes(self, backward: bool) -> int:
        return 4 * self.model.network.hidden_units * (3 + TAPE_BLOCKS * backward)

    def _groups(
        self, texts: Sequence[Example], backward: bool, most: int = MOST_ROWS
    ) -> Iterable[NDArray[np.intp]]:
        network, lengths = self.model.network, [len(text) for text in texts]
        position_bytes = self._position_bytes(backward)
        longest = max(network.pad_to, *lengths, 1)
        tile = min(TILE_ROWS, max(1, WORKER_BYTES // (position_bytes * longest)))
        slots = BATCH_BYTES // position_bytes // (1 + (self.threads > MANY_THREADS))
        if sum(lengths) * network.hidden_units > SHARED_WORK:
            most = min(most, -(-len(texts) // self.threads))
            # Several batches a thread let all threads end together.
            slots = min(slots, max(sum(lengths) // (2 * self.threads), slots // 4))
        return by_length(texts, network, slots, most, tile)
