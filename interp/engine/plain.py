"""One text as an ordinary Captum call takes it, on torch alone."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from numpy.typing import NDArray
from torch import Tensor

from interp.data.example import Example
from interp.engine.target import Target
from interp.models.model import Model


class Problem(NamedTuple):
    target: Callable[[Tensor], Tensor]  # Embeddings [rows, time, size] to [rows].
    embedded: Tensor  # [1, time, size]
    baseline: Tensor  # The same, with the text's own tokens replaced.
    ranked: NDArray  # [time]

    def per_token(self, attributions: Tensor) -> NDArray:
        """From [time, size], as Captum gives them."""
        return attributions.sum(1).detach().cpu().numpy()[self.ranked]


def pose(model: Model, text: Example, explained: int, target: Target, baseline: Tensor) -> Problem:
    batch = model.batch([text])
    frame = batch.frame(model.device)
    embedded = model.network.embed(frame.ids).detach()
    ranked = torch.from_numpy(batch.ranked[..., None]).to(model.device)

    def value(inputs: Tensor) -> Tensor:
        same_text = torch.zeros(len(inputs), dtype=torch.long, device=model.device)
        return target(model.network.run(inputs, frame.rows(same_text)), same_text + explained)

    start = torch.where(ranked, baseline.to(model.device), embedded)
    return Problem(value, embedded, start, batch.ranked[0])
