"""One batch's way through attention and head, forward and backward."""

import numpy as np
import torch
from numpy.typing import NDArray

from interp.engine.fused import pooling
from interp.engine.fused.matmul import matmul
from interp.engine.fused.memory import Floats, Workspace
from interp.engine.fused.weights import Weights, narrow, widen


class AttentionPass:
    """Pools `states` and runs the head. Only positions in `visible` [rows, time] get weight."""

    def __init__(
        self,
        weights: Weights,
        workspace: Workspace,
        states: Floats,
        query: Floats,
        visible: NDArray,
    ) -> None:
        self.weights, self.spec, self.workspace = weights, weights.spec, workspace
        self.states, self.query = states, query
        self.rows, self.time = visible.shape
        self.activation = pooling.ACTIVATIONS[self.spec.score_activation]
        self.scores = self._scores()
        masked = np.where(visible[:, None], self.scores, -np.inf)
        exponentials = np.exp(masked - masked.max(2, keepdims=True))
        self.attention = exponentials / exponentials.sum(2, keepdims=True)  # [rows, hops, time]
        contexts = self._pooled(self.attention).reshape(self.rows, self.spec.hops, -1)
        self.head_inputs = [
            torch.from_numpy(narrow(part, self.spec.hidden_size).astype(np.float64))
            for part in (contexts, query)
        ]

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
                matmul(slots, self.states, weights.project.forward, self.features, 0, False)
            source = self.features if spec.additive else self.states
            pooling.activate(source, weights.feature_bias, self.activation, self.features)
        self.vectors = np.tile(weights.score_vectors, (self.rows, 1))
        scores = self._products(self.features, self.vectors) + weights.score_bias
        return np.tanh(scores) if spec.score == "tanh-linear" else scores

    def backward(self, objective: torch.Tensor, hold: bool) -> tuple[Floats, Floats]:
        """Gradients of the sum of `objective` by the states and by the query."""
        spec = self.spec
        d_contexts, d_query = (
            np.ascontiguousarray(widen(gradient.numpy(), spec.hidden_size))
            for gradient in torch.autograd.grad(
                objective.sum(), self.head_inputs, materialize_grads=True
            )
        )
        d_states = self.workspace.take("d_states", *self.states.shape)
        if hold or spec.score == "uniform":
            self._spread(self.attention, d_contexts, d_states)
            return d_states, d_query
        d_attention = self._products(self.states, d_contexts.reshape(-1, d_states.shape[1]))
        expected = (self.attention * d_attention).sum(2, keepdims=True)
        d_scores = self.attention * (d_attention - expected)
        if spec.score == "tanh-linear":
            d_scores *= 1 - self.scores**2
        if spec.score == "dot":
            d_query += self._pooled(d_scores * spec.score_scale)
        if self.activation == pooling.NONE:
            both = np.concatenate([self.attention, d_scores], axis=1)
            vectors = np.concatenate([d_contexts, self.vectors.reshape(d_contexts.shape)], axis=1)
            self._spread(both, vectors, d_states)
            return d_states, d_query
        self._spread(self.attention, d_contexts, d_states)
        self._spread(d_scores, self.vectors, self.features, self.activation)
        if spec.additive:
            matmul(len(d_states), self.features, self.weights.project.backward, d_states, 0, True)
        else:
            d_states += self.features
        return d_states, d_query

    def _lines(self, weights: NDArray) -> Floats:
        return np.ascontiguousarray(weights, np.float32).reshape(-1, self.time)

    def _products(self, states: Floats, vectors: Floats) -> NDArray[np.float64]:
        out = np.empty((len(vectors), self.time), np.float32)
        pooling.products(states, vectors, self.spec.hops, out)
        return out.reshape(self.rows, -1, self.time).astype(np.float64)

    def _pooled(self, weights: NDArray) -> Floats:
        out = np.zeros((self.rows * self.spec.hops, self.states.shape[1]), np.float32)
        pooling.add_pooled(self.states, self._lines(weights), self.spec.hops, out)
        return out

    def _spread(
        self, weights: NDArray, vectors: Floats, out: Floats, activation: int = pooling.NONE
    ) -> None:
        flat = vectors.reshape(-1, out.shape[1])
        pooling.spread(self._lines(weights), flat, weights.shape[1], activation, out)
