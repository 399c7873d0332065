"""The benchmark report."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from interp.bench import answers, timings
from interp.bench.figures import benchmark_figures
from interp.files import write_text
from interp.report.pages import write_page
from interp.report.text import as_csv

CSV = "timings.csv"


def write_benchmarks(
    runs: Sequence[pd.DataFrame], names: Sequence[str], folder: Path, left_out: Sequence[str] = ()
) -> list[str]:
    """Where files share a case, the last one's figure is shown."""
    table = pd.concat(runs, ignore_index=True).drop_duplicates(
        [*timings.CASE, "contender"], keep="last"
    )
    changes = timings.changes(runs[0], runs[-1])[: None if len(runs) > 1 else 0]
    # A ratio is fair only within one run.
    best = pd.concat(map(timings.over_fastest_peer, runs)).drop_duplicates(
        timings.CASE, keep="last"
    )
    jobs = table[(table["contender"] == timings.OURS) & ~table["suite"].isin(timings.MODULES)]
    jobs = jobs.merge(best[[*timings.CASE, "peer", "speedup"]], "left").astype(object)
    machines = [
        {"file": name, **row}
        for name, run in zip(names, runs, strict=True)
        for row in run.drop_duplicates("device").to_dict("records")
    ]
    cases = answers.every_case(table)
    write_text(folder / CSV, as_csv(cases))
    return write_page(
        folder,
        "benchmarks.html",
        benchmark_figures(table, changes),
        (),
        jobs=jobs.where(jobs.notna(), None).to_dict("records"),
        machines=machines,
        crossovers=answers.crossovers(timings.cuda_against_cpu(table)),
        fastest=answers.fastest(table),
        slower=answers.slower(runs[0], runs[-1]) if len(runs) > 1 else None,
        shared=len(runs[0].merge(runs[-1], on=[*timings.CASE, "contender"])),
        cases=cases.astype(object).where(cases.notna(), None).to_dict("records"),
        left_out=left_out,
        subject_name=answers.subject_name,
    )
