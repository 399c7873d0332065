"""What `explain` and `analyze` return: results that show themselves."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from interp import limits
from interp.errors import InterpError
from interp.files import PathLike
from interp.report import palette, wording
from interp.report.pages import PAGE, render
from interp.study.explanation import ScoredText
from interp.study.run import RunTables

if TYPE_CHECKING:
    from interp.report.figures.theme import Sheet

NOTEBOOK_TEXTS = 20


class Explanation(ScoredText):
    def figure(self) -> "Sheet":
        """A Matplotlib figure of the text, shaded by each method."""
        return Explanations([self]).figure()

    def _repr_html_(self) -> str:
        return render("explanations.html", texts=[self])


class Explanations(list[Explanation]):
    def to_frame(self) -> pd.DataFrame:
        """A row a token, as in a run's tokens table."""
        frames = [text.to_frame() for text in self]
        return pd.concat(frames, keys=range(len(self)), names=["example"]).reset_index()

    def to_html(self) -> str:
        """A whole page that needs no other file."""
        return render("explanations_page.html", texts=self)

    def figure(self) -> "Sheet":
        from interp.report.figures.tokens import Passage, heat_maps

        cells = sum((len(text.tokens) + 50) * len(text.scores) for text in self)
        if not 0 < cells <= limits.FIGURE_TOKENS:
            raise InterpError(
                f"A figure holds up to {limits.FIGURE_TOKENS:,} tokens over all methods. Use HTML."
            )
        passages = [
            Passage(
                f"Predicted {wording.outcome(text)}",
                text.text,
                text.tokens,
                text.scores,
                palette.sides(text.classes, text.explained),
            )
            for text in self
        ]
        return heat_maps(passages, self[0].signed)

    def _repr_html_(self) -> str:
        more = f"<p>and {len(self) - NOTEBOOK_TEXTS:,} more</p>" * (len(self) > NOTEBOOK_TEXTS)
        return render("explanations.html", texts=self[:NOTEBOOK_TEXTS]) + more


class Run(RunTables):
    """A run folder. `Run(path)` opens one that was made earlier."""

    def __init__(self, folder: PathLike) -> None:
        super().__init__(folder)
        self.advice: list[str] = []

    @property
    def page(self) -> Path:
        return self.folder / PAGE

    @property
    def verdict(self) -> dict[str, Any]:
        return self.summary["verdict"]

    def figures(self) -> dict[str, "Sheet"]:
        """The report's Matplotlib figures, by name."""
        from interp.report.figures.run_figures import run_figures

        return {name: sheet for name, sheet in run_figures(self).items() if sheet is not None}

    def __repr__(self) -> str:
        return f"<Run {self.folder}: {self.verdict['headline']}>"

    def _repr_html_(self) -> str:
        return render("run_card.html", s=self.summary, page=str(self.page))
