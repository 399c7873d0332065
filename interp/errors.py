"""The one exception that bad input raises.

A message names an option as a Python keyword between backticks, such as `overwrite=True` or
`max_tokens=`. The command line shows the flag in its place.
"""

from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from itertools import islice


class InterpError(ValueError):
    """Bad input. The message is one line that names the cause and the remedy."""


class Unsupported(InterpError):
    """A method or test that cannot run on this model, whatever the text."""


def listing(items: Iterable[object], most: int = 12) -> str:
    """Quote the first few items for a message."""
    shown = [repr(str(item)[:60]) for item in islice(items, most + 1)]
    return ", ".join(shown[:most]) + (", ..." if len(shown) > most else "")


def require_choice(what: str, value: object, choices: Collection[object]) -> None:
    if value not in choices:
        raise InterpError(f"Unknown {what} {value!r}. Choose from {listing(choices, 24)}.")


def first_line(error: BaseException) -> str:
    return (str(error).strip() or type(error).__name__).splitlines()[0][:200].rstrip(".")


@contextmanager
def blaming(problem: str, remedy: str) -> Iterator[None]:
    """Report whatever a parser or the user's own code raises as bad input."""
    try:
        yield
    except InterpError:
        raise
    except Exception as error:
        raise InterpError(f"{problem} ({first_line(error)}). {remedy}") from error
