"""The toy set and the bundled models, from nothing to a report."""

from pathlib import Path
from typing import NamedTuple

from interp.api.analysing import analyze
from interp.api.models import load
from interp.api.reporting import write_report
from interp.data import builtin
from interp.data.sources import EVENTS
from interp.files import PathLike
from interp.progress import Progress, silent
from interp.results import Run

REVIEWS, SAMPLE = 100, 40


class Demo(NamedTuple):
    runs: list[Run]
    comparison: Path


def demo(
    out: PathLike = "reports/demo", *, overwrite: bool = False, progress: Progress = silent
) -> Demo:
    """Write a run folder for each model into `out`, and a comparison of the two IMDB models."""

    def labelled(name: str) -> Progress:
        return lambda task, done, total: progress(f"{name}: {task.lower()}", done, total)

    reviews = builtin.imdb("test")
    jobs = {
        "toy-bilstm": builtin.toy(),
        "imdb-bilstm": reviews,
        "imdb-bigru": reviews,
        "events-bilstm": EVENTS,
    }
    runs = [
        analyze(
            load(name),
            data,
            Path(out, name),
            methods=("attention", "ig"),
            limit=REVIEWS,
            sample=SAMPLE,
            overwrite=overwrite,
            progress=labelled(name),
            command="interp demo",
        )
        for name, data in jobs.items()
    ]
    return Demo(
        runs, write_report(*runs[1:3], out=Path(out, "comparison"), overwrite=overwrite).page
    )
