"""Chooses the back end, and the device, that run a model."""

from interp.engine.backend import Backend
from interp.engine.devices import CPU, find_device
from interp.engine.options import Options
from interp.errors import InterpError
from interp.models.model import Model


def make_backend(model: Model, options: Options) -> Backend:
    """By default a GPU if there is one, else the fused kernels if the model has a spec."""
    has_spec = model.network.spec is not None
    if options.engine == "fused" and not has_spec:
        raise InterpError("No spec reproduces this module. Use the engine auto or captum.")
    if options.device != "auto":
        device = find_device(options.device)
    elif options.engine == "fused":
        device = CPU
    else:  # A user's module may name its device in its own code.
        device = find_device("auto") if has_spec else model.device
    if options.engine == "fused" and device != CPU:
        raise InterpError("The fused engine runs on the CPU. Use the engine auto or captum.")
    if options.engine != "captum" and has_spec and device == CPU:
        from interp.engine.fused.backend import FusedBackend

        return FusedBackend(model.on(device), options)
    from interp.engine.captum_backend import CaptumBackend

    return CaptumBackend(model.on(device), options)
