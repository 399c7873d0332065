"""Chooses the back end, and the device, that run a model."""

from weakref import WeakKeyDictionary

import torch

from interp.devices import CPU, find_device
from interp.engine.backend import Backend
from interp.engine.options import Options
from interp.engine.self_check import check_against_captum
from interp.errors import InterpError, first_line
from interp.models.model import Model
from interp.models.network import Network

_GPU_FAULTS: WeakKeyDictionary[Network, str | None] = WeakKeyDictionary()


def make_backend(model: Model, options: Options) -> Backend:
    """By default a GPU that passes its check, else the fused kernels if the model can use them."""
    if options.device != "auto":
        return backend_on(find_device(options.device), model, options)
    device = CPU if options.engine == "fused" else find_device("auto")
    if device != CPU and model.network not in _GPU_FAULTS:
        _GPU_FAULTS[model.network] = _fault_of(device, model)
    if device == CPU or not (fault := _GPU_FAULTS[model.network]):
        return backend_on(device, model, options)
    backend = backend_on(CPU, model, options)
    backend.notes = (f"The GPU failed its check ({fault}), so the CPU was used.",)
    return backend


def backend_on(device: torch.device, model: Model, options: Options) -> Backend:
    network = model.network
    obstacle = None if options.engine == "captum" else _obstacle_to_kernels(network, device)
    if options.engine == "fused" and obstacle:
        raise InterpError(f"{obstacle} Use the engine auto or captum.")
    # Each is imported only when it is used: Captum and Numba take a second each.
    if options.engine == "captum" or obstacle:
        from interp.engine.captum_backend import CaptumBackend

        return CaptumBackend(model.on(device), options)
    if network.spec is None:
        from interp.engine.fused.module_backend import ModuleBackend

        return ModuleBackend(model.on(device), options)
    if network.spec.reads_signals:
        from interp.engine.fused.signal_backend import SignalBackend

        return SignalBackend(model.on(device), options)
    from interp.engine.fused.spec_backend import SpecBackend

    return SpecBackend(model.on(device), options)


def for_training(network: Network) -> Network:
    """The same network, with its RNNs on the kernels if they can run there."""
    if _obstacle_to_kernels(network, network.device):
        return network
    from interp.engine.fused.trainable import with_kernels

    return with_kernels(network)


def _obstacle_to_kernels(network: Network, device: torch.device) -> str | None:
    if device != CPU:
        return "The fused engine runs on the CPU."
    if not network.has_plain_rnn:
        return "The module calls no nn.LSTM or nn.GRU."
    from numba import config

    if config.DISABLE_JIT:
        return "The fused engine is compiled by Numba, which NUMBA_DISABLE_JIT has switched off."
    return None


def _fault_of(device: torch.device, model: Model) -> str | None:
    """This build of torch may have no kernels for the GPU, or the module may not run there."""
    texts = model.network.trial_examples()
    try:
        backend = backend_on(device, model, Options())
        if texts:
            backend.logits(texts)
        check_against_captum(backend, texts)
    except Exception as error:
        return first_line(error).partition(", so ")[0]
    return None
