"""Everything that depends on the kind of device."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

from interp.errors import InterpError

CPU = torch.device("cpu")
CPU_BYTES = 2**28
CUDA_BYTES = 2**33
_PRECISION_LOCK = threading.RLock()


def find_device(name: str | torch.device) -> torch.device:
    """`auto` is CUDA where there is one."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    kind, _, number = str(name).partition(":")
    if kind == "cpu":
        return CPU
    if kind != "cuda" or not (number or "0").isdecimal():
        raise InterpError(f"Unknown device {name!r}. Choose auto, cpu, cuda or cuda:N.")
    if int(number or 0) >= torch.cuda.device_count():
        raise InterpError(f'PyTorch finds no CUDA device for {str(name)!r}. Use `device="cpu"`.')
    return torch.device("cuda", int(number) if number else torch.cuda.current_device())


def batch_bytes(device: torch.device) -> int:
    """How much memory one batch may take."""
    if device.type != "cuda":
        return CPU_BYTES
    cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    return min(CUDA_BYTES, (torch.cuda.mem_get_info(device)[0] + cached) // 2)


@contextmanager
def full_precision(device: torch.device) -> Iterator[None]:
    """Keep TF32, with its 10-bit mantissa, out of cuDNN's RNNs and the matrix products."""
    if device.type != "cuda":
        yield
        return
    switches: tuple[Any, ...] = (torch.backends.cudnn.rnn, torch.backends.cuda.matmul)
    with _PRECISION_LOCK:  # The switches belong to the whole process.
        earlier = [switch.fp32_precision for switch in switches]
        try:
            for switch in switches:
                switch.fp32_precision = "ieee"
            yield
        finally:
            for switch, precision in zip(switches, earlier, strict=True):
                switch.fp32_precision = precision
