"""The fused back end for a spec, whose readout runs on kernels too."""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from interp.data.example import Example
from interp.engine.backend import PathPoints, alphas_by_position
from interp.engine.fused.backend import FusedBackend
from interp.engine.fused.encoder import EncoderPass, LayerInputs
from interp.engine.fused.memory import Floats
from interp.engine.fused.readout import ReadoutPass, ReadoutWeights
from interp.engine.fused.tiles import TILE_ROWS
from interp.engine.fused.weights import Stack, narrow
from interp.engine.fused.workers import WORKSPACE
from interp.engine.options import Options
from interp.models.batch import Batch
from interp.models.frozen import Frozen
from interp.models.head import Pooled, freeze_pooled
from interp.models.model import Model


class SpecBackend(FusedBackend):
    def __init__(self, model: Model, options: Options) -> None:
        super().__init__(model, options)
        classifier = model.classifier
        assert classifier
        self.spec, self.readout = classifier.spec, ReadoutWeights(classifier)
        parameters = [list(rnn.parameters()) for rnn in classifier.encoder.rnns]
        self.stack = Stack(parameters, self.spec.direction_count)
        self._prepare_inputs()

    def _prepare_inputs(self) -> None:
        self.projections = self._project_once_a_word(self.stack)

    def _encoder(self, batch: Batch, record: bool = False, rounded: bool = False) -> EncoderPass:
        lengths = (batch.present | (not self.spec.packed)).sum(1)
        return EncoderPass(self.stack, WORKSPACE, lengths, record, batch.values.shape[1], rounded)

    def _inputs(self, batch: Batch, alphas: float | Floats) -> LayerInputs:
        return self.projections.inputs(batch.values.T, alphas_by_position(batch, alphas).T.copy())

    def _run(self, batch: Batch, encoder: EncoderPass, alphas: float | Floats = 1.0) -> ReadoutPass:
        encoder.forward(self._inputs(batch, alphas))
        visible = batch.present | (not self.spec.masked)
        return ReadoutPass(self.readout, WORKSPACE, encoder, visible)

    def _forward(self, batch: Batch) -> tuple[NDArray, NDArray]:
        readout = self._run(batch, self._encoder(batch))
        attention = readout.attention.mean(1).astype(np.float32)
        return readout.logits().float().numpy(), attention[..., None]

    def _logits(self, batch: Batch, rounded: bool) -> NDArray:
        return self._run(batch, self._encoder(batch, rounded=rounded)).logits().float().numpy()

    def freeze(self, texts: Sequence[Example], explained: NDArray) -> Iterable[Frozen]:
        def pool(_: NDArray, batch: Batch) -> Iterable[Pooled]:
            readout, size = self._run(batch, self._encoder(batch)), self.spec.hidden_size
            states = narrow(readout.states.reshape(readout.time, readout.rows, -1), size)
            arrays = states.swapaxes(0, 1).copy(), readout.attention, narrow(readout.query, size)
            return map(Pooled, *arrays, batch.scored, strict=True)

        pooled = self._each_text(texts, False, pool)
        return [freeze_pooled(self.readout.head, pooled, explained, self.model.task)]

    def _backward(
        self, points: PathPoints, to_embedding: bool, hold: bool
    ) -> tuple[NDArray, NDArray]:
        encoder = self._encoder(points.batch, record=True, rounded=points.rounded)
        readout = self._run(points.batch, encoder, points.alphas)
        values = points.targets(readout.logits(differentiable=True))
        gradient = encoder.backward(*readout.backward(values, hold), to_embedding)
        gradient = gradient[..., : self.stack.input_size] if to_embedding else gradient
        return values.detach().float().numpy(), gradient.swapaxes(0, 1)

    def _without_each(self, texts: Sequence[Example], rounded: bool) -> list[NDArray]:
        # In a second layer every state depends on every token, and padding moves with a deletion.
        if self.spec.layers > 1 or self.spec.pad_to or any(t.units != len(t) for t in texts):
            return super()._without_each(texts, rounded)
        share = -(-4 * self.threads // len(texts))  # Each of a few texts is shared among threads.
        results = [np.empty((len(text), len(self.model.classes)), np.float32) for text in texts]
        jobs = []
        for text, out in sorted(zip(texts, results, strict=True), key=lambda pair: -len(pair[0])):
            # Both directions rerun the stretch between a group's deletions, so groups are small.
            groups = list(self._groups([text] * len(text), False, most=4 * TILE_ROWS))
            jobs += [(text, groups[part::share], out) for part in range(min(share, len(groups)))]
        self._map(lambda job: self._delete_each(*job, rounded), jobs, texts)
        for text, logits in zip(texts, results, strict=True) if rounded else ():
            if len(again := np.flatnonzero(self.model.task.is_close_call(logits))):
                logits[again] = self.logits([self.model.without(text, at) for at in again.tolist()])
        return results

    def _delete_each(
        self, text: Example, groups: list[NDArray[np.intp]], out: Floats, rounded: bool
    ) -> None:
        whole = self.model.batch([text])
        original = self._encoder(whole, record=True, rounded=rounded)
        original.forward(self._inputs(whole, 1.0))
        history, offset = original.history(), int(whole.scored.argmax())
        for group in groups:
            batch = self.model.batch([self.model.without(text, at) for at in group])
            encoder = self._encoder(batch, rounded=rounded)
            if len(text) > 1:
                encoder.skip_shared(history, offset + int(group[0]), offset + int(group[-1]))
            out[group] = self._run(batch, encoder).logits().numpy()
