"""The sizes that the suite runs."""

from dataclasses import dataclass, replace

from interp.bench.stopwatch import Patience

USUAL = Patience(at_most=0.25, plenty=0.5)


@dataclass(frozen=True)
class Grid:
    batches: tuple[int, ...]
    lengths: tuple[int, ...]
    most_tokens: int  # Pairs of batch and length with a larger product are left out on the CPU.
    hidden: tuple[int, ...]
    reviews: int  # For the jobs that a slow peer does in full.
    analysed: int
    trained: int
    long_texts: tuple[int, ...]
    windows: int = 128
    window_steps: int = 100
    signal_units: tuple[int, ...] = (32, 64)
    review_tokens: int = 1_000
    module_hidden: tuple[int, ...] = (128,)
    thorough: bool = True  # Whether to time the slower way of using Captum, and jobs with no peer.
    patience: Patience = USUAL


GRIDS = {
    "smoke": Grid(
        (2,),
        (3,),
        6,
        (8,),
        2,
        4,
        8,
        (20,),
        windows=2,
        window_steps=12,
        signal_units=(8,),
        review_tokens=12,
        module_hidden=(8,),
        patience=Patience(1, 0, 0),
    ),
    "default": Grid(
        (1, 8, 32, 64), (3, 32, 256), 16_384, (100, 128), 4, 40, 64, (10, 1_000), thorough=False
    ),
    "full": Grid(
        (1, 8, 32, 64, 256),
        (3, 32, 128, 256, 1_000),
        32_768,
        (8, 64, 100, 128, 256),
        24,
        5_000,
        640,
        (3, 30, 300, 1_000, 3_000, 10_000),
        windows=256,
        signal_units=(24, 32, 64, 128),
        module_hidden=(32, 128),
        patience=Patience(3, 0.02, 3),
    ),
}


def chosen_grid(config):
    """Without --benchmark-only, each benchmark runs once at a tiny size, to show that it works."""
    name = config.getoption("grid") or (
        "default" if config.getoption("benchmark_only") else "smoke"
    )
    sizes = {
        key: tuple(int(size) for size in value.split(","))
        for key in ("batches", "lengths", "hidden")
        if (value := config.getoption(key))
    }
    grid = replace(GRIDS[name], **sizes)
    grid = replace(grid, module_hidden=sizes.get("hidden", grid.module_hidden))
    return replace(grid, most_tokens=2**62) if sizes.keys() & {"batches", "lengths"} else grid
