"""Training a preset."""

from collections.abc import Mapping, Sequence
from contextlib import closing
from typing import Any

from interp.api.entry import entry_point
from interp.data.signals.sources import holds_signals
from interp.data.sources import as_data, read_corpus
from interp.devices import find_device
from interp.engine.options import Options
from interp.errors import InterpError
from interp.files import PathLike, require_apart
from interp.models import checkpoint
from interp.models.model import Model
from interp.models.tasks import TaskName, task_named
from interp.outputs import OutputFile
from interp.progress import Progress, silent
from interp.training import recipes
from interp.training.fitting import goal_of
from interp.training.signals import read_for_training, train_on_signals
from interp.training.texts import train_on_texts


@entry_point
def train(
    arch: str,
    data: Any,
    *,
    out: PathLike | None = None,
    task: TaskName | None = None,
    unit: str | None = None,
    channels: Sequence[str] | None = None,
    overwrite: bool = False,
    half: bool = False,
    device: str = Options.device,
    progress: Progress = silent,
    embeddings: PathLike | None = None,
    tokenizer: str | None = None,
    epochs: int | None = None,
    batch_size: int | None = None,
    learning_rate: float | None = None,
    dropout: float | None = None,
    word_dropout: float | None = None,
    vocabulary_size: int | None = None,
    max_tokens: int | None = None,
    seed: int | None = None,
    spec: Mapping[str, Any] | None = None,
) -> Model:
    """Train a preset. `out` always holds the best epoch so far.

    A setting left at None comes from the data's recipe; docs/reference.md has them.
    """
    arguments, source = locals(), as_data(data)
    stated, target = task_named(task, unit), find_device(device)
    require_apart([out], [source.path, embeddings])
    output = None if out is None else OutputFile(out, overwrite)
    if holds_signals(source):
        recipe = recipes.SIGNALS.changed_by(arguments)
        windows, domain = read_for_training(source, channels, bool(stated and stated.has_values))
        goal = goal_of(windows, stated, source.labels)
        bests = train_on_signals(domain, arch, windows, goal, recipe, target, progress)
    elif channels:
        raise InterpError("`channels=` is for signals. Cut a table with `interp.Windows()`.")
    else:
        is_toy = isinstance(source.source, str) and source.source == "toy"
        recipe = (recipes.TOY if is_toy else recipes.STANDARD).changed_by(arguments)
        corpus = read_corpus(source, "train")
        goal = goal_of(corpus, stated, source.labels)
        bests = train_on_texts(arch, corpus, goal, recipe, target, progress)
    with closing(bests):
        for model in bests:
            if output:
                output.write(checkpoint.as_bytes(model, half))
    if output is None:
        return model
    output.finish()
    return checkpoint.read(output.path)
