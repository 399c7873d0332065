"""Compiles functions with Numba, under a cache that cannot serve stale code.

Numba checks only the time and size of a function's own file. Compiled code also holds whatever
the function calls or reads from other files, so all of that goes into the cache file's name.
"""

import hashlib
import inspect
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite
from numba import config, njit


@cache
def _source_digest(folder: Path) -> str:
    sources = (path.read_bytes() for path in [Path(__file__), *sorted(folder.glob("*.py"))])
    return hashlib.sha256(b"".join(sources)).hexdigest()


def compiled(
    signature: Any = None, variant: object = None, any_order: bool = False
) -> Callable[[Callable], Any]:
    """A decorator for functions that allocate nothing, and call only into their own folder.

    `variant` stands for any setting that decides the code and is not in the source.
    With `any_order`, sums may be added up in another order, which lets them use vectors.
    """

    def decorate(function: Callable) -> Any:
        sources = _source_digest(Path(inspect.getfile(function)).parent)
        settings = (sources, variant, config.BOUNDSCHECK, llvmlite.__version__)
        function.__qualname__ += "_" + hashlib.sha256(repr(settings).encode()).hexdigest()[:12]
        options = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
        freedoms = {"reassoc"} if any_order else False
        return njit(signature, cache=_can_cache(function), fastmath=freedoms, **options)(function)

    return decorate


def _can_cache(function: Callable) -> bool:
    try:
        njit(cache=True)(function)
    except RuntimeError:  # Numba found no folder that it may write to.
        return False
    return True
