"""Keras's LSTM and GRU as torch's own, which the kernels can stand in for.

On the CPU, Keras runs them as a loop in Python.
"""

from collections.abc import Callable, Sequence
from typing import Any

import keras
import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence
from torch.overrides import handle_torch_function, has_torch_function

_SUFFIXES = ("_l0", "_l0_reverse")
_MERGES: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "concat": lambda first, second: torch.cat([first, second], -1),
    "sum": torch.add,
    "mul": torch.mul,
    "ave": lambda first, second: (first + second) / 2,
}


def directions_of(layer: Any) -> list[Any]:
    """Its one or two plain layers. Empty unless torch computes the same as they do."""
    is_both = type(layer) is keras.layers.Bidirectional and layer.merge_mode in _MERGES
    found = [layer.forward_layer, layer.backward_layer] if is_both else [layer]
    for is_backward, each in enumerate(found):
        if type(each) not in (keras.layers.LSTM, keras.layers.GRU):
            return []
        activations = each.activation, each.recurrent_activation
        is_usual = activations == (keras.activations.tanh, keras.activations.sigmoid)
        is_usual &= getattr(each, "reset_after", True) and not each.stateful
        if not is_usual or each.go_backwards != is_backward:
            return []
    forms = {(type(each), each.units, each.use_bias) for each in found}
    return found if len(forms) == 1 else []


def keeps_its_steps(layer: Any) -> bool:
    """Whether it is an RNN that gives one output for each step, in their order."""
    if isinstance(layer, keras.layers.Bidirectional):
        return bool(layer.merge_mode) and keeps_its_steps(layer.forward_layer)
    return isinstance(layer, keras.layers.RNN) and layer.return_sequences and not layer.go_backwards


def as_one_step(layer: Any, steps: Tensor, mask: Tensor | None, start: Any) -> Any:
    """Keras's own loop, which a trace then knows for an RNN and need not watch."""

    def foreign_rnn(steps: Tensor) -> tuple[Tensor, ...]:
        if has_torch_function((steps,)):
            return handle_torch_function(foreign_rnn, (steps,), steps)
        return tuple(keras.tree.flatten(layer.call(steps, start, mask, False)))

    outputs = foreign_rnn(steps)
    return outputs if layer.return_state else outputs[0]


class TorchRnn(nn.Module):
    """With the weights of a Keras layer, and its treatment of masks and states."""

    def __init__(self, layer: Any) -> None:
        super().__init__()
        directions = directions_of(layer)
        first, self.merge_mode = directions[0], getattr(layer, "merge_mode", None)
        self.is_lstm = isinstance(first, keras.layers.LSTM)
        self.gives_states, self.gives_sequences = first.return_state, first.return_sequences
        self.masks_with_zeros = first.zero_output_for_mask
        self.rnn = (nn.LSTM if self.is_lstm else nn.GRU)(
            first.cell.kernel.shape[0],
            first.units,
            bias=first.use_bias,
            batch_first=True,
            bidirectional=len(directions) == 2,
            device="meta",
        )
        weights: dict[str, Tensor] = {}
        for suffix, each in zip(_SUFFIXES, directions, strict=False):
            kernel, recurrent, *bias = (
                self._reordered(x.value.detach().cpu()) for x in each.weights
            )
            weights |= {f"weight_ih{suffix}": kernel.T, f"weight_hh{suffix}": recurrent.T}
            if bias:  # An LSTM has one, where torch adds two.
                both = (bias[0], torch.zeros_like(bias[0])) if self.is_lstm else bias[0]
                weights |= {f"bias_ih{suffix}": both[0], f"bias_hh{suffix}": both[1]}
        self.rnn.to_empty(device="cpu").load_state_dict(weights)
        self.requires_grad_(layer.trainable)

    def _reordered(self, gates: Tensor) -> Tensor:
        """A GRU's first two gates change places, along the last axis. It undoes itself."""
        return (
            gates if self.is_lstm else gates.unflatten(-1, (3, -1))[..., [1, 0, 2], :].flatten(-2)
        )

    def keras_weights(self) -> list[Tensor]:
        """In the order of the layer's own."""
        found = []
        for kernel, recurrent, *biases in self.rnn.all_weights:
            found += [kernel.T, recurrent.T]
            if biases:
                found.append(biases[0] + biases[1] if self.is_lstm else torch.stack([*biases]))
        return [self._reordered(each.detach()).contiguous() for each in found]

    def forward(self, steps: Tensor, mask: Tensor | None, given: Sequence[Tensor] | None) -> Any:
        start: Any = None
        if given is not None:
            start = (
                (torch.stack(list(given[::2])), torch.stack(list(given[1::2])))
                if self.is_lstm
                else torch.stack(list(given))
            )
        outputs, last = self.rnn(steps, start) if mask is None else self._masked(steps, mask, start)
        parts = last if self.is_lstm else (last,)
        result = outputs if self.gives_sequences else torch.cat(parts[0].unbind(), -1)
        if self.merge_mode not in (None, "concat"):
            result = _MERGES[self.merge_mode](*result.chunk(2, -1))
        states = [part[side] for side in range(len(parts[0])) for part in parts]
        return (result, *states) if self.gives_states else result

    def _masked(self, steps: Tensor, mask: Tensor, start: Any) -> tuple[Tensor, Any]:
        """Keras skips masked steps, wherever they are. So the others are moved to the front."""
        rows, time = mask.shape
        firsts = time * torch.arange(rows, device=mask.device)[:, None]
        front = _taken(steps, firsts + (~mask).int().argsort(dim=1, stable=True))
        lengths = mask.sum(1).clamp(min=1).cpu()
        packed, last = self.rnn(pack_padded_sequence(front, lengths, True, False), start)
        outputs = pad_packed_sequence(packed, True, total_length=time)[0]
        latest = mask.cumsum(1) - 1  # A masked step repeats the output before it, or gives zeros.
        is_shown = mask if self.masks_with_zeros else latest >= 0
        with_zeros = torch.cat([outputs, torch.zeros_like(outputs[:1])])
        return _taken(with_zeros, torch.where(is_shown, firsts + latest, rows * time)), last


def _taken(steps: Tensor, places: Tensor) -> Tensor:
    """Not by indexing, which would make a trace suspect an order that depends on the words."""
    return nn.functional.embedding(places, steps.flatten(0, 1))
