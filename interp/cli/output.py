"""Messages, tables and progress bars."""

import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext

from rich import progress as bars
from rich.console import Console
from rich.table import Table
from rich.text import Text

from interp.progress import Progress
from interp.report.text import one_line

FIRST_ESTIMATE_SECONDS, LOG_SECONDS = 10, 60


def console(stderr: bool = False) -> Console:
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def say(*lines: object, stderr: bool = False) -> None:
    """Unwrapped, so that a path or a command can be copied."""
    for line in lines:
        print(one_line(str(line)), file=sys.stderr if stderr else sys.stdout, flush=True)


def time_left(seconds: float, done: int, to_do: int) -> str:
    if done <= 0 or to_do <= 0:
        return ""
    left = seconds / done * to_do
    return f"about {left / 60:,.0f} min left" if left >= 90 else f"about {max(left, 1):.0f} s left"


@contextmanager
def progress_bar() -> Iterator[Progress]:
    """A bar on a terminal; in a log, a line for each new task, and for a slow one an estimate."""
    errors = console(stderr=True)
    columns = (
        bars.SpinnerColumn(),
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.TaskProgressColumn(),
        bars.TimeElapsedColumn(),
        bars.TextColumn("{task.fields[left]}"),
    )
    bar = bars.Progress(*columns, console=errors, transient=True)
    row = bar.add_task("Starting", total=None, left="")
    start, done_at_start, told = 0.0, 0, 0.0

    def report(task: str, done: int, total: int) -> None:
        nonlocal start, done_at_start, told
        now = time.monotonic()
        if one_line(task) != bar.tasks[0].description:
            start, done_at_start, told = now, done, now - LOG_SECONDS + FIRST_ESTIMATE_SECONDS
            bar.reset(row, description=one_line(task))
            if not errors.is_terminal:
                say(task, stderr=True)
        left = time_left(now - start, done - done_at_start, total - done)
        bar.update(row, completed=done, total=total, left=left)
        if left and not errors.is_terminal and now - told > LOG_SECONDS:
            say(f"  {done:,} of {total:,}; {left}", stderr=True)
            told = now

    with bar if errors.is_terminal else nullcontext():
        yield report


def show_table(console: Console, columns: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    table = Table(box=None, pad_edge=False)
    for index, column in enumerate(columns):
        table.add_column(Text(column), justify="right" if index else "left", overflow="fold")
    for row in rows:
        table.add_row(*(Text(one_line(cell)) for cell in row))
    console.print(table)
