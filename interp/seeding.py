"""Seeds the global generators, for libraries that take no generator of their own."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch

_LOCK = threading.RLock()


@contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """One thread at a time, and the caller's own random sequences go on undisturbed."""
    with _LOCK, torch.random.fork_rng([device] if device.type == "cuda" else []):
        earlier = np.random.get_state()
        torch.default_generator.manual_seed(seed)
        if device.type == "cuda":
            torch.cuda.default_generators[device.index].manual_seed(seed)
        np.random.seed(seed)
        try:
            yield
        finally:
            np.random.set_state(earlier)
