"""The commands that explain, analyse and report."""

import json
import shlex
import sys
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, cast

import typer

import interp
from interp import defaults
from interp.cli.arguments import (
    data_of,
    given,
    listed,
    model_of,
    recipe_of,
    split_assignment,
    whole_numbers,
    with_task_of,
)
from interp.cli.flags import with_flags
from interp.cli.groups import (
    NOT_ACHIEVED,
    Arch,
    Checkpoint,
    DataOptions,
    EngineOptions,
    Formats,
    Methods,
    Number,
    OutFolder,
    Overwrite,
    OwnModelOptions,
    RecipeOptions,
    Text,
    Texts,
    WindowOptions,
    option,
)
from interp.errors import InterpError, require_choice
from interp.training.recipes import PLANTED

if TYPE_CHECKING:
    from interp.report.figures.theme import Sheet

REQUIRED_LEVELS = ("faithful", "partly", "unfaithful")  # Each is met by those before it too.


def _show_run(run: interp.Run) -> None:
    from interp.cli.output import console, say
    from interp.cli.terminal import show_verdict

    show_verdict(console(), run.summary)
    say(*run.advice, f"Report: {run.page}")


def demo(out: OutFolder = None, overwrite: Overwrite = False) -> None:
    """Analyse the toy set, IMDB reviews with two bundled models, and some signals."""
    from interp.cli.output import progress_bar, say

    with progress_bar() as progress:
        result = interp.demo(**given(out=out), overwrite=overwrite, progress=progress)
    for run in result.runs:
        _show_run(run)
        say("")
    say(f"Both IMDB models side by side: {result.comparison}")


def explain(
    checkpoint: Checkpoint,
    texts: Annotated[
        Texts, typer.Argument(metavar="TEXT...", help="Each in quotation marks.")
    ] = None,
    source: Annotated[
        Text, option("Windows of signals, in place of texts.", "--data", metavar="NAME|PATH")
    ] = None,
    as_json: Annotated[bool, option("Print JSON.", "--json")] = False,
    html: Annotated[Path | None, option("Write a page.", metavar="FILE")] = None,
    png: Annotated[
        Path | None, option("Write a figure; .svg and .pdf work too.", metavar="FILE")
    ] = None,
    width: Annotated[float | None, option("Of that figure, in inches.")] = None,
    methods: Methods = None,
    verdict: Annotated[
        bool, option("Say whether each attention map can be printed.", "--verdict")
    ] = False,
    column: Annotated[
        Texts, option("A value beside each text, for a model with --input.", metavar="NAME=VALUE")
    ] = None,
    rows: Annotated[
        Text, option("The windows to show, counted from 0.", metavar="N,N", default=0)
    ] = None,
    *,
    engine: EngineOptions,
    own: OwnModelOptions,
    windows: WindowOptions,
    overwrite: Overwrite = False,
) -> None:
    """Show texts or windows, coloured by attention and by integrated gradients."""
    from interp.cli.output import console, say
    from interp.cli.terminal import show_explanation
    from interp.files import require_apart
    from interp.outputs import OutputFile

    if not (texts := [*(texts or ()), *([source] if source else ())]):
        raise InterpError("Give a text in quotation marks, or windows of signals with --data.")
    require_apart([html, png], [checkpoint, *own.files])
    page, picture = (path and OutputFile(path, overwrite) for path in (html, png))
    data = data_of(DataOptions(texts[0], label_column="none"), windows)
    model, chosen = model_of(checkpoint, own, windows, data), whole_numbers("--rows", rows)
    cells = dict(map(split_assignment, column or ()))
    inputs: Any = [cells | {"text": text} for text in texts] if cells else texts
    if model.domain.channel_names:
        if len(texts) > 1:
            raise InterpError("This model reads signals. Give one file, and choose with --rows.")
        require_apart([html, png], [data.path])
        inputs, chosen = data, chosen or [0]
    elif source:
        raise InterpError("This model reads texts. Give them in quotation marks, without --data.")
    with warnings.catch_warnings(record=True, action="always", category=UserWarning) as warned:
        results = interp.explain(
            model, inputs, verdict=verdict, rows=chosen, **given(methods=methods, **vars(engine))
        )
    say(*(with_flags(str(each.message)) for each in warned), stderr=True)
    if page:
        page.write(results.to_html().encode())
    if picture:
        from interp.report.figures.theme import font_advice

        figure, kind = cast("Sheet", results.figure(width)), picture.path.suffix[1:].lower()
        picture.write(figure.rendered(kind if kind in ("svg", "pdf") else "png"))
        say(*font_advice(figure.characters()), stderr=True)
    if as_json:
        print(json.dumps([result.to_dict() for result in results]))
    else:
        for result in results:
            if result is not results[0]:
                say("")
            show_explanation(console(), result)
    outputs = [each for each in (page, picture) if each]
    say(*(f"Wrote {each.path}" for each in outputs), stderr=True)
    for output in outputs:
        output.finish()


def analyze(
    checkpoint: Checkpoint,
    data: DataOptions,
    out: OutFolder = None,
    limit: Annotated[Number, option("Analyse a fair sample of this many texts or windows.")] = None,
    methods: Methods = None,
    sample: Annotated[
        Text,
        option(
            "Texts for the verdict and other costly measures; auto stops when it is settled.",
            metavar="N|all|auto",
            default=defaults.SAMPLE,
        ),
    ] = None,
    formats: Formats = None,
    by: Annotated[
        Text, option("Split the results by a column of the data.", metavar="COLUMN")
    ] = None,
    as_json: Annotated[bool, option("Print the summary as JSON.", "--json")] = False,
    require: Annotated[
        Text,
        option(
            "Exit with status 3 unless the verdict is surely this good: faithful or partly.",
            metavar="LEVEL",
        ),
    ] = None,
    *,
    engine: EngineOptions,
    own: OwnModelOptions,
    windows: WindowOptions,
    overwrite: Overwrite = False,
) -> None:
    """Judge a model's attention on a data set, and write the report."""
    from interp.cli.output import progress_bar, say

    if require is not None:
        require_choice("level", require, REQUIRED_LEVELS)
    options = given(by=by, limit=limit, methods=methods, formats=listed(formats), **vars(engine))
    if sample is not None and sample != "auto":
        if not (sample.isdecimal() or sample == "all"):
            raise InterpError(f"--sample must be a whole number, all or auto, not {sample!r}.")
        options["sample"] = None if sample == "all" else int(sample)
    command = shlex.join(["interp", *sys.argv[1:]])
    with progress_bar() as progress:
        source = data_of(data, windows)
        model = model_of(checkpoint, with_task_of(source, own), windows, source)
        run = interp.analyze(
            model,
            source,
            out,
            overwrite=overwrite,
            progress=progress,
            command=command,
            **options,
        )
    if as_json:
        print(json.dumps(run.summary))
        say(*run.advice, f"Report: {run.page}", stderr=True)
    else:
        _show_run(run)
    if require and (reasons := _short_of(require, run)):
        say(*map(with_flags, reasons), stderr=True)
        raise typer.Exit(NOT_ACHIEVED)


def _short_of(required: str, run: interp.Run) -> list[str]:
    """Why the run does not pass, if it does not."""
    from interp.runs.cautions import setup_faults
    from interp.runs.wording import level_name

    reasons = [
        f"The run is not sound, whatever its verdict. {each}" for each in setup_faults(run.summary)
    ]
    level, between = run.verdict["level"], run.verdict["between"]
    good_enough = REQUIRED_LEVELS[: REQUIRED_LEVELS.index(required) + 1]
    if not all(each in good_enough for each in (level, *between)):
        reasons.append(f"The verdict is {level_name(level, between)}, and {required} was required.")
    return reasons


def report(
    runs: Annotated[list[Path], typer.Argument(metavar="RUN...", help="Folders made by analyze.")],
    out: OutFolder = None,
    formats: Formats = None,
    names: Annotated[Text, option("What a comparison calls its runs.", metavar="A,B")] = None,
    overwrite: Overwrite = False,
) -> None:
    """Write one run's report again, or compare several runs."""
    from interp.cli.output import say

    written = interp.write_report(
        *runs,
        out=out,
        formats=listed(formats) or (),
        names=listed(names) or (),
        overwrite=overwrite,
    )
    if written.conclusion:
        say(written.conclusion["headline"], *written.conclusion["sentences"])
    for pooled in written.pooled:
        say(f"As seeds of one model: {', '.join(pooled['runs'])}", pooled["headline"])
        say(*pooled["sentences"])
    say(*written.advice, f"Report: {written.page}")


_FIRST, _MORE = defaults.PLANTED_EPOCHS


def plant(
    arch: Arch,
    data: DataOptions,
    out: Annotated[Path, option("The folder to write.", metavar="DIR")],
    shortcut: Annotated[
        Text, option("token or pair.", metavar="KIND", default=defaults.SHORTCUT)
    ] = None,
    limit: Annotated[Number, option("Texts to use.", default=defaults.PLANTED_TEXTS)] = None,
    methods: Methods = None,
    epochs: Annotated[
        Number, option(f"Unless it is given, {_MORE} are tried if need be.", default=_FIRST)
    ] = None,
    max_tokens: Annotated[Number, option("Read of a text.", default=PLANTED.max_tokens)] = None,
    *,
    recipe: RecipeOptions,
    windows: WindowOptions,
    overwrite: Overwrite = False,
) -> None:
    """Train on a planted shortcut, and rank the methods by finding it."""
    from interp.cli.output import console, progress_bar, say
    from interp.cli.terminal import show_ranking

    options = given(shortcut=shortcut, limit=limit, methods=methods) | recipe_of(recipe)
    options |= given(epochs=epochs, max_tokens=max_tokens, channels=listed(windows.channels))
    with progress_bar() as progress:
        ranking = interp.plant(
            arch, data_of(data, windows), out, overwrite=overwrite, progress=progress, **options
        )
    show_ranking(console(), ranking)
    say(f"Report: {out / 'report.html'}")
