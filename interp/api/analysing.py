"""Analysing a data set."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from interp import defaults
from interp.api.entry import entry_point
from interp.data.sources import as_data
from interp.engine.options import BaselineName, EngineName, FillName, Options, TargetName
from interp.files import PathLike
from interp.measures.groups import Groups
from interp.measures.protocol import Measure
from interp.measures.registry import with_own
from interp.methods.protocol import Method
from interp.methods.registry import find_methods
from interp.models.model import Model, require_model
from interp.progress import Progress, silent
from interp.report.pages import require_formats
from interp.report.run_page import write_run_report
from interp.report.view import View
from interp.results import Run
from interp.runs.analysis import Analysis
from interp.runs.plan import Plan, Sample
from interp.runs.store import Store
from interp.runs.summary import Summary


@entry_point
def analyze(
    model: Model,
    data: Any,
    out: PathLike | None = None,
    *,
    methods: str | Iterable[str | Method] = defaults.ANALYZE_METHODS,
    measures: Iterable[Measure] = (),
    limit: int | None = None,
    sample: Sample = defaults.SAMPLE,
    by: str | None = None,
    formats: Sequence[str] = (),
    overwrite: bool = False,
    progress: Progress = silent,
    command: str | None = None,
    steps: int | None = Options.steps,
    tolerance: float = Options.tolerance,
    max_nodes: int = Options.max_nodes,
    baseline: BaselineName = Options.baseline,
    target: TargetName = Options.target,
    target_class: int | str | None = Options.target_class,
    against: int | str | None = Options.against,
    engine: EngineName = Options.engine,
    device: str = Options.device,
    seed: int = Options.seed,
    span: int | None = Options.span,
    fill: FillName | None = Options.fill,
) -> Run:
    """Measure agreement, faithfulness and the attention itself, and write the run folder.

    Costly methods and measures run on `sample` texts: by default as many as settle the verdict,
    and with None on all. `measures` are the user's own, beside the built-in ones. The same call
    carries on an interrupted run.
    """
    options = Options.among(locals())
    require_model(model)
    model = model.with_removal(span, fill)
    require_formats(formats)
    chosen, source = find_methods(methods), as_data(data)
    reserved = [*Summary.__annotations__, "windows", "examples", "tokens", "confusion", Groups.name]
    every_measure = with_own(measures, reserved, model.domain.name)
    corpus = model.domain.read(source, "test")
    model = model.for_data(corpus)
    corpus = model.task.labelled(corpus, model.classes)
    if by is not None:
        names = [each.name for each in every_measure]
        every_measure.insert(names.index("predictions") + 1, Groups(corpus, by))
    plan = Plan(chosen, every_measure, options, limit, sample)
    analysis = Analysis(
        model, corpus, model.task.truths(corpus, model.classes, source.labels), plan, progress
    )
    folder = Path("reports", f"{model.name}-{Path(corpus.name).stem}") if out is None else Path(out)
    store, run = Store(folder, analysis.identity, [source.path]), Run(folder)
    reuse = not analysis.has_own_code
    with store.claimed(overwrite), store.writing(overwrite, reuse) as (blocks, draft):
        results = run if blocks is store and store.is_finished() else Run(draft.path)
        if results is not run:
            analysis.run(blocks, draft.path, progress, command)
        del analysis  # The engine's buffers make room for the report's.
        progress("Report", 0, 1)
        run.advice = write_run_report(View(results.summary, results.tables), draft, formats)
        progress("Report", 1, 1)
    return run
