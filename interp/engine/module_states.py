"""Freezes the states of a user's module: the attention tests' way to any readout."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import torch
from numpy.typing import NDArray
from torch import Tensor

from interp.adopt.wrapping.module_network import ModuleNetwork
from interp.adopt.wrapping.swapping import Swap
from interp.data.example import Example
from interp.engine.frozen import Frozen, own_shares
from interp.errors import Unsupported
from interp.models.model import Model


@dataclass(frozen=True)
class _ModuleReadout:
    """For one text. Only `hops` are changed, and of those only the text's own tokens."""

    swap: Swap
    hops: Tensor  # [all hops]
    ranked: Tensor  # [time]
    mass: Tensor  # [hops, 1]

    def __call__(self, attention: Tensor) -> Tensor:
        original = self.swap.weights
        trials = original.repeat(attention.shape[1], 1, 1)
        own = (attention[0] * self.mass).flatten(1).to(original.device)
        trials[:, self.hops[:, None] & self.ranked] = own
        return self.swap.logits(trials).double().cpu()[None]

    def take(self, texts: Tensor, tokens: int) -> "_ModuleReadout":
        return self


def freeze_module(model: Model, texts: Sequence[Example], classes: NDArray) -> Iterator[Frozen]:
    network = model.network
    assert isinstance(network, ModuleNetwork)
    if network.attention_obstacle:
        raise Unsupported(network.attention_obstacle)
    for text, explained in zip(texts, classes, strict=True):
        batch = model.batch([text])
        swap = Swap(network, batch.frame(model.device))
        ranked = torch.from_numpy(batch.ranked[0]).to(model.device)
        hops = torch.arange(len(swap.weights), device=model.device) == int(explained)
        hops |= not network.wiring.attention.is_per_class
        shares, mass = own_shares(swap.weights[hops][:, ranked].cpu())
        readout = _ModuleReadout(swap, hops, ranked, mass)
        yield Frozen(
            shares[None], torch.tensor([len(text)]), torch.tensor([explained]), model.task, readout
        )
