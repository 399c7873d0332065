"""How long jobs report on themselves."""

from collections.abc import Callable

Progress = Callable[[str, int, int], None]
"""Called with what is being done, the units finished and the units in all."""


def silent(task: str, done: int, total: int) -> None:
    """Report nothing."""
