"""Everything that depends on the kind of device."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np
import torch

from interp.errors import InterpError

CPU = torch.device("cpu")
GPU_TYPE = "cuda"
CPU_BYTES, GPU_BYTES = 2**28, 2**33
_PRECISION_LOCK, _SEED_LOCK = threading.RLock(), threading.RLock()


def _gpus() -> Any:
    return torch.get_device_module(GPU_TYPE)


def is_gpu(device: torch.device) -> bool:
    return device.type == GPU_TYPE


def find_device(name: str | torch.device) -> torch.device:
    """`auto` is CUDA where there is one."""
    if name == "auto":
        name = "cuda" if _gpus().is_available() else "cpu"
    kind, _, number = str(name).partition(":")
    if kind == "cpu":
        return CPU
    if kind not in ("cuda", GPU_TYPE) or not (number or "0").isdecimal():
        raise InterpError(f"Unknown device {name!r}. Choose auto, cpu, cuda or cuda:N.")
    if int(number or 0) >= _gpus().device_count():
        raise InterpError(f'PyTorch finds no CUDA device for {str(name)!r}. Use `device="cpu"`.')
    return torch.device(GPU_TYPE, int(number) if number else _gpus().current_device())


def batch_bytes(device: torch.device) -> int:
    """How much memory one batch may take."""
    if not is_gpu(device):
        return CPU_BYTES
    cached = _gpus().memory_reserved(device) - _gpus().memory_allocated(device)
    return min(GPU_BYTES, (_gpus().mem_get_info(device)[0] + cached) // 2)


def is_out_of_memory(error: BaseException) -> bool:
    """Only torch's own allocator for the GPU raises an exception of its own."""
    signs = ("_STATUS_ALLOC_FAILED", "out of memory", "can't allocate memory")
    return isinstance(error, MemoryError | torch.OutOfMemoryError) or (
        isinstance(error, RuntimeError) and any(sign in str(error) for sign in signs)
    )


@contextmanager
def exact_products() -> Iterator[None]:
    """Keep TF32 and bfloat16 out of matrix products, whatever the caller has allowed.

    torch has an older and a newer set of switches, and refuses to read them if they disagree.
    """
    mkldnn: Any = torch.backends.mkldnn
    switches = torch.backends.cuda.matmul, mkldnn.matmul
    earlier, named = [switch.fp32_precision for switch in switches], "highest"
    with suppress(RuntimeError):  # The caller has set only the newer ones.
        named = torch.get_float32_matmul_precision()
    try:
        torch.set_float32_matmul_precision("highest")
        yield
    finally:
        torch.set_float32_matmul_precision(named)
        for switch, precision in zip(switches, earlier, strict=True):
            switch.fp32_precision = precision


@contextmanager
def full_precision(device: torch.device) -> Iterator[None]:
    """On a GPU, keep TF32, with its 10-bit mantissa, out of RNNs and convolutions too."""
    if not is_gpu(device):
        yield
        return
    cudnn: Any = torch.backends.cudnn

    def set_both(rnn: str, convolution: str) -> None:
        cudnn.allow_tf32 = rnn == "tf32"
        cudnn.rnn.fp32_precision, cudnn.conv.fp32_precision = rnn, convolution

    with _PRECISION_LOCK, exact_products():  # The switches belong to the whole process.
        earlier = cudnn.rnn.fp32_precision, cudnn.conv.fp32_precision
        try:
            set_both("ieee", "ieee")
            yield
        finally:
            set_both(*earlier)


@contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Seed the global generators, for code that takes no generator of its own.

    One thread at a time, and the caller's own random sequences go on afterwards.
    """
    gpus = [device] if is_gpu(device) else []
    with _SEED_LOCK, torch.random.fork_rng(gpus, device_type=GPU_TYPE):
        earlier = np.random.get_state()
        torch.default_generator.manual_seed(seed)
        if is_gpu(device):
            _gpus().default_generators[device.index].manual_seed(seed)
        np.random.seed(seed)
        try:
            yield
        finally:
            np.random.set_state(earlier)
