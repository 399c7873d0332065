"""Reports from run folders alone."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from interp.bench.page import CSV, write_benchmarks
from interp.bench.timings import read_results
from interp.errors import InterpError, blaming
from interp.files import PathLike, distinct_names, require_apart
from interp.outputs import Draft, drafting
from interp.report.comparison_page import write_comparison
from interp.report.pages import PAGE, require_formats
from interp.report.run_page import write_run_report
from interp.report.view import View
from interp.results import Run
from interp.runs.comparison import Comparison
from interp.runs.conclusion import Conclusion
from interp.runs.folders import claimed_for_report, locked, write_json
from interp.runs.pooling import PooledVerdict
from interp.runs.reading import MANIFEST, read_versioned


class Report(NamedTuple):
    """`advice` names fonts to install, if the figures lack any. The rest is for comparisons."""

    page: Path
    advice: list[str]
    pooled: Sequence[PooledVerdict] = ()
    conclusion: Conclusion | None = None


def write_report(
    *runs: Run | PathLike,
    out: PathLike | None = None,
    formats: Sequence[str] = (),
    names: Sequence[str] = (),
    overwrite: bool = False,
) -> Report:
    """One run's report, by default in its own folder, or a comparison of several.

    `names` are what a comparison calls its runs.
    """
    require_formats(formats)
    if not runs:
        raise InterpError("Give at least one run folder.")
    if names and not len(names) == len(set(names)) == len(runs) > 1:
        raise InterpError("`names=` is for a comparison, and needs a different name for each run.")
    opened = [run if isinstance(run, Run) else Run(run) for run in runs]
    sources = [read_versioned(run.folder / MANIFEST) for run in opened if run.summary]
    first = opened[0]
    folder = Path(out or (first.folder if len(opened) == 1 else "reports/comparison"))
    with blaming(f"Could not write the report into {folder}", "Check it and the run folders."):
        comparison = Comparison(opened, names) if len(opened) > 1 else None
        in_place = comparison is None and folder.resolve() == first.folder.resolve()
        claim = (
            _in_place(folder, overwrite)
            if in_place
            else claimed_for_report(folder, sources, overwrite)
        )
        with claim as draft:
            if comparison is None:
                view = View(first.summary, first.tables)
                return Report(folder / PAGE, write_run_report(view, draft, formats))
            write_json(draft.path / "comparison.json", comparison.summary)
            advice = write_comparison(comparison, draft, formats)
            found = comparison.summary
            return Report(folder / PAGE, advice, found["pooled"], found["conclusion"])


@contextmanager
def _in_place(run_folder: Path, overwrite: bool) -> Iterator[Draft]:
    with locked(run_folder), drafting(run_folder, overwrite) as draft:
        yield draft


def write_benchmark_report(
    *files: PathLike, out: PathLike = "reports/benchmarks", overwrite: bool = False
) -> Report:
    """A page and figures from the JSON that `pytest --benchmark-json` wrote."""
    if not files:
        raise InterpError("Give at least one benchmark file.")
    paths, folder = [Path(file) for file in files], Path(out)
    runs = dict(zip(distinct_names(paths), map(read_results, paths), strict=True))
    require_apart([folder / PAGE, folder / CSV], paths)
    contents = [hashlib.sha256(path.read_bytes()).hexdigest() for path in paths]
    with claimed_for_report(folder, contents, overwrite) as draft:
        return Report(folder / PAGE, write_benchmarks(runs, draft))
