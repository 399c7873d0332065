"""A Keras model as a torch module with weights of its own.

Keras's layers do the computing, but for the usual RNNs. They are shared with the user's model, and
get our weights for the time of a call, so that the user's stay as they are.
"""

import tempfile
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import keras
import torch
from torch import Tensor, nn

from interp.adopt.keras.rnns import TorchRnn, as_one_step, directions_of, keeps_its_steps
from interp.adopt.wrapping.foreign import ForeignModule
from interp.errors import InterpError

_RUNNING: ContextVar[nn.ModuleList] = ContextVar("The RNNs of the module that is being called")
_STATISTICS = ("moving_mean", "moving_variance", "mean", "variance", "count")


@dataclass(frozen=True)
class _Shared:
    """Every copy of a module has the same."""

    model: Any
    runnable: Any  # The same graph, with stand-ins for `rnn_layers`.
    rnn_layers: list[Any]
    variables: list[Any]  # Those of all other layers.

    def __deepcopy__(self, memo: dict) -> _Shared:
        return self


class KerasModule(ForeignModule):
    def __init__(self, model: Any, swaps_rnns: bool = True) -> None:
        super().__init__()
        self.name, self.architecture = model.name, "the user's own Keras model"
        layers: list[Any] = []
        runnable = _with_stand_ins(model, layers) if swaps_rnns else model
        self.rnns = nn.ModuleList(map(TorchRnn, layers))
        swapped = {id(each) for layer in layers for each in layer.weights}
        variables = [each for each in model.weights if id(each) not in swapped]
        self._shared = _Shared(model, runnable, layers, variables)
        for name, variable in self._named_variables():
            value = variable.value.detach().clone()
            if variable.name in _STATISTICS or not value.is_floating_point():
                self.register_buffer(name, value)
            else:
                self.register_parameter(name, nn.Parameter(value, variable.trainable))

    def _named_variables(self) -> Iterator[tuple[str, Any]]:
        for number, variable in enumerate(self._shared.variables):
            yield f"{number}/{variable.name}".replace(".", "_"), variable

    @property
    def steps(self) -> int | None:
        """The one length that the model takes, if it says so."""
        shapes = [each.shape for each in getattr(self._shared.model, "inputs", None) or ()]
        return shapes[0][1] if shapes and len(shapes[0]) > 1 else None

    def forward(self, x: Any, *more: Any) -> Any:
        values = [(variable, getattr(self, name)) for name, variable in self._named_variables()]
        device, running = next(self.parameters()).device, _RUNNING.set(self.rnns)
        try:
            with keras.device(str(device)), _scope(values):
                return self._shared.runnable([x, *more] if more else x, training=False)
        finally:
            _RUNNING.reset(running)

    def original(self) -> nn.Module:
        return KerasModule(self._shared.model, swaps_rnns=False)

    def _values(self) -> list[tuple[Any, Tensor]]:
        """Each of the model's weights with ours."""
        ours = {id(variable): getattr(self, name) for name, variable in self._named_variables()}
        for layer, rnn in zip(self._shared.rnn_layers, self.rnns, strict=True):
            ours |= dict(zip(map(id, layer.weights), rnn.keras_weights(), strict=True))  # type: ignore[operator]
        return [(each, ours[id(each)].detach()) for each in self._shared.model.weights]

    def own_weights(self) -> dict[str, Tensor]:
        numbered = enumerate(self._values())
        return {f"{number}/{variable.path}": value for number, (variable, value) in numbered}

    def require_file_name(self, path: Path) -> None:
        if not path.name.endswith((".keras", ".weights.h5")):
            raise InterpError("For a Keras model, end the name of `out=` in .keras or .weights.h5.")

    def as_bytes(self, path: Path) -> bytes:
        model = self._shared.model
        with tempfile.TemporaryDirectory() as folder, _scope(self._values()):
            scratch = Path(folder, path.name)
            (model.save if path.suffix == ".keras" else model.save_weights)(scratch)
            return scratch.read_bytes()


def _scope(values: list[tuple[Any, Tensor]]) -> Any:
    return keras.StatelessScope(values, initialize_variables=False)


def _with_stand_ins(model: Any, rnn_layers: list[Any]) -> Any:
    """A subclass of `keras.Model` has no graph, and runs as it is."""

    def swapped(layer: Any) -> Any:
        if directions_of(layer):
            number = len(rnn_layers)
            rnn_layers.append(layer)
            return _stand_in(layer, lambda *given: _RUNNING.get()[number](*given))
        if keeps_its_steps(layer):
            return _stand_in(layer, partial(as_one_step, layer))
        return _with_stand_ins(layer, rnn_layers)

    if type(model).__name__ not in ("Sequential", "Functional") or not hasattr(model, "inputs"):
        return model
    return keras.models.clone_model(model, clone_function=swapped)


def _stand_in(layer: Any, run: Callable[..., Any]) -> Any:
    class StandIn(keras.layers.Layer):
        def compute_output_spec(self, *args: Any, **kwargs: Any) -> Any:
            return layer.compute_output_spec(*args, **kwargs)

        def compute_mask(self, inputs: Any, mask: Any) -> Any:
            # Whether an RNN passes its mask on differs between versions of Keras.
            return layer.compute_mask(inputs, mask) if layer.supports_masking else None

        def call(
            self, sequences: Any, initial_state: Any = None, mask: Any = None, training: Any = None
        ) -> Any:
            given = None if initial_state is None else keras.tree.flatten(initial_state)
            own_mask = None if mask is None else mask.to(torch.bool)
            return run(sequences, own_mask, given)

    return StandIn(name=layer.name)
