from itertools import product

import pytest
import torch

import interp
from benchmarks.grid import chosen_grid
from benchmarks.subjects import PRESET_OF
from benchmarks.timing import Timer
from interp.bench.cases import PADDED, Subject


def pytest_addoption(pluginmanager):
    """pytest misses pyproject.toml if `--benchmark-json` names an existing file elsewhere."""
    pluginmanager.import_plugin("benchmarks.options")


def module_cases(config, grid):
    presets = [
        Subject.of_preset(preset, hidden_size=size)
        for preset, size in product(PRESET_OF.values(), grid.module_hidden)
    ]
    subjects = presets + [
        Subject.of_model(interp.load(path)) for path in config.getoption("checkpoint")
    ]
    optional = [name for name in config.getoption("contenders").split(",") if name != "none"]
    return [
        pytest.param(
            subject,
            contest,
            id="-".join([subject.name(contest.part), str(subject.spec.hidden_size), *contest[:2]]),
        )
        for subject in subjects
        for contest in subject.contests(optional)
    ]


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
        metafunc.parametrize("subject,contest", module_cases(metafunc.config, grid))
    elif "device" in wanted and not metafunc.definition.get_closest_marker("cpu_only"):
        metafunc.parametrize(
            "device", [pytest.param(name, marks=marks) for name, marks in devices.items()]
        )
    extra = metafunc.config.getoption("checkpoint")
    axes = {
        "hidden": grid.hidden,
        "signal_units": grid.signal_units,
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
    results = [each.as_dict() for each in config._benchmarksession.benchmarks if each.extra_info]
    if results:
        from interp.bench.timings import results_table

        table = results_table(results)
        terminalreporter.section("Speed-up over the fastest peer")
        terminalreporter.line(lowest_speedups(table).to_string(index=False, float_format="%.2f"))
        terminalreporter.line(f"{table['noisy'].sum()} of {len(table)} cases are noisy.")


def lowest_speedups(table):
    """Each job, and for the modules the range over their grid. The padded RNN counts as a peer."""
    from interp.bench.timings import LABELS, MODULES, over_fastest_peer

    rows = over_fastest_peer(table.replace({"contender": {PADDED: "padded"}}))
    rows = rows.assign(length=rows["length"].where(~rows["suite"].isin(MODULES), 0))
    groups = rows.groupby([*LABELS, "hidden", "length"], sort=False)["speedup"]
    return groups.agg(lowest="min", median="median", highest="max").reset_index()
