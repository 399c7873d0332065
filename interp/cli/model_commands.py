"""The commands that make or describe a checkpoint."""

import warnings
from pathlib import Path
from typing import Annotated, Any, cast

import typer

import interp
from interp import defaults
from interp.cli.arguments import (
    assignments,
    data_of,
    given,
    listed,
    model_of,
    recipe_of,
    require_only,
    tokenizer_of,
    vocabulary_of,
    with_source,
    with_task_of,
)
from interp.cli.flags import with_flags
from interp.cli.groups import (
    NOT_ACHIEVED,
    Arch,
    Checkpoint,
    DataOptions,
    Device,
    Encoding,
    Number,
    OutFile,
    Overwrite,
    OwnModelOptions,
    RecipeOptions,
    Seed,
    Text,
    Texts,
    Unit,
    WindowOptions,
    option,
)
from interp.errors import InterpError
from interp.training.recipes import EPOCHS, STANDARD


def train(
    arch: Arch,
    data: DataOptions,
    out: OutFile,
    recipe: RecipeOptions,
    windows: WindowOptions,
    task: Annotated[
        Text, option("single-label or regression.", metavar="NAME", default="single-label")
    ] = None,
    unit: Unit = None,
    epochs: Annotated[Number, option("More for a small data set.", default=EPOCHS)] = None,
    max_tokens: Annotated[Number, option("Read of a text.", default=STANDARD.max_tokens)] = None,
    uniform_attention: Annotated[
        bool, option("Train the control that weighs all tokens alike.", "--uniform-attention")
    ] = False,
    half: Annotated[bool, option("Store the weights in float16.", "--half")] = False,
    overwrite: Overwrite = False,
) -> None:
    """Train a model and save its best epoch."""
    from interp.cli.output import progress_bar, say

    settings = recipe_of(recipe)
    if uniform_attention:
        settings["spec"]["score"] = "uniform"
    with progress_bar() as progress:
        model = interp.train(
            arch,
            data_of(data, windows),
            out=out,
            task=cast(Any, task),
            unit=unit,
            channels=listed(windows.channels),
            overwrite=overwrite,
            half=half,
            epochs=epochs,
            max_tokens=max_tokens,
            progress=progress,
            **settings,
        )
    origin = model.origin
    forms = {
        "loss": "loss {:.2g}",
        "validation_accuracy": "validation accuracy {:.1%}",
        "validation_r_squared": "validation R² {:.3f}",
    }
    (result,) = (form.format(origin[key]) for key, form in forms.items() if key in origin)
    if origin["unusable_texts"]:
        say(f"Left out {origin['unusable_texts']:,} rows without an input or a label.")
    say(f"Saved {out}: {model.architecture}; epoch {origin['epoch']}, {result}.")


def import_(
    state: Annotated[
        Path, typer.Argument(metavar="STATE", help="Weights saved by torch or safetensors.")
    ],
    out: OutFile,
    own: OwnModelOptions,
    windows: WindowOptions,
    preset: Annotated[
        Text, option("The architecture; `interp inspect` lists those that fit.", metavar="NAME")
    ] = None,
    ignore: Annotated[Texts, option("A layer that the model never uses.", metavar="KEY")] = None,
    output_layer: Annotated[
        Text, option("The last layer, where shapes leave a doubt.", metavar="KEY")
    ] = None,
    encoding: Encoding = defaults.ENCODING,
    overwrite: Overwrite = False,
) -> None:
    """Make a checkpoint of weights that you trained."""
    from interp.cli.output import say
    from interp.files import require_apart

    require_apart([out], [state, *own.files])
    if (preset is None) == (own.module is None):
        raise InterpError(
            f"Pass either --preset or --module. `interp inspect {state}` shows what fits."
        )
    if preset is None:
        model = model_of(str(state), own, windows, encoding=encoding)
    else:
        require_only(
            own,
            vars(own).keys() - {"arg", "example", "inputs", "sentences", "reference"},
            "--module",
        )
        model = interp.import_weights(
            state,
            preset=preset,
            vocab=vocabulary_of(own, encoding),
            tokenizer=tokenizer_of(own),
            lowercase=own.lowercase,
            vectors=own.vectors,
            task=cast(Any, own.task),
            settings=assignments(own.settings),
            ignore=ignore or (),
            output_layer=output_layer,
            classes=listed(own.classes or own.outputs),
            unit=own.unit,
            max_tokens=own.max_tokens,
        )
    reads = f"Channels: {', '.join(model.domain.channel_names)}"
    if not model.domain.channel_names:
        reads = f"Tokenizer: {getattr(model.text.tokenizer, '__name__', model.text.tokenizer)}"
    gives = "Outputs" if model.task.has_values else "Classes"
    interp.save(model, out, overwrite=overwrite)
    say(
        *map(with_flags, model.notes),
        f"Saved {out}: {model.architecture}.",
        f"{reads}. {gives}: {', '.join(model.classes)}.",
    )


def repair(
    checkpoint: Checkpoint,
    data: DataOptions,
    out: OutFile,
    test_data: Annotated[
        Text,
        option("Data that the model was not trained on, to judge the result.", metavar="NAME|PATH"),
    ] = None,
    rounds: Annotated[
        Number, option("The most rounds of tuning.", default=defaults.REPAIR_ROUNDS)
    ] = None,
    device: Device = None,
    seed: Seed = None,
    *,
    own: OwnModelOptions,
    windows: WindowOptions,
    overwrite: Overwrite = False,
) -> None:
    """Fine-tune a copy, so that its attention points at what drives it."""
    from interp.api.repairing import foreign_module, saves_as_checkpoint
    from interp.cli.output import console, progress_bar, say
    from interp.cli.terminal import show_repair
    from interp.files import require_apart

    require_apart([out], [checkpoint, *own.files])
    source, options = data_of(data, windows), given(rounds=rounds, device=device, seed=seed)
    if test_data is not None:  # Its columns, labels and encoding are those of --data.
        options["test"] = with_source(source, test_data)
    model = model_of(checkpoint, with_task_of(source, own), windows, source)
    recording = warnings.catch_warnings(record=True, action="always", category=UserWarning)
    with progress_bar() as progress, recording as warned:
        warnings.filterwarnings("ignore", "The repair did not help")  # It is printed below.
        repaired = interp.repair(
            model, source, out, overwrite=overwrite, progress=progress, **options
        )
    say(*(with_flags(str(each.message)) for each in warned), stderr=True)
    show_repair(console(), repaired.origin["repair"])
    if not repaired.origin["repair"]["helped"]:
        say(f"Nothing was saved to {out}.", stderr=True)
        raise typer.Exit(NOT_ACHIEVED)
    kind = "a checkpoint" if saves_as_checkpoint(repaired, out) else "a state_dict for your class"
    say(f"Saved {out}: {'a file for Keras' if foreign_module(repaired) else kind}.")


def inspect(checkpoint: Checkpoint) -> None:
    """Describe a checkpoint, or say how to import a foreign file."""
    from interp.adopt.inspecting import NextSteps
    from interp.cli.output import say

    steps = NextSteps(
        "interp import {path!r} --preset {preset} --vocab FILE --out model.safetensors",
        "interp explain {path!r} --module FILE.py:CLASS --vocab FILE --tokenizer NAME TEXT",
    )
    lines = interp.describe(checkpoint, steps)
    say(*(f"{label}: {with_flags(value)}" for label, value in lines.items()))
