"""The ground-truth experiment: plant a shortcut, train on it, rank the methods."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from interp import defaults, limits
from interp.api.entry import entry_point
from interp.data.labels import class_indices, find_classes
from interp.data.shortcuts import Kind, Shortcut
from interp.data.sources import as_data, read_corpus
from interp.devices import find_device
from interp.engine.options import Options
from interp.errors import InterpError
from interp.files import PathLike, require_apart, write_bytes
from interp.methods.protocol import Method
from interp.methods.registry import METHODS, find_methods
from interp.models import checkpoint
from interp.models.presets import preset_named
from interp.progress import Progress, silent
from interp.report.ground_truth_page import write_ground_truth
from interp.runs.folders import claimed_for_report, write_json
from interp.runs.ground_truth import RELIANCE, rank_methods
from interp.training import from_scratch, recipes

QUICK_METHODS = [name for name, method in METHODS.items() if name == "loo" or not method.costly]
HELD_OUT, LEAST_TEXTS = 200, 100
MODEL, RANKING = "model.safetensors", "ranking.json"


@entry_point
def plant(
    arch: str,
    data: Any,
    out: PathLike,
    *,
    shortcut: Kind = defaults.SHORTCUT,
    methods: str | Iterable[str | Method] = QUICK_METHODS,
    limit: int = defaults.PLANTED_TEXTS,
    overwrite: bool = False,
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
) -> dict[str, Any]:
    """Write the model, ranking.json and a page into `out`, and return the ranking."""
    recipe = recipes.PLANTED.changed_by(locals())
    limits.require_range("limit", limit, LEAST_TEXTS)
    chosen, source, preset = find_methods(methods), as_data(data), preset_named(arch)
    corpus = read_corpus(source, "train")
    first_of = {corpus.texts[row]: row for row in corpus.fair_order()}
    corpus = corpus.select(list(first_of.values())[:limit])
    if len(corpus) < LEAST_TEXTS:
        raise InterpError(
            f"Planting needs {LEAST_TEXTS} different texts, and {corpus.name} has {len(corpus)}."
        )
    classes = tuple(map(str, source.labels or find_classes(corpus)))
    labels, held = class_indices(corpus, classes, source.labels), min(HELD_OUT, len(corpus) // 5)
    pad_to = int({**preset.choices, **recipe.spec}.get("pad_to", 0))
    longest = min(recipe.max_tokens, pad_to or limits.TEXT_TOKENS)
    planter = Shortcut(shortcut, classes, from_scratch.tokenizer_for(arch, recipe), longest)
    planted = planter.training_set(
        corpus.select(range(held, len(corpus))), labels[held:], recipe.seed
    )
    folder = Path(out)
    # Without the amount of training, so that a model that learnt too little can be given more.
    identity = [arch, shortcut, corpus.texts[0], recipe.seed, str(recipe.spec)]
    require_apart([folder / MODEL, folder / RANKING], [source.path, embeddings])
    with claimed_for_report(folder, identity, overwrite) as draft:
        options = Options(seed=recipe.seed, device=device)
        for count in [epochs] if epochs else defaults.PLANTED_EPOCHS:
            training = replace(recipe, epochs=count)
            model = from_scratch.train(
                arch, planted, training, device=find_device(device), progress=progress
            )
            write_bytes(draft.path / MODEL, checkpoint.as_bytes(model))
            ranking = rank_methods(model, planter, corpus.texts[:held], chosen, options)
            if ranking["relied_on"]:
                break
        ranking |= {"model": model.architecture, "data": corpus.name, "epochs": count}
        write_json(draft.path / RANKING, ranking)
        write_ground_truth(ranking, draft)
    if not ranking["relied_on"]:
        raise InterpError(
            f"The model follows the shortcut on {ranking['accuracy_with_shortcut']:.0%} of "
            f"{ranking['texts']} held-out texts, and a ranking needs {RELIANCE:.0%}. Raise "
            f"`epochs=` above {count}, or `limit=`."
        )
    return ranking
