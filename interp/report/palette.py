"""One set of colours for pages, figures and the terminal, told apart with any colour vision."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

SUPPORTS, OPPOSES, WEIGHT = (62, 146, 222), (240, 138, 36), (166, 118, 214)
INK, MUTED = "#1d2330", "#5d6675"
_FIXED = {"attention": "#8a4fc7", "ig": "#0072b2", "random": "#8c8c8c"}
SERIES = ("#e69f00", "#009e73", "#d55e00", "#56b4e9", "#cc79a7", "#222222", "#b5a800", "#7a4b2a")


def method_colours(methods: Sequence[str]) -> dict[str, str]:
    others = [name for name in methods if name not in _FIXED]
    return _FIXED | {name: SERIES[index % len(SERIES)] for index, name in enumerate(others)}


def shades(scores: NDArray, signed: bool) -> NDArray[np.uint8]:
    """[tokens, 3]: white at zero, and the full colour at the text's largest score."""
    strength = np.abs(scores)[:, None] / max(float(np.abs(scores).max()), 1e-38)
    full = np.where(scores[:, None] < 0, OPPOSES, SUPPORTS) if signed else np.array(WEIGHT)
    return (255 + (full - 255) * strength).round().astype(np.uint8)


def sides(
    classes: Sequence[str], explained: int, task: str, against: int | None = None
) -> tuple[str, str]:
    """What a positive and a negative score stand for."""
    if len(classes) == 2 and task == "single-label":
        against = 1 - explained
    other = f"opposes {classes[explained]}" if against is None else f"supports {classes[against]}"
    return f"supports {classes[explained]}", other
