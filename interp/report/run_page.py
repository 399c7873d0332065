"""The report of one run."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from interp.report import explorer
from interp.report.figures.run_figures import run_figures
from interp.report.pages import write_page
from interp.report.wording import details, method_name
from interp.study.explanation import Convergence
from interp.study.run import RunTables


def write_run_report(run: RunTables, folder: Path, formats: Sequence[str]) -> list[str]:
    summary = run.summary
    tracks = [
        explorer.Track(name, method_name(name), kind["signed"], kind["costly"])
        for name, kind in summary["methods"].items()
        if name != "random" and (summary["data"]["sampled"] or not kind["costly"])
    ]
    if "adversarial_jsd" in run.analysed:
        tracks.append(explorer.Track("adversarial", method_name("adversarial"), False, True))
    texts = run.analysed.assign(agreement=run.pair("attention", summary["reference"])["kendall"])
    packed = explorer.pack(texts, run.tokens_of, tracks, summary["model"]["classes"], _facts)
    unconverged = texts.index[~texts["ig_converged"]] if "ig_converged" in texts else []
    context = {"s": summary, "explorer": packed, "unconverged": list(unconverged)}
    return write_page(folder, "run.html", run_figures(run), formats, **context)


def _facts(row: Mapping[str, Any]) -> list[str]:
    convergence = None
    if "ig_nodes" in row:
        convergence = Convergence(*(row[f"ig_{name}"] for name in Convergence.__annotations__))
    counts = (row[name] for name in ("length", "unknown", "truncated", "padding_attention"))
    facts = details(*counts, convergence=convergence)
    if row.get("adversarial_jsd") is not None:
        facts.append(f"adversarial attention {row['adversarial_jsd']:.2f} nats away")
    return facts
