"""Does the attention of a recurrent model show what drives its predictions?"""

import warnings
from importlib import import_module
from typing import TYPE_CHECKING, Any

# Imported on first use, since torch takes seconds and the help text needs none of it.
_HOMES = {
    "api.analysing": ["analyze"],
    "api.benchmarking": ["benchmark"],
    "api.demo": ["demo"],
    "api.explaining": ["explain"],
    "api.models": ["import_weights", "load", "save", "vocabulary", "wrap"],
    "api.planting": ["plant"],
    "api.repairing": ["repair"],
    "api.reporting": ["write_benchmark_report", "write_report"],
    "api.training": ["train"],
    "data.signals.windows": ["Windows"],
    "data.sources": ["Data"],
    "errors": ["InterpError"],
    "measures.protocol": ["Block", "Measure", "Totals"],
    "methods.protocol": ["Cases", "Method"],
    "adopt.inspecting": ["describe"],
    "models.model": ["Model"],
    "results": ["Explanation", "Explanations", "Run"],
}

if TYPE_CHECKING:
    from interp.adopt.inspecting import describe as describe
    from interp.api.analysing import analyze as analyze
    from interp.api.benchmarking import benchmark as benchmark
    from interp.api.demo import demo as demo
    from interp.api.explaining import explain as explain
    from interp.api.models import import_weights as import_weights
    from interp.api.models import load as load
    from interp.api.models import save as save
    from interp.api.models import vocabulary as vocabulary
    from interp.api.models import wrap as wrap
    from interp.api.planting import plant as plant
    from interp.api.repairing import repair as repair
    from interp.api.reporting import write_benchmark_report as write_benchmark_report
    from interp.api.reporting import write_report as write_report
    from interp.api.training import train as train
    from interp.data.signals.windows import Windows as Windows
    from interp.data.sources import Data as Data
    from interp.errors import InterpError as InterpError
    from interp.measures.protocol import Block as Block
    from interp.measures.protocol import Measure as Measure
    from interp.measures.protocol import Totals as Totals
    from interp.methods.protocol import Cases as Cases
    from interp.methods.protocol import Method as Method
    from interp.models.model import Model as Model
    from interp.results import Explanation as Explanation
    from interp.results import Explanations as Explanations
    from interp.results import Run as Run


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version("attn-interp")
    for home, names in _HOMES.items():
        if name in names:
            with warnings.catch_warnings():  # SciPy adds filters when it is imported.
                return getattr(import_module(f"interp.{home}"), name)
    raise AttributeError(f"module 'interp' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(name for names in _HOMES.values() for name in names)
