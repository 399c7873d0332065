"""The toy set and both bundled models, from nothing to a report."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from interp.api.analysing import analyze
from interp.api.models import load, train
from interp.api.reporting import write_report
from interp.data import builtin
from interp.files import PathLike
from interp.models.checkpoint import BUNDLED
from interp.progress import Progress, silent
from interp.results import Run

REVIEWS, SAMPLE = 200, 25


class Demo(NamedTuple):
    runs: list[Run]
    comparison: Path


def demo(
    out: PathLike = "reports/demo", *, overwrite: bool = False, progress: Progress = silent
) -> Demo:
    """Write a run folder for each model into `out`, and a comparison of the two IMDB models."""

    def labelled(name: str) -> Progress:
        return lambda task, done, total: progress(f"{name}: {task.lower()}", done, total)

    toy = replace(
        train("bilstm-dot", "toy", device="cpu", progress=labelled("toy")), name="toy-bilstm"
    )
    reviews = builtin.imdb("test")
    jobs = [(toy, builtin.toy()), *((load(name), reviews) for name in BUNDLED)]
    runs = [
        analyze(
            model,
            data,
            Path(out, model.name),
            methods=("attention", "ig"),
            limit=REVIEWS,
            sample=SAMPLE,
            overwrite=overwrite,
            progress=labelled(model.name),
            command="interp demo",
        )
        for model, data in jobs
    ]
    return Demo(
        runs, write_report(*runs[1:], out=Path(out, "comparison"), overwrite=overwrite).page
    )
