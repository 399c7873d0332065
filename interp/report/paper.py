"""What a paper needs of one run or several: a paragraph, captions and references, in LaTeX too."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from interp.measures import levels
from interp.report.exports import latex_text
from interp.report.methods_paragraph import Methods, describe_methods
from interp.runs import wording
from interp.runs.cautions import setup_faults
from interp.runs.summary import Summary

_PATTERNS = {
    "uniform": "is uniform, so the answer is no, whatever its scores.",
    "position": "depends on position alone, so the answer is no, whatever its scores.",
}
_DECIDER = "overlooks a {unit} that decides too many predictions for a yes."
_FIGURE = r"""\begin{figure*}[tbp]
\centering
\includegraphics[width=\linewidth,height=0.8\textheight,keepaspectratio]{figures/%s}
\caption{%s}
\label{fig:attention-%s}
\end{figure*}
"""
_DOCUMENT = r"""%% Compile with pdflatex, then bibtex, and then pdflatex twice.
\documentclass{article}
\usepackage{graphicx}
\begin{document}
%s
\bibliographystyle{plain}
\bibliography{methods}
\end{document}
"""


@dataclass(frozen=True)
class Paper:
    """`summaries` go by the runs' names."""

    summaries: Mapping[str, Summary]
    examples_rule: str = ""

    @cached_property
    def methods(self) -> Methods:
        return describe_methods(self.summaries)

    def _caption(self, template: str, *more: str) -> str:
        first = next(iter(self.summaries.values()))
        runs = self.summaries.items()
        disclosed = [wording.repair_note(name) for name, each in runs if wording.is_repaired(each)]
        return " ".join([wording.nouns_of(first).fill(template), *more, *disclosed])

    def _further_grounds(self) -> list[str]:
        """For the verdicts that recall and blind spots alone do not account for."""
        grounds = defaultdict(list)
        for name, summary in self.summaries.items():
            verdict = summary["verdict"]
            if verdict["earlier_rule"] or verdict["level"] not in ("partly", "unfaithful"):
                continue
            recall, blind_spots = (verdict["recall"]["mean"], verdict["blind_spots"]["mean"])
            if pattern := summary["influence"]["pattern"]:
                grounds[_PATTERNS[pattern]].append(name)
            elif levels.level_of(recall or 0, blind_spots or 0) == "faithful":
                grounds[wording.nouns_of(summary).fill(_DECIDER)].append(name)
        return [f"The attention of {wording.joined(own)} {why}" for why, own in grounds.items()]

    @property
    def table_caption(self) -> str:
        first, notes = next(iter(self.summaries.values())), self._further_grounds()
        if fill := first["settings"]["fill"]:
            notes.append(f"The figures are for steps replaced by {wording.FILLS[fill]}.")
        if wording.has_values(first):
            notes.append(f"The error is that of the {wording.explained(first)}.")
        if any(each["verdict"]["borderline"] for each in self.summaries.values()):
            notes.append("Where two answers stand, the tests allow both.")
        if any(each["verdict"]["earlier_rule"] for each in self.summaries.values()):
            notes.append("An earlier rule's figures cannot be compared with the others.")
        if broken := [name for name, each in self.summaries.items() if setup_faults(each)]:
            notes.append(f"The report on {wording.joined(broken)} warns of a faulty set-up.")
        return self._caption(
            "Is the attention faithful? Recall is how well it finds the {units} that matter, from "
            "0 (random) to 1 (best). Blind spots are {examples} in which it overlooks the "
            "most influential {unit}. "
            f"Yes needs a recall of {levels.GOOD_RECALL} and under {levels.FEW_BLIND_SPOTS:.0%} "
            f"blind spots; no is a recall under {levels.POOR_RECALL}, or "
            f"{levels.MANY_BLIND_SPOTS:.0%} blind spots. Ranges are 95% intervals, from each "
            "run's own sample.",
            *notes,
        )

    @property
    def figure_caption(self) -> str:
        return self._caption(
            "Recall and blind spots of the attention, with 95% intervals. Recall is how well it "
            "finds the {units} that matter. Blind spots are {examples} in which it overlooks "
            "the most influential {unit}. The verdict is at best the worse of the two.",
            *self._further_grounds(),
        )

    @property
    def examples_caption(self) -> str:
        reference = wording.method_name(next(iter(self.summaries.values()))["reference"])
        shades = "Shades are relative to each {example}'s largest score."
        return f"Attention beside {reference}. {self._caption(shades, self.examples_rule)}"

    def files(self, figures: Mapping[str, object]) -> dict[str, str]:
        """By their names in the report's folder."""
        captions = {"verdict": self.figure_caption}
        captions |= dict.fromkeys(("token-heat-maps", "window-maps"), self.examples_caption)
        floats = {
            f"figures/{name}.tex": _FIGURE % (name, latex_text(caption), name)
            for name, caption in captions.items()
            if figures.get(name)
        }
        parts = ["methods.tex", "tables/verdict.tex", *floats]
        return floats | {
            "methods.txt": self.methods.as_text(),
            "methods.tex": self.methods.as_latex(),
            "methods.bib": "\n".join(work.as_bibtex() for work in self.methods.works),
            "methods.example.tex": _DOCUMENT % "\n".join(f"\\input{{{part}}}" for part in parts),
        }
