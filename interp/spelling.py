"""Advice names options as Python spells them. Another front end may respell it for its pages."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_RESPELL: ContextVar[Callable[[str], str]] = ContextVar("respell", default=str)


def respelled(advice: str) -> str:
    return _RESPELL.get()(advice)


@contextmanager
def spelling(respell: Callable[[str], str]) -> Iterator[None]:
    token = _RESPELL.set(respell)
    try:
        yield
    finally:
        _RESPELL.reset(token)
