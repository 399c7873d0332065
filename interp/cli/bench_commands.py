"""The commands that time a model and report on timings."""

from pathlib import Path
from typing import Annotated

import typer

import interp
from interp import defaults
from interp.cli.arguments import assignments, given, listed, model_of, require_only, whole_numbers
from interp.cli.groups import (
    Number,
    OutFolder,
    Overwrite,
    OwnModelOptions,
    Text,
    WindowOptions,
    option,
)


def _sizes_option(about: str, default: tuple[int, ...]) -> object:
    return option(about, metavar="N,N", default=",".join(map(str, default)))


def bench(
    checkpoint: Annotated[
        Text, typer.Argument(metavar="[CKPT]", help="A model to time. Default: a preset.")
    ] = None,
    out: OutFolder = None,
    batches: Annotated[Text, _sizes_option("Batch sizes.", defaults.BENCH_BATCHES)] = None,
    lengths: Annotated[
        Text, _sizes_option("Lengths, in tokens or steps.", defaults.BENCH_LENGTHS)
    ] = None,
    arch: Annotated[
        Text, option("The preset, without CKPT.", metavar="PRESET", default=defaults.BENCH_ARCH)
    ] = None,
    hidden: Annotated[Text, option("Its numbers of units.", metavar="N,N")] = None,
    layers: Annotated[Number, option("Its recurrent layers.")] = None,
    contenders: Annotated[
        Text, option("Of packed, bfloat16 and compile; or none.", metavar="A,B", default="packed")
    ] = None,
    devices: Annotated[
        Text, option("Default: cpu, and cuda if it is there.", metavar="A,B")
    ] = None,
    *,
    own: OwnModelOptions,
    windows: WindowOptions,
    overwrite: Overwrite = False,
) -> None:
    """Time a model's attention, RNN and whole classifier, forward and backward."""
    from interp.cli.output import console, progress_bar, say
    from interp.cli.terminal import show_fastest

    options = given(
        out=out,
        arch=arch,
        batches=whole_numbers("--batches", batches),
        lengths=whole_numbers("--lengths", lengths),
        hidden=whole_numbers("--hidden", hidden),
        contenders=[] if contenders == "none" else listed(contenders),
        devices=listed(devices),
    )
    model, spec = None, given(layers=layers)
    if checkpoint:
        model = model_of(checkpoint, own, windows)
    else:
        require_only(own, ("settings",), "CKPT")
        spec |= assignments(own.settings)
    with progress_bar() as progress:
        written = interp.benchmark(
            model, spec=spec, overwrite=overwrite, progress=progress, **options
        )
    show_fastest(console(), written.page.with_name("benchmark.json"))
    say(*written.advice, f"Report: {written.page}")


def bench_report(
    files: Annotated[
        list[Path], typer.Argument(metavar="BENCHMARK_JSON...", help="From --benchmark-json.")
    ],
    out: OutFolder = None,
    overwrite: Overwrite = False,
) -> None:
    """Turn benchmark results into a page and figures."""
    from interp.cli.output import say

    written = interp.write_benchmark_report(*files, **given(out=out), overwrite=overwrite)
    say(f"Report: {written.page}")
