"""What every public function that runs a model does first."""

import functools
import inspect
from collections.abc import Callable
from typing import ParamSpec, TypeVar

import torch

from interp.errors import require_choice

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def entry_point(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Report a misspelt option beside the right names, and leave the caller's torch modes."""
    names = inspect.signature(function).parameters

    @functools.wraps(function)
    def entered(*arguments: Arguments.args, **options: Arguments.kwargs) -> Result:
        for name in options:
            require_choice("option", name, names)
        with torch.inference_mode(False):
            return function(*arguments, **options)

    return entered
