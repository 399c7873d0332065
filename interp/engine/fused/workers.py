"""The threads that run the kernels. They and their buffers outlive a call, to serve the next."""

import os
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np
import torch
from threadpoolctl import ThreadpoolController

from interp.engine.fused.memory import Workspace

SOFT_PAUSE = 1  # The threads come back with torch's next operation.


class _OnePerThread(Workspace, threading.local):
    pass


WORKSPACE = _OnePerThread()


def _start_worker(openmp: ThreadpoolController) -> None:
    torch.get_num_threads()  # torch sets a thread up on first use, which would undo the next line.
    openmp.limit(limits=1)  # For this thread alone; torch.set_num_threads would reach others.
    # Gradients fade along a long text, and arithmetic on denormal numbers is very slow.
    torch.set_flush_denormal(True)
    np.seterr(all="ignore")  # A text whose result is not finite is reported by the caller.
    # glibc hands freed memory back at once, until it has seen a block this large come and go.
    # Every batch's tensors would then be fresh pages.
    np.empty(31 * 2**20, np.uint8)


@cache
def _pool(threads: int, process: int) -> ThreadPoolExecutor:
    """Keyed by process too, since a forked child inherits the pool but not its threads."""
    return ThreadPoolExecutor(threads, "interp", _start_worker, (_openmp(),))


@cache
def _openmp() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="openmp")


def _rest_torchs_threads() -> None:
    """After each operation they spin for some milliseconds, on cores that the workers need."""
    for library in _openmp().lib_controllers:
        if pause := getattr(library.dynlib, "omp_pause_resource_all", None):  # From OpenMP 5 on.
            pause(SOFT_PAUSE)


def in_parallel[Item, Result](
    work: Callable[[Item], Result], items: Iterable[Item], threads: int
) -> list[Result]:
    jobs = list(items)
    started: list[None] = []

    def tidily(item: Item) -> Result:
        started.append(None)
        try:
            return work(item)
        finally:
            if len(started) == len(jobs):  # This thread will find no further job.
                WORKSPACE.trim()

    _rest_torchs_threads()
    return list(_pool(threads, os.getpid()).map(tidily, jobs))
