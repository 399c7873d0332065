"""Messages, tables and progress bars."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext

from rich import progress as bars
from rich.console import Console
from rich.table import Table
from rich.text import Text

from interp.progress import Progress
from interp.report.text import one_line


def console(stderr: bool = False) -> Console:
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def say(*lines: object, stderr: bool = False) -> None:
    """Unwrapped, so that a path or a command can be copied."""
    for line in lines:
        print(one_line(str(line)), file=sys.stderr if stderr else sys.stdout, flush=True)


@contextmanager
def progress_bar() -> Iterator[Progress]:
    """A bar on a terminal; in a log, a line for each new task."""
    errors = console(stderr=True)
    columns = (
        bars.SpinnerColumn(),
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.TaskProgressColumn(),
        bars.TimeElapsedColumn(),
    )
    bar = bars.Progress(*columns, console=errors, transient=True)
    row = bar.add_task("Starting", total=None)

    def report(task: str, done: int, total: int) -> None:
        if one_line(task) != bar.tasks[0].description:
            bar.reset(row, description=one_line(task))
            if not errors.is_terminal:
                say(task, stderr=True)
        bar.update(row, completed=done, total=total)

    with bar if errors.is_terminal else nullcontext():
        yield report


def show_table(console: Console, columns: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    table = Table(box=None, pad_edge=False)
    for index, column in enumerate(columns):
        table.add_column(Text(column), justify="right" if index else "left", overflow="fold")
    for row in rows:
        table.add_row(*(Text(one_line(cell)) for cell in row))
    console.print(table)
