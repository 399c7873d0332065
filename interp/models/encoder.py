"""The recurrent layers, exact on padded batches without packing."""

from typing import Self

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from interp.models.spec import Spec


class Encoder(nn.Module):
    """Runs each direction as an RNN of its own, on rows reversed within their lengths.

    Padding then always trails, where it cannot reach a real token. On a CPU that is several times
    faster than a packed sequence. `rnns[layer * directions + direction]` holds the weights.
    """

    def __init__(self, spec: Spec) -> None:
        super().__init__()
        self.spec = spec
        cell = nn.LSTM if spec.cell == "lstm" else nn.GRU
        inputs = [spec.embedding_size] + [spec.hidden_size * spec.direction_count] * (
            spec.layers - 1
        )
        self.rnns = nn.ModuleList(
            cell(size, spec.hidden_size) for size in inputs for _ in range(spec.direction_count)
        )

    def train(self, mode: bool = True) -> Self:
        # cuDNN refuses a backward pass in eval mode, and these RNNs have no dropout to turn off.
        return super().train(True)

    def forward(self, embedded: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        """[batch, time, embedding] to states [batch, time, width] and query [batch, width].

        States past a row's length are arbitrary.
        """
        batch, time, _ = embedded.shape
        rows = torch.arange(batch, device=embedded.device)
        steps = torch.arange(time, device=embedded.device)[:, None]
        mirror = (torch.where(steps < lengths, lengths - 1 - steps, steps) * batch + rows).flatten()

        def reverse(sequence: Tensor) -> Tensor:
            return sequence.flatten(0, 1).index_select(0, mirror).view(time, batch, -1)

        rnns = iter(self.rnns)
        parts = [embedded.transpose(0, 1).contiguous()]
        for _ in range(self.spec.layers):
            inputs = torch.cat(parts, dim=2) if len(parts) > 1 else parts[0]
            parts, finals = [], []
            for backward in range(self.spec.direction_count):
                states, final = self._run(
                    next(rnns), reverse(inputs) if backward else inputs, lengths
                )
                parts.append(reverse(states) if backward else states)
                finals.append(final)
        return self._merge([part.transpose(0, 1) for part in parts]), self._merge(finals)

    def _run(self, rnn: nn.Module, inputs: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        if self.spec.query == "hidden":
            states, _ = rnn(inputs)
            return states, states[lengths - 1, torch.arange(len(lengths), device=lengths.device)]
        # Only packing reveals the cell state at each row's own end.
        packed, (_, cell) = rnn(pack_padded_sequence(inputs, lengths.cpu(), enforce_sorted=False))
        return pad_packed_sequence(packed, total_length=len(inputs))[0], cell[0]

    def _merge(self, parts: list[Tensor]) -> Tensor:
        return parts[0] + parts[1] if self.spec.directions == "summed" else torch.cat(parts, dim=-1)
