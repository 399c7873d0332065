"""The fused back end: batches of rows through the kernels, one worker thread a core."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np
import torch
from numpy.typing import NDArray

from interp.data.vocabulary import Ids
from interp.engine.backend import Backend, Item, Result, Rows
from interp.engine.frozen import double_head
from interp.engine.fused.attention import AttentionPass
from interp.engine.fused.encoder import EncoderPass
from interp.engine.fused.matmul import TILE_ROWS
from interp.engine.fused.memory import Floats
from interp.engine.fused.projections import Projections
from interp.engine.fused.recurrence import TAPE_BLOCKS
from interp.engine.fused.weights import Weights, narrow
from interp.engine.fused.workers import WORKSPACE, in_parallel
from interp.engine.target import BaselineName, TargetName, target_values
from interp.models.batching import Batch, by_length
from interp.models.model import Model
from interp.models.network import BLANK

BATCH_BYTES = 48 * 2**20  # What a batch aims for: enough work to hide Python's share.
WORKER_BYTES = 2**29  # Past this, a very long text runs with less than a full tile of rows.
SHARED_WORK = 2**17  # Positions times units below which a second thread costs more than it saves.


class FusedBackend(Backend):
    name = "fused"

    def __init__(self, model: Model, baseline: BaselineName, target: TargetName) -> None:
        super().__init__(model, baseline, target)
        assert model.classifier
        self.spec = model.classifier.spec
        origin = self.baseline.numpy()
        self.weights = Weights(model.classifier, origin, double_head(model))
        self.projections = Projections(self.weights, model.network.vectors.detach().numpy(), origin)
        self.threads = torch.get_num_threads()

    def _map(
        self, work: Callable[[Item], Result], items: Iterable[Item], texts: Sequence[Ids]
    ) -> Iterable[Result]:
        distinct = {id(text): text for text in texts}.values()
        special = np.array([BLANK, *self.model.vocabulary.special])
        new = self.projections.reserve(np.concatenate([special, *distinct]))
        pieces = [new[start : start + 240] for start in range(0, len(new), 240)]
        in_parallel(self.projections.fill, pieces, self.threads)
        return in_parallel(work, items, self.threads)

    def _groups(
        self, lengths: Sequence[int], backward: bool, most: int = 64 * TILE_ROWS
    ) -> Iterable[NDArray[np.intp]]:
        spec, units = self.spec, self.weights.size * self.spec.direction_count
        tapes = TAPE_BLOCKS * spec.layers if backward else 0
        position_bytes = 4 * units * (3 + tapes + 4 * (spec.layers - 1))
        longest = max(spec.pad_to, *lengths, 1)
        tile = min(TILE_ROWS, max(1, WORKER_BYTES // (position_bytes * longest)))
        if sum(lengths) * units > SHARED_WORK:
            most = min(most, -(-len(lengths) // self.threads))
        return by_length(lengths, self.model.network, BATCH_BYTES // position_bytes, most, tile)

    def _encoder(
        self, batch: Batch, alphas: float | Floats = 1.0, record: bool = False
    ) -> EncoderPass:
        alpha = np.ones(batch.ids.shape[::-1], np.float32)
        np.copyto(alpha, alphas, where=batch.ranked.T)
        lengths = (batch.present | (not self.spec.packed)).sum(1)
        index = np.ascontiguousarray(self.projections.slots[batch.ids].T)
        tables = self.projections.tables
        return EncoderPass(self.weights, WORKSPACE, tables, index, alpha, lengths, record)

    def _attend(self, batch: Batch, states: Floats, query: Floats) -> AttentionPass:
        visible = batch.present | (not self.spec.masked)
        return AttentionPass(self.weights, WORKSPACE, states, query, visible)

    def _forward(self, batch: Batch) -> tuple[NDArray, NDArray]:
        pooled = self._attend(batch, *self._encoder(batch).forward())
        return pooled.logits().float().numpy(), pooled.attention.mean(1).astype(np.float32)

    def _pooled(self, batch: Batch) -> tuple[NDArray, NDArray, NDArray]:
        pooled, size = self._attend(batch, *self._encoder(batch).forward()), self.spec.hidden_size
        states = narrow(pooled.states.reshape(pooled.time, pooled.rows, -1), size)
        return states.swapaxes(0, 1).copy(), pooled.attention, narrow(pooled.query, size)

    def _backward(self, rows: Rows, to_embedding: bool, hold: bool) -> tuple[NDArray, NDArray]:
        encoder = self._encoder(rows.batch, rows.alphas, record=True)
        pooled = self._attend(rows.batch, *encoder.forward())
        logits = pooled.logits(differentiable=True)
        values = target_values(self.target, logits, torch.from_numpy(rows.classes))
        gradient = encoder.backward(*pooled.backward(values, hold), to_embedding)
        return values.detach().float().numpy(), gradient

    def leave_one_out(self, texts: Sequence[Ids]) -> list[NDArray]:
        # In a second layer every state depends on every token, and padding moves with a deletion.
        if self.spec.layers > 1 or self.spec.pad_to:
            return super().leave_one_out(texts)
        share = -(-4 * self.threads // len(texts))  # Each of a few texts is shared among threads.
        results = [np.empty((len(text), len(self.model.classes)), np.float32) for text in texts]
        jobs = []
        for text, out in sorted(zip(texts, results, strict=True), key=lambda pair: -len(pair[0])):
            # Both directions rerun the stretch between a group's deletions, so groups are small.
            groups = list(self._groups([len(text)] * len(text), False, most=4 * TILE_ROWS))
            jobs += [(text, groups[part::share], out) for part in range(min(share, len(groups)))]
        self._map(lambda job: self._delete_each(*job), jobs, texts)
        return results

    def _delete_each(self, text: Ids, groups: list[NDArray[np.intp]], out: Floats) -> None:
        """States before a deleted token (forward) and after it (backward) are the text's own."""
        size, whole = self.weights.size, self.model.batch([text])
        original = self._encoder(whole, record=True)
        original.forward()
        states, offset = original.states.copy(), int(whole.ranked.argmax())
        sides = range(self.spec.direction_count)
        earlier_cells = [original.tape(0, side)[:, -size:] for side in sides]
        for group in groups:
            batch = self.model.batch([np.delete(text, at) for at in group])
            encoder = self._encoder(batch)
            first, last = offset + int(group[0]), offset + int(group[-1])
            if len(text) > 1:
                shared = encoder.states.reshape(encoder.time, encoder.rows, -1)
                shared[:first, :, :size] = states[:first, None, :size]
                shared[last:, :, size:] = states[last + 1 :, None, size:]
                for side, at, before in zip(
                    sides, (first, last), (first - 1, last + 1), strict=False
                ):
                    encoder.cell[side] = earlier_cells[side][at]
                    if 0 <= before < len(states):
                        encoder.hidden[side] = states[before, side * size : (side + 1) * size]
            starts = (first, last - 1) if len(text) > 1 else None
            out[group] = self._attend(batch, *encoder.forward(starts)).logits().numpy()
