"""One batch's way through a spec's attention and head, forward and backward."""

import numpy as np
import torch
from numpy.typing import NDArray

from interp.engine.fused import pooling
from interp.engine.fused.encoder import EncoderPass
from interp.engine.fused.matmul import matmul
from interp.engine.fused.memory import Floats, Workspace, zeros
from interp.engine.fused.weights import Linear, narrow, widen
from interp.models.classifier import Classifier
from interp.models.head import double_head


class ReadoutWeights:
    def __init__(self, classifier: Classifier) -> None:
        self.spec = spec = classifier.spec
        self.head = double_head(classifier.head)
        arrays = {name: each.numpy() for name, each in classifier.attention.state_dict().items()}
        self.feature_bias = widen(np.zeros((1, spec.width)), spec.hidden_size)
        if spec.additive:
            self.project = Linear(arrays["project.weight"], spec.attention_size, spec.hidden_size)
            self.feature_bias = widen(arrays["project.bias"][None], spec.attention_size)
        if spec.learned_score:
            block = spec.attention_size or spec.hidden_size
            self.score_vectors = widen(arrays["vector.weight"], block)
            self.score_bias = arrays["vector.bias"][:, None]


class ReadoutPass:
    """Pools the states and runs the head. Only positions in `visible` [rows, time] get weight."""

    def __init__(
        self, weights: ReadoutWeights, workspace: Workspace, encoder: EncoderPass, visible: NDArray
    ) -> None:
        self.weights, self.spec, self.workspace = weights, weights.spec, workspace
        self.encoder = encoder
        self.rows, self.time = visible.shape
        self.states, self.query = self._merge_directions()
        self.activation = pooling.ACTIVATIONS[self.spec.score_activation]
        self.scores = self._scores()
        masked = np.where(visible[:, None], self.scores, -np.inf)
        exponentials = np.exp(masked - masked.max(2, keepdims=True))
        self.attention = exponentials / exponentials.sum(2, keepdims=True)  # [rows, hops, time]
        self.contexts = self._pooled(self.attention)
        contexts = self.contexts.reshape(self.rows, self.spec.hops, -1)
        self.head_inputs = [
            torch.from_numpy(narrow(part, self.spec.hidden_size).astype(np.float64))
            for part in (contexts, self.query)
        ]

    def _finals(self, carried: Floats) -> Floats:
        """The part that the query is made of, [directions, rows, size]."""
        return carried[int(self.spec.query == "cell"), -1]

    def _merge_directions(self) -> tuple[Floats, Floats]:
        states, finals = self.encoder.states, self._finals(self.encoder.carried)
        if self.spec.directions != "summed":
            return states, np.concatenate(finals, axis=1)
        summed = self.workspace.take("summed", len(states), self.encoder.stack.size)
        forward, backward = np.hsplit(states, 2)
        return np.add(forward, backward, out=summed), finals.sum(0)

    def logits(self, differentiable: bool = False) -> torch.Tensor:
        return self.weights.head(
            *(part.requires_grad_(differentiable) for part in self.head_inputs)
        )

    def _scores(self) -> NDArray[np.float64]:
        spec, weights = self.spec, self.weights
        if spec.score == "uniform":
            return np.zeros((self.rows, 1, self.time))
        self.features = self.states
        if spec.score == "dot":
            self.vectors = self.query * np.float32(spec.score_scale)
            return self._products(self.states, self.vectors)
        if self.activation != pooling.NONE:
            slots, width = len(self.states), weights.feature_bias.shape[1]
            self.features = self.workspace.take("features", slots, width)
            if spec.additive:
                matmul(
                    slots,
                    self.states,
                    weights.project.forward(self.encoder.rounded),
                    self.features,
                    0,
                    False,
                )
            source = self.features if spec.additive else self.states
            pooling.activate(source, weights.feature_bias, self.activation, self.features)
        self.vectors = np.tile(weights.score_vectors, (self.rows, 1))
        scores = self._products(self.features, self.vectors) + weights.score_bias
        return np.tanh(scores) if spec.score == "tanh-linear" else scores

    def backward(self, objective: torch.Tensor, hold: bool) -> tuple[Floats, Floats]:
        """Gradients of the sum of `objective` by the encoder's states and final states.

        The first take the states' place.
        """
        d_states, d_query = self._by_states_and_query(objective, hold)
        d_carried = zeros(self.encoder.carried.shape)
        by_direction = d_query.reshape(self.rows, -1, self.encoder.stack.size).swapaxes(0, 1)
        self._finals(d_carried)[:] = by_direction
        return d_states, d_carried

    def _by_states_and_query(self, objective: torch.Tensor, hold: bool) -> tuple[Floats, Floats]:
        spec = self.spec
        d_contexts, d_query = (
            np.ascontiguousarray(widen(gradient.numpy(), spec.hidden_size))
            for gradient in torch.autograd.grad(
                objective.sum(), self.head_inputs, materialize_grads=True
            )
        )
        d_contexts = d_contexts.reshape(self.contexts.shape)
        scored = not hold and spec.score != "uniform"
        directly = scored and self.activation == pooling.NONE
        softmax, none = self._softmax(d_contexts, scored), self.contexts[:0]
        d_vectors = zeros(d_query.shape) if directly and spec.score == "dot" else none
        scorer = pooling.Scorer(self.vectors if directly else none, d_vectors)
        pooling.pull_back(self.states, d_contexts, spec.hops, softmax, scorer)
        if len(d_vectors):
            d_query += d_vectors * np.float32(spec.score_scale)
        if scored and not directly:
            self._through_features(softmax.slopes)
        return self.states, d_query

    def _softmax(self, d_contexts: Floats, scored: bool) -> pooling.Softmax:
        slopes = self.attention * scored
        if self.spec.score == "tanh-linear":
            slopes *= 1 - self.scores**2
        expected = np.empty((len(d_contexts), 1), np.float32)
        pooling.products(self.contexts, d_contexts, 1, expected)
        return pooling.Softmax(self._lines(self.attention), self._lines(slopes), expected)

    def _through_features(self, d_scores: Floats) -> None:
        """Add the gradient that reaches the states through the scores' activation."""
        pooling.spread(d_scores, self.vectors, self.spec.hops, self.activation, self.features)
        if self.spec.additive:
            project = self.weights.project.backward(self.encoder.rounded)
            matmul(len(self.states), self.features, project, self.states, 0, True)
        else:
            self.states += self.features

    def _lines(self, weights: NDArray) -> Floats:
        return np.ascontiguousarray(weights, np.float32).reshape(-1, self.time)

    def _products(self, states: Floats, vectors: Floats) -> NDArray[np.float64]:
        out = np.empty((len(vectors), self.time), np.float32)
        pooling.products(states, vectors, self.spec.hops, out)
        return out.reshape(self.rows, -1, self.time).astype(np.float64)

    def _pooled(self, weights: NDArray) -> Floats:
        out = zeros((self.rows * self.spec.hops, self.states.shape[1]))
        pooling.add_pooled(self.states, self._lines(weights), self.spec.hops, out)
        return out
