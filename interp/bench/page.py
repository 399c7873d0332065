"""The benchmark report."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from interp.bench import answers, timings
from interp.bench.changes import changes_between
from interp.bench.figures import benchmark_figures
from interp.files import write_text
from interp.outputs import Draft
from interp.report.pages import write_page
from interp.report.text import as_csv

CSV = "timings.csv"


def write_benchmarks(
    runs: Mapping[str, pd.DataFrame], draft: Draft, left_out: Sequence[str] = ()
) -> list[str]:
    """`runs` are by their files' names. The first and the last are compared."""
    names, tables = list(runs), [run.assign(file=name) for name, run in runs.items()]
    every = pd.concat(tables, ignore_index=True)
    # A subject's figures come from one file: the last that has it.
    newest = every.groupby(timings.SUBJECT)["file"].transform("last")
    drawn = every[every["file"] == newest]
    changes = changes_between(tables[0], tables[-1]) if len(runs) > 1 else None
    cases = answers.every_case(every)
    write_text(draft.path / CSV, as_csv(cases))
    return write_page(
        draft,
        "benchmarks.html",
        benchmark_figures(drawn, changes.ours if changes else None),
        (),
        files=names,
        drawn_from=_records(drawn[[*timings.SUBJECT, "file"]].drop_duplicates()),
        jobs=_records(pd.concat(map(_jobs, tables))),
        machines=_records(every.drop_duplicates(["file", "device"])),
        crossovers=answers.crossovers(timings.cuda_against_cpu(drawn)),
        fastest=[grid for name, run in runs.items() for grid in answers.fastest(run, name)],
        changes=changes,
        cases=_records(cases),
        left_out=left_out,
        subject_name=answers.subject_name,
    )


def _jobs(table: pd.DataFrame) -> pd.DataFrame:
    """Of one file, since a ratio is fair only within one run."""
    jobs = table[(table["contender"] == timings.OURS) & ~table["suite"].isin(timings.MODULES)]
    best = timings.over_fastest_peer(table)
    return jobs.merge(best[[*timings.CASE, "peer", "speedup"]], "left")


def _records(table: pd.DataFrame) -> list[dict[str, Any]]:
    return list(table.astype(object).where(table.notna(), None).to_dict("records"))
