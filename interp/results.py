"""What `explain` and `analyze` return: results that show themselves."""

from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from interp import limits
from interp.data.spans import spans
from interp.errors import InterpError
from interp.files import PathLike
from interp.measures.tables import Tables
from interp.records import TEXT_NOUNS, Convergence, Nouns, Reading, TextVerdict
from interp.report import palette
from interp.report.methods_paragraph import describe_methods
from interp.report.pages import PAGE, render
from interp.report.passages import Passage
from interp.report.text import one_line
from interp.report.traces import Traces
from interp.report.view import View
from interp.runs import wording
from interp.runs.migrations import migrated_examples
from interp.runs.reading import read_summary
from interp.runs.summary import Summary, Verdict

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from interp.report.figures.theme import Sheet

NOTEBOOK_TEXTS = 20


@dataclass(frozen=True, eq=False, repr=False)
class Explanation:
    """`predictions` and `explained` index `classes`. Methods in `signed` have signed scores.

    `sentences` numbers each token's sentence, for a hierarchical model. `model` is the model's
    name, `target` what the signed scores explain, and `outputs` how the model's were read.
    `verdict`, if it was asked for, says whether the attention map can be printed.

    A regressor has `values` in `unit`, and no `probabilities`. For a window of signals, `text` is
    its name, and `signal` and `channel_scores` are [steps, channels].
    """

    model: str
    repaired: bool
    target: str
    text: str
    tokens: list[str]
    unknown: NDArray[np.bool_]
    truncated: int
    classes: tuple[str, ...]
    logits: NDArray[np.float32]
    probabilities: NDArray[np.float64] | None
    values: NDArray[np.float32] | None
    unit: str
    signal: NDArray[np.float32] | None
    channels: tuple[str, ...]
    channel_scores: dict[str, NDArray[np.float32]]
    predictions: tuple[int, ...]
    task: str
    outputs: str
    notes: tuple[str, ...]
    explained: int
    against: int | None
    scores: dict[str, NDArray[np.float32]]
    signed: frozenset[str]
    padding_attention: float
    convergence: Convergence | None
    sentences: NDArray[np.int64] | None
    verdict: TextVerdict | None
    nouns: Nouns

    @property
    def prediction(self) -> int | None:
        """The most probable class; None if a multi-label model gives the text no label."""
        return self.predictions[0] if self.predictions else None

    @property
    def spans(self) -> list[tuple[int, int]] | None:
        """Each token's start and end in `text`. None if the tokenizer changed more than case."""
        return spans(self.text, self.tokens) if self.signal is None else None

    @property
    def sides(self) -> tuple[str, str]:
        """What a positive and a negative score stand for."""
        return self.passage.sides.labels

    @cached_property
    def passage(self) -> Passage | Traces:
        """As pages and figures shade it."""
        title = f"Predicted {self.outcome}"
        title = f"{wording.REPAIRED_MODEL}. {title}" if self.repaired else title
        sides = palette.sides(self.classes, self.explained, self.task, self.against)
        answer = one_line(wording.text_answer(self.verdict, self.nouns)) if self.verdict else ""
        if self.signal is not None:
            scores = self.scores, self.channel_scores
            return Traces(title, self.signal, self.channels, *scores, self.signed, sides, answer)
        shading = self.scores, self.signed, sides, self.unknown, self.sentences
        return Passage(title, self.text, self.tokens, *shading, answer)

    @property
    def outcome(self) -> str:
        """The prediction in words."""
        if self.probabilities is None:
            output, value = self.classes[self.explained], self.logits[self.explained]
            return one_line(wording.value_outcome(output, value, self.unit))
        given = {index: self.probabilities[index] for index in self.predictions}
        return one_line(wording.outcome(self.classes, given))

    @property
    def reading(self) -> Reading:
        counts = len(self.tokens), self.truncated, int(self.unknown.sum())
        return Reading(*counts, self.padding_attention, self.convergence)

    def to_frame(self) -> pd.DataFrame:
        """A row a token, and a column a method. A step has columns for its channels too."""
        if self.signal is not None:
            by_channel = {"value": self.signal, **self.channel_scores}
            more = {
                f"{kind}: {name}": each[:, at]
                for kind, each in by_channel.items()
                for at, name in enumerate(self.channels)
            }
            return pd.DataFrame(self.scores | more).rename_axis("position")
        columns = {"token": self.tokens, "unknown": self.unknown, **self.scores}
        if self.sentences is not None:
            columns["sentence"] = self.sentences
        return pd.DataFrame(columns).rename_axis("position")

    def to_dict(self) -> dict[str, Any]:
        """Plain values, fit for JSON."""
        hidden = ("signed", "nouns")
        fields = {name: value for name, value in asdict(self).items() if name not in hidden}
        fields |= {"prediction": self.prediction, "spans": self.spans}
        for key in ("scores", "channel_scores"):
            fields[key] = {name: scores.tolist() for name, scores in fields[key].items()}
        return {
            name: value.tolist() if isinstance(value, np.ndarray) else value
            for name, value in fields.items()
        }

    def figure(self, width: float | None = None, ax: Axes | None = None) -> Figure:
        """The text shaded by each method: `width` inches wide, or fitted into the axes `ax`."""
        return Explanations([self]).figure(width, ax)

    def __repr__(self) -> str:
        methods = ", ".join(self.scores)
        length = wording.counted(len(self.tokens), self.nouns.forms["position"])
        return f"<Explanation: {length}, {self.outcome}, by {methods}>"

    def _repr_html_(self) -> str:
        return render("explanations.html", texts=[self])


class Explanations(list[Explanation]):
    def to_frame(self) -> pd.DataFrame:
        """A row a token, as in a run's tokens table."""
        frames = [text.to_frame() for text in self]
        return pd.concat(frames, keys=range(len(self)), names=["example"]).reset_index()

    def to_html(self) -> str:
        """A whole page that needs no other file."""
        nouns = self[0].nouns if self else TEXT_NOUNS
        return render("explanations_page.html", texts=self, n=nouns.forms)

    def figure(self, width: float | None = None, ax: Axes | None = None) -> Figure:
        from interp.report.figures import signals, tokens

        if width is not None and (ax is not None or not 1.5 <= width <= 40):
            raise InterpError("Give `width=`, from 1.5 to 40 inches, or else `ax=`.")
        passages: list[Any] = [each.passage for each in self]
        if self and self[0].signal is not None:
            if sum(len(each.scores) for each in self) > limits.FIGURE_PANELS:
                raise InterpError(
                    f"A figure holds up to {limits.FIGURE_PANELS} windows over all its methods. "
                    "Use HTML."
                )
            on_sheet: Any
            on_axes: Any
            on_sheet, on_axes = signals.trace_maps, signals.draw_trace_maps
        else:
            cells = sum(len(text.tokens) * len(text.scores) for text in self)
            if cells > limits.FIGURE_TOKENS or not 0 < len(self) <= limits.FIGURE_TEXTS:
                raise InterpError(
                    f"A figure holds up to {limits.FIGURE_TEXTS} texts, and "
                    f"{limits.FIGURE_TOKENS:,} tokens over all methods. Use HTML."
                )
            on_sheet, on_axes = tokens.heat_maps, tokens.draw_heat_maps
        if ax is None:
            return on_sheet(passages, width)
        on_axes(ax, passages)
        return cast("Figure", ax.get_figure(root=True))

    def _repr_html_(self) -> str:
        shown, rest = (
            render("explanations.html", texts=self[:NOTEBOOK_TEXTS]),
            self[NOTEBOOK_TEXTS:],
        )
        return f"{shown}<p>and {len(rest):,} more</p>" if rest else shown


def _table(name: str) -> property:
    return property(lambda run: run.table(name), doc=f"The DataFrame in {name}.parquet.")


class Run:
    """A run folder. `Run(path)` opens one that was made earlier."""

    examples = _table("examples")
    tokens = _table("tokens")
    agreement = _table("agreement")
    faithfulness = _table("faithfulness")
    randomisation = _table("randomisation")
    words = _table("words")
    cues = _table("cues")
    channels = _table("channels")

    def __init__(self, folder: PathLike) -> None:
        self.folder = Path(folder)
        self.tables = Tables(self.folder, migrated_examples)
        self.advice: list[str] = []

    def table(self, name: str) -> pd.DataFrame:
        """Any measure's table. One that the run did not make is empty."""
        return self.tables.whole(name) if name in self.summary["tables"] else pd.DataFrame()

    @cached_property
    def summary(self) -> Summary:
        return read_summary(self.folder)

    @property
    def verdict(self) -> Verdict:
        return self.summary["verdict"]

    @property
    def cautions(self) -> list[str]:
        """What to know before relying on the verdict."""
        return self.summary["cautions"]

    @property
    def methods_paragraph(self) -> str:
        """What was done, for a paper, with its references."""
        return describe_methods({self.summary["model"]["name"]: self.summary}).as_text()

    @property
    def page(self) -> Path:
        return self.folder / PAGE

    def figures(self) -> dict[str, Sheet]:
        """The report's Matplotlib figures, by name."""
        from interp.report.run_page import run_figures

        sheets = run_figures(View(self.summary, self.tables))
        return {name: sheet for name, sheet in sheets.items() if sheet is not None}

    def __repr__(self) -> str:
        return f"<Run {self.folder}: {self.verdict['headline']}>"

    def _repr_html_(self) -> str:
        return render("run_card.html", s=self.summary, page=str(self.page))
