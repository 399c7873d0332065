"""Training a preset."""

from collections.abc import Mapping
from typing import Any

from interp.api.entry import entry_point
from interp.data.sources import as_data, read_corpus
from interp.devices import find_device
from interp.engine.options import Options
from interp.files import PathLike, require_apart
from interp.models import checkpoint
from interp.models.model import Model
from interp.outputs import OutputFile
from interp.progress import Progress, silent
from interp.training import from_scratch, recipes


@entry_point
def train(
    arch: str,
    data: Any,
    *,
    out: PathLike | None = None,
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
    is_toy = isinstance(source.source, str) and source.source == "toy"
    recipe = (recipes.TOY if is_toy else recipes.STANDARD).changed_by(arguments)
    target = find_device(device)
    require_apart([out], [source.path, embeddings])
    output = None if out is None else OutputFile(out, overwrite)

    def keep(model: Model) -> None:
        if output:
            output.write(checkpoint.as_bytes(model, half))

    corpus = read_corpus(source, "train")
    model = from_scratch.train(
        arch, corpus, recipe, labels=source.labels, device=target, progress=progress, on_best=keep
    )
    if output is None:
        return model
    output.finish()
    return checkpoint.read(output.path)
