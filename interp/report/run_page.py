"""The report of one run."""

from collections.abc import Mapping, Sequence
from typing import Any

from interp.outputs import Draft
from interp.records import Nouns
from interp.report import explorer
from interp.report.figures.theme import Sheet, themed
from interp.report.methods_paragraph import describe_methods
from interp.report.pages import write_page
from interp.report.sections import section_modules
from interp.report.view import View


@themed()
def run_figures(view: View) -> dict[str, Sheet | None]:
    return {
        draw.__name__.replace("_", "-"): draw(view)
        for section in section_modules(view.summary)
        for draw in getattr(section, "FIGURES", ())
    }


def write_run_report(view: View, draft: Draft, formats: Sequence[str]) -> list[str]:
    context = {"s": view.summary, "view": view, "n": view.nouns, "explorer": _explorer(view)}
    for section in section_modules(view.summary):
        context |= section.context(view) if hasattr(section, "context") else {}
    methods = describe_methods(view.summary)
    texts = {"methods.txt": methods.as_text(), "methods.tex": methods.as_latex()}
    return write_page(
        draft, "run.html", run_figures(view), formats, texts, methods=methods, **context
    )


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
