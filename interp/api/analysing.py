"""Analysing a data set."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import torch

from interp.data.labels import class_indices
from interp.data.sources import as_data, read_dataset
from interp.engine.options import Options
from interp.errors import settings_of
from interp.files import PathLike
from interp.methods.protocol import Method
from interp.methods.registry import find_methods
from interp.models.model import Model, require_model
from interp.progress import Progress, silent
from interp.report.pages import require_formats
from interp.report.run_page import write_run_report
from interp.results import Run
from interp.study.analysis import Analysis, Plan
from interp.study.store import Store

METHODS = ("attention", "ig", "grad-x-input", "loo", "random")


@torch.inference_mode(False)
def analyze(
    model: Model,
    data: Any,
    out: PathLike | None = None,
    *,
    methods: str | Iterable[str | Method] = METHODS,
    limit: int | None = None,
    sample: int | None = 100,
    formats: Sequence[str] = (),
    overwrite: bool = False,
    progress: Progress = silent,
    command: str | None = None,
    **options: Any,
) -> Run:
    """Measure agreement, faithfulness and the attention itself, and write the run folder.

    Costly measures run on `sample` texts; None means all. The same call carries on an interrupted
    run. `options` are those of `explain`.
    """
    require_model(model)
    require_formats(formats)
    plan = Plan(find_methods(methods), settings_of(Options, options), limit, sample)
    source = as_data(data)
    dataset = read_dataset(source, "test")
    analysis = Analysis(model, dataset, class_indices(dataset, model.classes, source.labels), plan)
    folder = (
        Path("reports", f"{model.name}-{Path(dataset.name).stem}") if out is None else Path(out)
    )
    store, run = Store(folder, analysis.identity), Run(folder)
    with store.claimed(overwrite):
        analysis.run(store, progress, command)
        del analysis  # The engine's buffers make room for the report's.
        progress("Report", 0, 1)
        run.advice = write_run_report(run, folder, formats)
        progress("Report", 1, 1)
    return run
