"""The suite's options, as a plugin: a conftest is read too late for options that take a value."""

import torch

from benchmarks.grid import GRIDS


def pytest_addoption(parser):
    add = parser.getgroup("attn-interp benchmarks").addoption
    add("--grid", choices=GRIDS, help="Default: default with --benchmark-only, else smoke.")
    add("--batches", help="Batch sizes, such as 1,32.")
    add("--lengths", help="Sequence lengths, such as 3,500.")
    add("--hidden", help="Hidden sizes, such as 8,128.")
    add("--devices", default="cpu,cuda", help="Default: cpu,cuda.")
    add("--threads", type=int, help="Default: torch's.")
    add("--contenders", default="packed", help="Of packed, bfloat16 and compile. Default: packed.")
    add("--checkpoint", action="append", default=[], help="Also time this IMDB model.")
    add("--earlier", help="A checkout of an earlier release, to time whole jobs against.")


def pytest_configure(config):
    if threads := config.getoption("threads"):
        torch.set_num_threads(threads)
    if not (config.getoption("benchmark_only") or config.getoption("grid")):
        config.option.benchmark_disable = True


def pytest_ignore_collect(collection_path, config):
    if config.getoption("benchmark_only") and collection_path.is_relative_to(
        config.rootpath / "tests"
    ):
        return True
    return None
