"""One set of colours for pages, figures and the terminal, told apart with any colour vision."""

from collections.abc import Sequence
from typing import NamedTuple

Colour = tuple[int, int, int]

BLUE, ORANGE, PURPLE = (62, 146, 222), (240, 138, 36), (166, 118, 214)
INK, MUTED = "#1d2330", "#5d6675"
_FIXED = {"attention": "#8a4fc7", "ig": "#0072b2", "random": "#8c8c8c"}
SERIES = ("#e69f00", "#009e73", "#d55e00", "#56b4e9", "#cc79a7", "#222222", "#b5a800", "#7a4b2a")


def method_colours(methods: Sequence[str]) -> dict[str, str]:
    others = [name for name in methods if name not in _FIXED]
    return _FIXED | {name: SERIES[index % len(SERIES)] for index, name in enumerate(others)}


class Sides(NamedTuple):
    """What a positive and a negative score stand for, and their colours."""

    labels: tuple[str, str]
    colours: tuple[Colour, Colour] = (BLUE, ORANGE)


def sides(classes: Sequence[str], explained: int, task: str, against: int | None = None) -> Sides:
    """Of two classes, the first is always orange and the second blue, whichever is explained."""
    if task == "regression":
        name = "the value" if classes[explained] == "value" else classes[explained]
        return Sides((f"raises {name}", f"lowers {name}"))
    is_binary = len(classes) == 2 and task == "single-label"
    if is_binary:
        against = 1 - explained
    other = f"opposes {classes[explained]}" if against is None else f"supports {classes[against]}"
    labels = f"supports {classes[explained]}", other
    return Sides(labels, (ORANGE, BLUE)) if is_binary and explained == 0 else Sides(labels)
