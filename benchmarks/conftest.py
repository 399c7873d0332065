from itertools import product

import pytest
import torch

from benchmarks.grid import GRIDS, chosen_grid
from benchmarks.timing import Timer


def pytest_addoption(parser):
    add = parser.getgroup("attn-interp benchmarks").addoption
    add("--grid", choices=GRIDS, help="Default: default with --benchmark-only, else smoke.")
    add("--batches", help="Batch sizes, such as 1,32.")
    add("--lengths", help="Sequence lengths, such as 3,500.")
    add("--hidden", help="Hidden sizes. The modules are timed at the one nearest to 128.")
    add("--devices", default="cpu,cuda", help="Default: cpu,cuda.")
    add("--threads", type=int, help="Default: torch's.")
    add("--checkpoint", action="append", default=[], help="Also time this IMDB model.")


def pytest_configure(config):
    if threads := config.getoption("threads"):
        torch.set_num_threads(threads)
    if not (config.getoption("benchmark_only") or config.getoption("grid")):
        config.option.benchmark_disable = True


def pytest_generate_tests(metafunc):
    grid, wanted = chosen_grid(metafunc.config), metafunc.fixturenames
    no_gpu = pytest.mark.skipif(
        not torch.cuda.is_available(), reason="PyTorch finds no CUDA device"
    )
    devices = {
        name: [no_gpu] * (name != "cpu") for name in metafunc.config.getoption("devices").split(",")
    }
    if "batch" in wanted:
        sizes = [
            pytest.param(device, batch, length, marks=marks)
            for (device, marks), batch, length in product(
                devices.items(), grid.batches, grid.lengths
            )
            if batch * length <= grid.most_tokens * (1 if device == "cpu" else 32)
        ]
        metafunc.parametrize("device,batch,length", sizes)
    elif "device" in wanted and not metafunc.definition.get_closest_marker("cpu_only"):
        metafunc.parametrize(
            "device", [pytest.param(name, marks=marks) for name, marks in devices.items()]
        )
    extra = metafunc.config.getoption("checkpoint")
    axes = {
        "hidden": grid.hidden,
        "text_length": grid.long_texts,
        "checkpoint": ["imdb-bilstm", "imdb-bigru", *extra],
    }
    for name, values in axes.items():
        if name in wanted:
            metafunc.parametrize(name, values)


@pytest.fixture(scope="session")
def grid(pytestconfig):
    return chosen_grid(pytestconfig)


@pytest.fixture
def device():
    return "cpu"


@pytest.fixture
def units(grid):
    return min(grid.hidden, key=lambda size: abs(size - 128))


@pytest.fixture
def timer(benchmark, grid, device):
    torch.manual_seed(0)
    torch.set_flush_denormal(True)  # For every contender alike.
    yield Timer(benchmark, grid, device)
    torch.set_flush_denormal(False)


@pytest.hookimpl(trylast=True)
def pytest_terminal_summary(terminalreporter, config):
    results = [each.extra_info for each in config._benchmarksession.benchmarks if each.extra_info]
    if results:
        from interp.bench.timings import lowest_speedups, results_table

        terminalreporter.section("Speed-up over the fastest peer")
        terminalreporter.line(
            lowest_speedups(results_table(results)).to_string(index=False, float_format="%.2f")
        )
