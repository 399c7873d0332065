"""Training a preset on labelled windows. The model scales the channels itself."""

from collections.abc import Generator, Sequence
from dataclasses import replace

import numpy as np
import torch

from interp.data.corpus import Corpus
from interp.data.signals.channels import Channels
from interp.data.signals.form import Form
from interp.data.signals.recordings import Recordings
from interp.data.signals.sources import read_signals
from interp.data.sources import Data
from interp.devices import seeded
from interp.errors import InterpError
from interp.models.model import Model
from interp.models.signals import SignalDomain, survey
from interp.progress import Progress
from interp.training.fitting import Goal, fit, new_classifier, preset_settings, split
from interp.training.recipes import Recipe

CHANNELS_FIRST = ("batch", "channels", "steps")


def read_for_training(
    data: Data, channels: Sequence[str] | None, has_values: bool
) -> tuple[Recordings, SignalDomain]:
    """Arrays are [windows, steps, channels], unless the number of names says otherwise."""
    form = Form(arguments={"x": "window", "lengths": "lengths"}, has_values=has_values)
    plain = replace(form, arguments={"x": "window"})
    corpus = read_signals(data, "train", replace(form, needs_lengths=False), channels or ())
    steps, count = corpus.items[0].values.shape
    if not corpus.channels and channels and count != len(channels) == steps:
        plain = replace(plain, axes=CHANNELS_FIRST)
        corpus = read_signals(data, "train", plain, channels)
    elif not (corpus.channels or channels) and count > steps:
        raise InterpError(
            f"The windows are {steps} by {count}, so the channels may come first. Name them with "
            "`channels=`."
        )
    windows = survey(corpus)
    is_ragged = len({len(each) for each in windows}) > 1 and plain.axes == form.axes
    if len({each.shape[1] for each in windows}) > 1:
        raise InterpError(
            "The windows differ in their number of channels. Name them with `channels=`."
        )
    names = channels or corpus.channels
    return corpus, SignalDomain(Channels.of(windows, names), form if is_ragged else plain)


def train_on_signals(
    domain: SignalDomain,
    arch: str,
    data: Corpus,
    goal: Goal,
    recipe: Recipe,
    device: torch.device,
    progress: Progress,
) -> Generator[Model]:
    """Yields each epoch that is the best so far."""
    if recipe.embeddings or recipe.tokenizer:
        raise InterpError("`embeddings=` and `tokenizer=` are for texts. Leave them out.")
    labelled = (row for row in data.fair_order() if goal.labels[row] is not None)
    usable = [row for row in labelled if np.isfinite(data.items[row].values).all()]
    rows, channels = split(data, usable, recipe, "window"), domain.channels
    sizes = {"vocabulary_size": 0, "embedding_size": len(channels)}
    with seeded(recipe.seed, device):
        classifier = new_classifier(preset_settings(arch, recipe) | sizes, goal)
        classifier.offset[:] = torch.tensor(channels.means)
        classifier.scale[:] = torch.tensor([each or 1.0 for each in channels.deviations])
        model = Model(arch, classifier.to(device), domain, goal.classes, stated_task=goal.task)
        yield from fit(model, data, data.items.__getitem__, goal.labels, rows, recipe, progress)
