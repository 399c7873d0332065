"""Attention pooling."""

from typing import Any

import torch
from torch import Tensor, nn

from interp.models.spec import Activation, Spec

_HIDDEN = torch.tensor(-torch.inf, dtype=torch.float32, device="cpu")  # It serves on any device.


def activate(values: Tensor, activation: Activation) -> Tensor:
    return values if activation == "none" else getattr(torch, activation)(values)


class Attention(nn.Module):
    def __init__(self, spec: Spec) -> None:
        super().__init__()
        self.spec = spec
        if spec.additive:
            self.project = nn.Linear(spec.width, spec.attention_size)
        if spec.learned_score:
            self.vector = nn.Linear(spec.attention_size or spec.width, spec.hops)

    def forward(
        self, states: Tensor, query: Tensor, visible: Tensor, hold: bool = False
    ) -> tuple[Tensor, Tensor]:
        """Contexts [batch, hops, width] and weights [batch, hops, time].

        Only positions marked in `visible` [batch, time] get weight. With `hold`, gradients treat
        the weights as constants.
        """
        query = query * self.spec.score_scale if self.spec.scaled else query
        if self.spec.score == "dot" and not (hold or torch.is_autocast_enabled(states.device.type)):
            return _DotAttention.apply(states, query, visible)
        weights = _weights(self._scores(states, query), visible)
        return torch.bmm(weights.detach() if hold else weights, states), weights

    def _scores(self, states: Tensor, query: Tensor) -> Tensor:
        spec = self.spec
        if spec.score == "uniform":
            return states.new_zeros(len(states), 1, states.shape[1])
        if spec.score == "dot":
            return torch.bmm(query[:, None], states.mT)
        features = activate(
            self.project(states) if spec.additive else states, spec.score_activation
        )
        scores = self.vector(features).transpose(1, 2)
        return scores.tanh() if spec.score == "tanh-linear" else scores


def _weights(scores: Tensor, visible: Tensor) -> Tensor:
    return torch.where(visible.unsqueeze(1), scores, _HIDDEN).softmax(2)


class _DotAttention(torch.autograd.Function):
    """The states are both keys and values. Autograd would form a gradient for each role and add
    the two, which takes most of the time. Here one product gives their sum."""

    @staticmethod
    def forward(
        context: Any, states: Tensor, query: Tensor, visible: Tensor
    ) -> tuple[Tensor, Tensor]:
        query, keys = query.unsqueeze(1), states.mT
        weights = _weights(torch.bmm(query, keys), visible)
        context.save_for_backward(states, keys, query, weights)
        context.set_materialize_grads(False)
        return torch.bmm(weights, states), weights

    @staticmethod
    def backward(
        context: Any, d_contexts: Tensor | None, given: Tensor | None
    ) -> tuple[Tensor, Tensor, None]:
        """`given` is the gradient by the weights, from a loss on the attention itself."""
        states, keys, query, weights = context.saved_tensors
        d_contexts = torch.zeros_like(query) if d_contexts is None else d_contexts
        d_weights = (
            torch.bmm(d_contexts, keys) if given is None else given.baddbmm(d_contexts, keys)
        )
        d_scores = torch._softmax_backward_data(d_weights, weights, 2, weights.dtype)
        factors, vectors = torch.cat([weights, d_scores], 1), torch.cat([d_contexts, query], 1)
        return torch.bmm(factors.mT, vectors), torch.bmm(d_scores, states).squeeze(1), None
