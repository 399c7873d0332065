"""Sizes past which input is refused at once."""

import math
from numbers import Integral

from interp.errors import InterpError

TEXT_TOKENS = 50_000
TEXT_CHARACTERS = 2_000_000
SURROGATE_TOKENS = 4_000
FIGURE_TOKENS = 10_000
FIGURE_TEXTS = 100
FIGURE_PANELS = 40
VOCABULARY = 5_000_000
LAYER_WIDTH = 4_096
LAYERS = 8
HOPS = 256
CLASSES = 1_000
BATCH_SIZE = 4_096
PARAMETERS = 1_000_000_000
UNPACKED_BYTES = 2**31
ARRAY_BYTES = 2**34
BENCH_POSITIONS = 2**22
STEPS = 10_000
SEED = 2**32 - 1


def require_range(what: str, value: object, least: int, most: float = math.inf) -> None:
    if not (isinstance(value, Integral) and least <= int(value) <= most):
        allowed = f"of {least:,} or more" if math.isinf(most) else f"from {least:,} to {most:,}"
        raise InterpError(f"{what} must be a whole number {allowed}, not {value!r}.")
