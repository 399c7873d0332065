"""The `interp` command. Everything heavy is imported inside the command that needs it."""

import atexit
import gc
import io
import sys
from collections.abc import Callable
from typing import Annotated

import typer

import interp
from interp.cli import bench_commands, model_commands, study_commands
from interp.cli.flags import with_flags, with_marked_flags
from interp.cli.groups import with_groups
from interp.errors import InterpError
from interp.spelling import spelling

app = typer.Typer(no_args_is_help=True, rich_markup_mode=None, pretty_exceptions_enable=False)

COMMANDS: dict[str, Callable[..., None]] = {
    "demo": study_commands.demo,
    "train": model_commands.train,
    "import": model_commands.import_,
    "inspect": model_commands.inspect,
    "explain": study_commands.explain,
    "analyze": study_commands.analyze,
    "report": study_commands.report,
    "repair": model_commands.repair,
    "plant": study_commands.plant,
    "bench": bench_commands.bench,
    "bench-report": bench_commands.bench_report,
}
for name, command in COMMANDS.items():
    app.command(name)(with_groups(command))


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"attn-interp {interp.__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Does the attention of a BiLSTM or BiGRU model show what drives its predictions?"""


def program() -> None:
    """The installed command, which has its process to itself."""
    # Importing torch makes a million objects that stay. Searching them for garbage, over and over
    # and again at the exit, would take a fifth of a short command's time.
    gc.set_threshold(*gc.get_threshold()[:2], 200)
    atexit.register(_skip_last_collection)
    main()


def _skip_last_collection() -> None:
    if "triton" not in sys.modules:  # It would print every object that was not collected.
        gc.freeze()


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with spelling(with_marked_flags):
            app(prog_name="interp")
    except (InterpError, OSError, MemoryError) as error:
        from interp.cli.output import say

        if isinstance(error, OSError):
            error = InterpError(
                f"{error}. Check the path, its permissions and the free space, then run it again."
            )
        elif isinstance(error, MemoryError):
            error = InterpError(
                "Out of memory. Lower --max-tokens, or set OMP_NUM_THREADS to fewer threads."
            )
        say(f"Error: {with_flags(str(error))}", stderr=True)
        sys.exit(1)
