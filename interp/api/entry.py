"""What every public function that runs a model does first."""

import functools
import inspect
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

import torch
from torch.utils.checkpoint import CheckpointError

from interp.devices import CPU, exact_products, is_out_of_memory
from interp.errors import InterpError, require_choice
from interp.progress import silent


class _ProcessState:
    """Torch's default type and precision and the warning filters belong to the whole process.

    The first of several overlapping calls saves them, and the last one puts them back.
    """

    def __init__(self) -> None:
        self._lock, self._calls, self._undo = threading.Lock(), 0, ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            if not self._calls:
                self._undo.enter_context(warnings.catch_warnings())
                self._undo.callback(torch.set_default_dtype, torch.get_default_dtype())
                torch.set_default_dtype(torch.float32)
                self._undo.enter_context(exact_products())
            self._calls += 1

    def __exit__(self, *error: object) -> None:
        with self._lock:
            self._calls -= 1
            if not self._calls:
                self._undo.close()


_PROCESS_STATE = _ProcessState()


@contextmanager
def _plain_torch() -> Iterator[None]:
    """Without the caller's inference mode, autocast, default type and default device."""
    with ExitStack() as stack:
        stack.enter_context(_PROCESS_STATE)
        stack.enter_context(torch.inference_mode(False))
        for kind in filter(torch.is_autocast_enabled, ("cpu", "cuda")):
            stack.enter_context(torch.autocast(kind, enabled=False))
        if torch.get_default_device() != CPU:
            stack.enter_context(CPU)
        yield


def entry_point[**Arguments, Result](
    function: Callable[Arguments, Result],
) -> Callable[Arguments, Result]:
    """Report a misspelt option beside the right names, and leave the caller's torch modes."""
    names = inspect.signature(function).parameters

    @functools.wraps(function)
    def entered(*arguments: Arguments.args, **options: Arguments.kwargs) -> Result:
        for name in options:
            require_choice("option", name, names)
        if options.get("progress", silent) is None:
            del options["progress"]
        try:
            with _plain_torch():
                return function(*arguments, **options)
        except CheckpointError as error:
            raise InterpError("The module uses gradient checkpointing. Turn that off.") from error
        except (RuntimeError, MemoryError) as error:
            if not is_out_of_memory(error):
                raise
            raise InterpError(
                "Out of memory. Free some, or lower `max_tokens=`; on a GPU, "
                '`device="cpu"` is another way, and in training a lower `batch_size=`.'
            ) from error

    return entered
