"""A pytest plugin that makes a simulated GPU the product's: `pytest -p tests.second_device`.

Its numbers live in the CPU's memory, under CUDA's rules of placement and cuDNN's rule that an RNN
has no backward pass in eval mode. An index out of range ends the process, as it does there.
It shows tensors on the wrong device. It cannot show cuDNN's
rounding, memory or speed. It patches torch, so it needs a process of its own.
"""

import re

import torch
from torch.utils._python_dispatch import return_and_correct_aliasing
from torch.utils._pytree import tree_leaves, tree_map
from torch.utils.backend_registration import (
    _DummyBackendModule,
    _setup_privateuseone_for_python_backend,
)

from interp import devices

aten = torch.ops.aten
INDEXING = {
    aten.index.Tensor,
    aten.index_put_.default,
    aten.index_put.default,
    aten._index_put_impl_.default,
}
LOOKS_UP = {*INDEXING, aten.embedding.default, aten.index_select.default, aten.gather.default}


class Driver(_DummyBackendModule):
    default_generators = [torch.Generator()]

    def get_rng_state(self, device=0):
        return self.default_generators[0].get_state()

    def set_rng_state(self, state, device=0):
        self.default_generators[0].set_state(state)

    def memory_reserved(self, device=None):
        return 0

    memory_allocated = memory_reserved

    def mem_get_info(self, device=None):
        return 2**30, 2**30

    def is_current_stream_capturing(self):
        return False


_setup_privateuseone_for_python_backend("sim", Driver())
SIM = torch.device("sim", 0)
devices.GPU_TYPE = "sim"
run_backward = torch.autograd._engine_run_backward


def on_this_thread(*args, **kwargs):
    """A thread of the simulated device's own races with the CPU's, and the pass fails at random."""
    with torch.autograd.set_multithreading_enabled(False):
        return run_backward(*args, **kwargs)


torch.autograd._engine_run_backward = on_this_thread


class Simulated(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    @staticmethod
    def __new__(cls, inner):
        layout = {"strides": inner.stride(), "storage_offset": inner.storage_offset()}
        tensor = torch.Tensor._make_wrapper_subclass(
            cls, inner.shape, **layout, dtype=inner.dtype, device=SIM
        )
        tensor.values_on_cpu = inner
        return tensor

    def __repr__(self):
        return f"Simulated({self.values_on_cpu})"

    def __tensor_flatten__(self):
        return ["values_on_cpu"], None

    @staticmethod
    def __tensor_unflatten__(parts, *_):
        return Simulated(parts["values_on_cpu"])

    def tolist(self):
        return self.values_on_cpu.tolist()

    def __getitem__(self, key):
        """torch would build a list's index on the device, where Python cannot see it."""

        def lifted(part):
            return torch.tensor(part) if isinstance(part, list) else part

        return super().__getitem__(
            tuple(map(lifted, key)) if isinstance(key, tuple) else lifted(key)
        )

    @classmethod
    def __torch_dispatch__(cls, operation, types, args=(), kwargs=None):
        return run(operation, args, kwargs or {})


def run(operation, args, kwargs):
    tensors = [each for each in tree_leaves((args, kwargs)) if isinstance(each, torch.Tensor)]
    if operation is aten._pack_padded_sequence.default:
        if isinstance(args[1], Simulated):
            raise RuntimeError("'lengths' argument should be a 1D CPU int64 tensor")
        data, sizes = operation(args[0].values_on_cpu, *args[1:])
        return Simulated(data), sizes
    placed = [args[0], *args[2:3]] if operation in INDEXING else tensors
    if operation is not aten.copy_.default and any(
        not isinstance(each, Simulated) and each.dim() for each in placed
    ):
        raise RuntimeError(f"Expected all tensors to be on the same device: {operation}")
    known = {id(getattr(each, "values_on_cpu", each)): each for each in tensors}

    def down(value):
        return (
            torch.device("cpu")
            if isinstance(value, torch.device)
            else getattr(value, "values_on_cpu", value)
        )

    def up(value):
        if not isinstance(value, torch.Tensor):
            return value
        return known[id(value)] if id(value) in known else Simulated(value)

    try:
        result = operation(*tree_map(down, args), **tree_map(down, kwargs))
    except (IndexError, RuntimeError) as error:
        if operation in LOOKS_UP and re.search("out of (range|bounds)", str(error)):
            raise SystemExit(f"CUDA error: device-side assert triggered in {operation}") from error
        raise
    if torch.Tag.inplace_view in operation.tags:  # The wrapper must change its shape too.
        return return_and_correct_aliasing(operation, args, kwargs, args[0])
    return result if kwargs.get("device") == torch.device("cpu") else tree_map(up, result)


class RnnResult(torch.autograd.Function):
    @staticmethod
    def forward(context, result, is_training):
        context.is_training = is_training
        return result.to(SIM)

    @staticmethod
    def backward(context, gradient):
        if not context.is_training:
            raise RuntimeError("cudnn RNN backward can only be called in training mode")
        return gradient.cpu(), None


def simulated_rnn(operation, is_packed):
    def rnn(*args):
        for at, argument in enumerate(args):
            tensors = [each for each in tree_leaves(argument) if isinstance(each, torch.Tensor)]
            if any(each.is_cpu != (is_packed and at == 1) for each in tensors):
                raise RuntimeError("Input, hidden and parameter tensors are not at the same device")
        on_cpu = tree_map(lambda each: each.cpu() if isinstance(each, torch.Tensor) else each, args)
        return tuple(RnnResult.apply(each, args[6 + is_packed]) for each in operation(*on_cpu))

    return rnn


def made_on_the_cpu_first(make):
    def made(data, *args, device=None, **kwargs):
        if (
            device is not None
            and torch.device(device).type == "sim"
            and not isinstance(data, torch.Tensor)
        ):
            return make(data, *args, **kwargs).to(SIM)
        return make(data, *args, device=device, **kwargs)

    return made


EVERYTHING, RNNS = torch.library.Library("_", "IMPL"), torch.library.Library("aten", "IMPL")
EVERYTHING.fallback(lambda operation, *args, **kwargs: run(operation, args, kwargs), "PrivateUse1")
for name in ("lstm", "gru"):
    for form in ("input", "data"):
        own = getattr(getattr(aten, name), form)
        RNNS.impl(f"{name}.{form}", simulated_rnn(own, form == "data"), "AutogradPrivateUse1")
torch.tensor, torch.as_tensor = map(made_on_the_cpu_first, (torch.tensor, torch.as_tensor))
