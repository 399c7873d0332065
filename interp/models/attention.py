"""Attention pooling."""

import torch
from torch import Tensor, nn

from interp.models.spec import Activation, Spec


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
        weights = torch.where(visible[:, None], self._scores(states, query), -torch.inf).softmax(2)
        return torch.bmm(weights.detach() if hold else weights, states), weights

    def _scores(self, states: Tensor, query: Tensor) -> Tensor:
        spec = self.spec
        if spec.score == "uniform":
            return states.new_zeros(len(states), 1, states.shape[1])
        if spec.score == "dot":
            query = query * spec.score_scale if spec.scaled else query
            return torch.bmm(query[:, None], states.transpose(1, 2))
        features = activate(
            self.project(states) if spec.additive else states, spec.score_activation
        )
        scores = self.vector(features).transpose(1, 2)
        return scores.tanh() if spec.score == "tanh-linear" else scores
