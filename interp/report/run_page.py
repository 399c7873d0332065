"""The report of one run."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from interp.outputs import Draft
from interp.records import Nouns
from interp.report import examples, explorer
from interp.report.figures.signals import trace_maps
from interp.report.figures.theme import Sheet, themed
from interp.report.figures.tokens import heat_maps, word_matrix
from interp.report.figures.verdicts import verdict_figure
from interp.report.pages import write_page
from interp.report.paper import Paper
from interp.report.pictures import passages
from interp.report.sections import section_modules
from interp.report.view import View
from interp.runs.wording import REPAIRED_MODEL, is_repaired

PAPER_INCHES = 6.5
FIRST = ("influence",)  # Before the explorer.
FOLDED = ("agreement", "faithfulness", "attention_tests", "randomisation", "words", "trust")


@themed()
def run_figures(view: View) -> dict[str, Sheet | None]:
    figures = {
        draw.__name__.replace("_", "-"): draw(view)
        for section in section_modules(view.summary)
        for draw in getattr(section, "FIGURES", ())
    }
    figures["window-maps" if view.has_signals else "token-heat-maps"] = _examples_figure(view)
    figures["verdict"] = verdict_figure({view.summary["model"]["name"]: view.summary})
    for sheet in filter(None, figures.values()) if is_repaired(view.summary) else ():
        sheet.with_footnote(REPAIRED_MODEL)
    return figures


def _is_tiny(view: View) -> bool:
    """Whether one matrix can show all the texts."""
    texts = view.scored_examples
    return len(texts) <= 12 and texts["length"].max() <= 8 and not view.has_signals


def _examples_figure(view: View) -> Sheet | None:
    if view.scored_examples.empty:
        return None
    if _is_tiny(view):
        texts, classes = view.scored_examples, view.summary["model"]["classes"]
        rows = zip(passages(view, texts.index, 8), texts["explained"], strict=True)
        return word_matrix([replace(each, title=classes[explained]) for each, explained in rows])
    pictures: list[Any] = [each.picture for each in examples.representative(view)]
    return trace_maps(pictures) if view.has_signals else heat_maps(pictures, PAPER_INCHES)


def write_run_report(view: View, draft: Draft, formats: Sequence[str]) -> list[str]:
    summary, figures = view.summary, run_figures(view)
    context = {"s": summary, "view": view, "n": view.nouns, "explorer": _explorer(view)}
    for section in section_modules(summary):
        context |= section.context(view) if hasattr(section, "context") else {}
    rule = "These are all the texts." if _is_tiny(view) else examples.rule(view)
    paper = Paper({summary["model"]["name"]: summary}, examples_rule=rule)
    titled = [name for name, measure in summary["measures"].items() if measure["title"]]
    context |= {
        "paper": paper,
        "evidence": examples.first_screen(view),
        "printable": [] if _is_tiny(view) else examples.representative(view),
        "first": [name for name in titled if name in FIRST],
        "open": [name for name in titled if name not in (*FIRST, *FOLDED)],
        "folded": [name for name in titled if name in FOLDED],
    }
    return write_page(draft, "run.html", figures, formats, paper.files(figures), **context)


def _explorer(view: View) -> dict[str, Any]:
    summary, tables, tracks = view.summary, view.tables, []
    for column in tables.tokens_of([]).select_dtypes("floating"):
        if column != "random":  # A measure's column is taken to be of the sample only.
            kind = summary["methods"].get(column, {"signed": False, "costly": True})
            tracks.append(explorer.Track(column, view.name(column), kind["signed"], kind["costly"]))
    tellers = [each.facts for each in section_modules(summary)[::-1] if hasattr(each, "facts")]

    def facts(row: Mapping[str, Any], nouns: Nouns) -> list[str]:
        return [fact for tell in tellers for fact in tell(row, nouns)]

    sources = [explorer.Source(summary["model"]["name"], summary, tables, tables.analysed)]
    least_agreed = tables.pair("attention", summary["reference"])["kendall"].nsmallest(200).index
    content = explorer.content_of(sources, tracks)
    chosen = explorer.choose_texts(sources, tracks, content, [least_agreed])
    return explorer.pack(sources, tracks, chosen, tables.tokens_of(chosen), content, facts)
