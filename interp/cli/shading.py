"""One text or window in the terminal: shaded where it has colours, and else as a table."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from rich.cells import set_cell_size
from rich.console import Console
from rich.text import Text

from interp.cli.output import show_table
from interp.report.passages import Passage
from interp.report.text import one_line
from interp.report.traces import Traces
from interp.runs.wording import method_name

BARS = "▁▂▃▄▅▆▇"
NAME_WIDTH, TABLE_ROWS = 12, 100


def _on(colour: Sequence[int]) -> str:
    return "rgb(20,20,20) on rgb({},{},{})".format(*colour)


def _heading(picture: Passage | Traces, method: str) -> Text:
    heading = Text(method_name(method), "dim")
    for label, colour in picture.legend(method) if method in picture.signed else ():
        heading = Text.assemble(heading, "  ", (one_line(label), _on(colour)))
    return heading


def draw_words(console: Console, passage: Passage) -> None:
    for method in passage.scores:
        line = Text()
        for word in passage.words(method):
            line.append(one_line(word.gap), _on((255, 255, 255)))
            line.append(one_line(word.text), _on(word.on_white))
        console.print(_heading(passage, method), line, sep="\n")


def tabulate_words(console: Console, passage: Passage) -> None:
    rows = [
        [one_line(token), *(f"{scores[at]:z.4f}" for scores in passage.scores.values())]
        for at, token in enumerate(passage.tokens)
    ]
    show_table(console, ["token", *passage.scores], rows)


def draw_traces(console: Console, traces: Traces) -> None:
    """A line of bars for each channel, over the scores' shades."""
    traces = replace(traces, most_columns=max(8, console.width - NAME_WIDTH - 1))
    levels = (traces.heights.mean(2) * (len(BARS) - 1)).round().astype(int)
    for method in traces.scores:
        console.print(_heading(traces, method))
        shades = np.broadcast_to(traces.shades(method), (*levels.shape, 4)).astype(float)
        colours = (255 + (shades[..., :3] - 255) * shades[..., 3:] / 255).round().astype(int)
        for row, has_trace, own, on_white in zip(
            traces.rows, traces.ranges, levels, colours, strict=True
        ):
            line = Text(set_cell_size(one_line(row.name), NAME_WIDTH) + " ")
            for level, colour in zip(own, on_white, strict=True):
                line.append(BARS[level] if has_trace else " ", _on(colour))
            console.print(line)
    _sum_up(console, traces)


def tabulate_traces(console: Console, traces: Traces) -> None:
    traces = replace(traces, most_columns=TABLE_ROWS)
    columns = np.column_stack([traces.by_column(each) for each in traces.scores.values()])
    rows = [
        [traces.steps_of(at).partition(" ")[2], *(f"{score:z.4g}" for score in scores)]
        for at, scores in enumerate(columns)
    ]
    show_table(console, ["step", *traces.scores], rows)
    _sum_up(console, traces)


def _sum_up(console: Console, traces: Traces) -> None:
    peaks = [f"{method_name(method)} at {traces.peak(method)}" for method in traces.scores]
    console.print(Text(f"Largest: {'; '.join(peaks)}."))
    if shares := [f"{name} {share:.0%}" for name, share in traces.top_channels()]:
        console.print(Text(one_line(f"Channels: {', '.join(shares)}.")))
