"""The ground-truth experiment: plant a shortcut, train on it, rank the methods."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from interp import defaults, limits
from interp.api.entry import entry_point
from interp.data.corpus import Corpus
from interp.data.labels import class_indices, find_classes
from interp.data.shortcuts import Kind, Shortcut, TextShortcut
from interp.data.signals.shortcuts import SignalShortcut
from interp.data.signals.sources import holds_signals
from interp.data.sources import Data, as_data, read_corpus
from interp.devices import find_device
from interp.engine.options import Options
from interp.errors import InterpError
from interp.files import PathLike, require_apart, write_bytes
from interp.methods.protocol import Method
from interp.methods.registry import METHODS, find_methods
from interp.models import checkpoint
from interp.models.model import Model
from interp.models.presets import preset_named
from interp.progress import Progress, silent
from interp.report.ground_truth_page import write_ground_truth
from interp.runs.folders import claimed_for_report, write_json
from interp.runs.ground_truth import RELIANCE, rank_methods
from interp.training import recipes
from interp.training.fitting import goal_of
from interp.training.signals import read_for_training, train_on_signals
from interp.training.texts import tokenizer_for, train_on_texts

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
    channels: Sequence[str] | None = None,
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
    arguments, chosen, source = locals(), find_methods(methods), as_data(data)
    limits.require_range("limit", limit, LEAST_TEXTS)
    prepare = _for_signals if holds_signals(source) else _for_texts
    corpus, recipe, planter, train = prepare(arch, source, shortcut, arguments)
    noun, order = "window" if len(corpus.items) else "text", corpus.fair_order()
    rows = list(dict(zip(corpus.hashes(order), order, strict=True)).values())[:limit]
    if len(rows) < LEAST_TEXTS:
        raise InterpError(
            f"Planting needs {LEAST_TEXTS} different {noun}s, and {corpus.name} has {len(rows)}."
        )
    held, indices = (
        min(HELD_OUT, len(rows) // 5),
        class_indices(corpus, planter.classes, source.labels),
    )
    inputs, labels = ([each[row] for row in rows] for each in (planter.inputs_of(corpus), indices))
    planted = planter.training_set(corpus.name, inputs[held:], labels[held:], recipe.seed)
    goal, folder = goal_of(planted, None, None), Path(out)
    # Without the amount of training, so that a model that learnt too little can be given more.
    identity = [arch, shortcut, int(corpus.hashes(rows[:1])[0]), recipe.seed, str(recipe.spec)]
    require_apart([folder / MODEL, folder / RANKING], [source.path, embeddings])
    with claimed_for_report(folder, identity, overwrite) as draft:
        options = Options(seed=recipe.seed, device=device)
        for count in [epochs] if epochs else defaults.PLANTED_EPOCHS:
            training = replace(recipe, epochs=count)
            *_, model = train(planted, goal, training, find_device(device), progress)
            write_bytes(draft.path / MODEL, checkpoint.as_bytes(model))
            ranking = rank_methods(model, planter, inputs[:held], chosen, options)
            if ranking["relied_on"]:
                break
        ranking |= {"model": model.architecture, "data": corpus.name, "epochs": count}
        write_json(draft.path / RANKING, ranking)
        write_ground_truth(ranking, draft)
    if not ranking["relied_on"]:
        raise InterpError(
            f"The model follows the shortcut on {ranking['accuracy_with_shortcut']:.0%} of "
            f"{ranking['texts']} held-out {noun}s, and a ranking needs {RELIANCE:.0%}. Raise "
            f"`epochs=` above {count}, or `limit=`."
        )
    return ranking


class _Experiment(NamedTuple):
    corpus: Corpus
    recipe: recipes.Recipe
    planter: Shortcut
    train: Callable[..., Iterator[Model]]


def _classes(corpus: Corpus, source: Data) -> tuple[str, ...]:
    return tuple(map(str, source.labels or find_classes(corpus)))


def _for_texts(arch: str, source: Data, kind: Kind, arguments: Mapping[str, Any]) -> _Experiment:
    recipe, corpus = recipes.PLANTED.changed_by(arguments), read_corpus(source, "train")
    pad_to = int({**preset_named(arch).choices, **recipe.spec}.get("pad_to", 0))
    longest = min(recipe.max_tokens, pad_to or limits.TEXT_TOKENS)
    planter = TextShortcut(kind, _classes(corpus, source), tokenizer_for(arch, recipe), longest)
    return _Experiment(corpus, recipe, planter, partial(train_on_texts, arch))


def _for_signals(arch: str, source: Data, kind: Kind, arguments: Mapping[str, Any]) -> _Experiment:
    corpus, domain = read_for_training(source, arguments["channels"], has_values=False)
    planter = SignalShortcut(kind, _classes(corpus, source), domain.channels)
    train = partial(train_on_signals, domain, arch)
    return _Experiment(corpus, recipes.SIGNALS.changed_by(arguments), planter, train)
