"""The fused back end: batches of rows through the kernels, one worker thread a core."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np
import torch
from numpy.typing import NDArray

from interp.data.example import Example
from interp.engine.backend import Backend, Item, Result, Rows
from interp.engine.frozen import Frozen, Pooled, freeze_pooled
from interp.engine.fused.buffers import TAPE_BLOCKS, Inputs
from interp.engine.fused.encoder import EncoderPass
from interp.engine.fused.matmul import TILE_ROWS
from interp.engine.fused.memory import Floats
from interp.engine.fused.projections import Projections
from interp.engine.fused.readout import ReadoutPass, ReadoutWeights
from interp.engine.fused.weights import Stack, narrow
from interp.engine.fused.workers import WORKSPACE, in_parallel
from interp.engine.options import Options
from interp.models.batching import Batch, by_length
from interp.models.model import Model
from interp.models.network import BLANK

BATCH_BYTES = 48 * 2**20  # What a batch aims for: enough work to hide Python's share.
WORKER_BYTES = 2**29  # Past this, a very long text runs with less than a full tile of rows.
SHARED_WORK = 2**17  # Positions times units below which a second thread costs more than it saves.


class FusedBackend(Backend):
    name = "fused"

    def __init__(self, model: Model, options: Options) -> None:
        super().__init__(model, options)
        classifier = model.classifier
        assert classifier
        self.spec, self.readout = classifier.spec, ReadoutWeights(classifier)
        parameters = [list(rnn.parameters()) for rnn in classifier.encoder.rnns]
        self.stack = Stack(parameters, self.spec.direction_count)
        vectors = classifier.vectors.detach().numpy()
        self.projections = Projections(self.stack, vectors, self.baseline.numpy())
        self.threads = torch.get_num_threads()

    def _map(
        self, work: Callable[[Item], Result], items: Iterable[Item], texts: Sequence[Example]
    ) -> Iterable[Result]:
        distinct = {id(text): text.ids for text in texts}.values()
        special = np.array([BLANK, *self.model.vocabulary.special])
        new = self.projections.reserve(np.concatenate([special, *distinct]))
        pieces = [new[start : start + 240] for start in range(0, len(new), 240)]
        in_parallel(self.projections.fill, pieces, self.threads)
        return in_parallel(work, items, self.threads)

    def _groups(
        self, lengths: Sequence[int], backward: bool, most: int = 64 * TILE_ROWS
    ) -> Iterable[NDArray[np.intp]]:
        spec, units = self.spec, self.stack.size * self.stack.directions
        tapes = TAPE_BLOCKS * spec.layers if backward else 0
        position_bytes = 4 * units * (3 + tapes + 4 * (spec.layers - 1))
        longest = max(spec.pad_to, *lengths, 1)
        tile = min(TILE_ROWS, max(1, WORKER_BYTES // (position_bytes * longest)))
        if sum(lengths) * units > SHARED_WORK:
            most = min(most, -(-len(lengths) // self.threads))
        return by_length(lengths, self.model.network, BATCH_BYTES // position_bytes, most, tile)

    def _encoder(self, batch: Batch, record: bool = False) -> EncoderPass:
        lengths = (batch.present | (not self.spec.packed)).sum(1)
        return EncoderPass(self.stack, WORKSPACE, lengths, record, time=batch.ids.shape[1])

    def _inputs(self, batch: Batch, alphas: float | Floats = 1.0) -> list[Inputs]:
        alpha = np.ones(batch.ids.shape[::-1], np.float32)
        np.copyto(alpha, alphas, where=batch.ranked.T)
        return self.projections.inputs(batch.ids.T, alpha)

    def _run(self, batch: Batch, encoder: EncoderPass, alphas: float | Floats = 1.0) -> ReadoutPass:
        encoder.forward(self._inputs(batch, alphas))
        visible = batch.present | (not self.spec.masked)
        return ReadoutPass(self.readout, WORKSPACE, encoder, visible)

    def _forward(self, batch: Batch) -> tuple[NDArray, NDArray]:
        readout = self._run(batch, self._encoder(batch))
        attention = readout.attention.mean(1).astype(np.float32)
        return readout.logits().float().numpy(), attention[..., None]

    def freeze(self, texts: Sequence[Example], classes: NDArray) -> Iterable[Frozen]:
        def pool(_: NDArray, batch: Batch) -> Iterable[Pooled]:
            readout, size = self._run(batch, self._encoder(batch)), self.spec.hidden_size
            states = narrow(readout.states.reshape(readout.time, readout.rows, -1), size)
            arrays = states.swapaxes(0, 1).copy(), readout.attention, narrow(readout.query, size)
            return map(Pooled, *arrays, batch.ranked)

        pooled = self._each_text(texts, False, pool)
        return [freeze_pooled(self.readout.head, pooled, classes, self.model.task)]

    def _backward(self, rows: Rows, to_embedding: bool, hold: bool) -> tuple[NDArray, NDArray]:
        encoder = self._encoder(rows.batch, record=True)
        readout = self._run(rows.batch, encoder, rows.alphas)
        values = self.target(readout.logits(differentiable=True), torch.from_numpy(rows.classes))
        gradient = encoder.backward(*readout.backward(values, hold), to_embedding)
        return values.detach().float().numpy(), gradient.swapaxes(0, 1)

    def leave_one_out(self, texts: Sequence[Example]) -> list[NDArray]:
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

    def _delete_each(self, text: Example, groups: list[NDArray[np.intp]], out: Floats) -> None:
        whole = self.model.batch([text])
        original = self._encoder(whole, record=True)
        original.forward(self._inputs(whole))
        history, offset = original.history(), int(whole.ranked.argmax())
        for group in groups:
            batch = self.model.batch([text.without_token(at) for at in group])
            encoder = self._encoder(batch)
            if len(text) > 1:
                encoder.skip_shared(history, offset + int(group[0]), offset + int(group[-1]))
            out[group] = self._run(batch, encoder).logits().numpy()
