"""Which examples a report shows. Each is chosen by a rule that the page states."""

from dataclasses import replace
from typing import NamedTuple

import pandas as pd

from interp.report.passages import Passage
from interp.report.pictures import passages, traces
from interp.report.traces import Traces
from interp.report.view import View, outcome_of
from interp.runs.wording import number

FIRST_SCREEN_TOKENS, PRINTED_TOKENS = 26, 70
QUARTILES = {"lower quartile": 0.25, "median": 0.5, "upper quartile": 0.75}
USUAL_LENGTH = 50


class Shown(NamedTuple):
    example: int
    heading: str
    note: str
    picture: Passage | Traces


def _judged(view: View) -> pd.DataFrame:
    """The rows of the table `influence` that the verdict rests on, by example."""
    if "influence" not in view.summary["tables"]:
        return pd.DataFrame()
    table = view.tables["influence"]
    return table[table["counted"]].set_index("example")


def _at_quantile(judged: pd.DataFrame, quantile: float) -> int:
    return int((judged["recall"] - judged["recall"].quantile(quantile)).abs().idxmin())


def _unjudged(view: View) -> list[int]:
    """Where there is no recall to choose by: those nearest a usual length, each class in turn."""
    texts = view.scored_examples.drop_duplicates("text")
    nearest = texts.loc[(texts["length"] - USUAL_LENGTH).abs().sort_values(kind="stable").index]
    return list(nearest.groupby("explained").cumcount().sort_values(kind="stable").index[:3])


def _picture(view: View, example: int, most: int, marked: int | None = None) -> Passage | Traces:
    if view.has_signals:
        return traces(view, [example], marked)[0]
    return passages(view, [example], most, marked)[0]


def _facts(view: View, example: int) -> str:
    outcome = outcome_of(view.tables.analysed.loc[example], view.summary["model"])
    return f"Predicted {outcome}."


def first_screen(view: View) -> list[Shown]:
    """The example with the median recall, and the worst blind spot if there is one."""
    judged, nouns = _judged(view), view.nouns
    if judged.empty:
        return [
            Shown(at, "An example", _facts(view, at), _picture(view, at, FIRST_SCREEN_TOKENS))
            for at in _unjudged(view)[:1]
        ]
    blind = judged[judged["blind_spot"] == 1].sort_values(["flips", "change"], ascending=False)
    others = judged.drop(blind.index[:1])
    typical = _at_quantile(others if len(others) else judged, 0.5)
    recall = number(judged["recall"][typical])
    note = f"{_facts(view, typical)} Its recall, {recall}, is near the median."
    picture = _picture(view, typical, FIRST_SCREEN_TOKENS if len(blind) else PRINTED_TOKENS)
    shown = [Shown(typical, f"A typical {nouns['example']}", note, picture)]
    for example, worst in blind[:1].iterrows():
        what = "The dashed step" if view.has_signals else f"“{worst['word']}”"
        does = "decides the prediction" if worst["flips"] else "matters most here"
        note = f"{_facts(view, example)} {what} {does}, but gets little attention."
        heading = f"The worst of {len(blind):,} blind spots" if len(blind) > 1 else "A blind spot"
        picture = _picture(view, example, FIRST_SCREEN_TOKENS, int(worst["position"]))
        shown.append(Shown(example, heading, note, picture))
    return shown


def representative(view: View) -> list[Shown]:
    """To print: those at the three quartiles of recall, so that no one has to pick the best."""
    if (judged := _judged(view)).empty:
        notes = dict.fromkeys(_unjudged(view), "")
    else:
        places = {_at_quantile(judged, share): name for name, share in QUARTILES.items()}
        notes = {at: f"Recall {number(judged['recall'][at])}, the {x}." for at, x in places.items()}
    shown = []
    for example, note in notes.items():
        picture = _picture(view, example, PRINTED_TOKENS)
        note = " ".join(filter(None, [note, _part_shown(picture)]))
        shown.append(Shown(example, picture.title, note, replace(picture, answer=note)))
    return shown


def _part_shown(picture: Passage | Traces) -> str:
    if isinstance(picture, Traces) or not (part := picture.excerpt):
        return ""
    length = len(picture.tokens)
    return (
        f"Tokens {part.start + 1:,} to {part.stop:,} of {length:,}." if len(part) < length else ""
    )


def rule(view: View) -> str:
    """How `representative` chooses, for a caption."""
    nouns = view.nouns
    if _judged(view).empty:
        chosen = f"These {nouns['examples']} were chosen by their length and class alone."
    else:
        chosen = (
            f"These are the {nouns['examples']} at the lower quartile, the median and the upper "
            "quartile of recall."
        )
    if view.has_signals or view.scored_examples["length"].max() <= PRINTED_TOKENS:
        return chosen
    return f"{chosen} Of a longer text, the most shaded {PRINTED_TOKENS} tokens in a row are shown."
