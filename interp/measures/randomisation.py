"""Scores under models with their layers reinitialised from the head down (Adebayo et al. 2018)."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import nn

from interp.engine.choosing import backend_on
from interp.engine.options import TIGHT, Options
from interp.measures.protocol import Block, Measure, Setup, TableRows, Totals
from interp.measures.tables import Tables
from interp.methods.scoring import reclassify, run_method
from interp.models.model import Model
from interp.models.network import detached_copy
from interp.stats.intervals import keyed_estimates, wide
from interp.stats.similarity import spearman

KEYS = ("stage", "method")
LOOSER = 5  # Times IG's tolerance. At 5%, the mean correlation moves by about 0.002.


class Randomisation(Measure):
    name, title, costly = "randomisation", "Randomisation", True
    about = (
        "Do the scores depend on what the model has learnt? Its layers get random weights, one "
        "after another, starting with the last. The table has the rank correlation (Spearman) of "
        "the new scores with the old, which should fall. Attention comes before the last layer, "
        "the head, so that one cannot change it."
    )

    def obstacle(self, setup: Setup) -> str | None:
        if not any(setup.model.network.stages().values()):
            return "The module's layers cannot be told apart."
        return None

    def rows(self, block: Block) -> TableRows:
        setup, records = block.setup, []
        methods = [each for each in setup.methods if not each.costly and each.name != "random"]
        engine: Any = block.cases.backend.name
        options = replace(_loosened(setup.options), engine=engine)
        for stage, model in randomised_models(block.cases.backend.model, options.seed):
            backend = backend_on(model.device, model, options)
            altered = reclassify(block.cases, backend=backend, options=options)
            for method in methods:
                scores = block.scores[method.name], run_method(method, altered)
                for example, *both in zip(block.examples, *scores, strict=True):
                    records.append(
                        (example, stage, method.name, spearman(np.nan_to_num(both))[0, 1])
                    )
        return {self.name: pd.DataFrame(records, columns=["example", *KEYS, "spearman"])}

    def summarise(self, tables: Tables, setup: Setup) -> Totals:
        values = wide(tables[self.name], KEYS, ["spearman"])
        return Totals(
            {self.name: keyed_estimates(values, KEYS, setup.options.seed, tables.clusters)}
        )


def _loosened(options: Options) -> Options:
    """A user who asks for float32 throughout, or for less than usual, gets just that."""
    if not TIGHT <= options.tolerance <= Options.tolerance:
        return options
    return replace(options, tolerance=LOOSER * options.tolerance)


def randomised_models(model: Model, seed: int) -> Iterator[tuple[str, Model]]:
    """Each stage keeps the earlier stages' random weights."""
    random, network = np.random.default_rng(seed), model.network
    for stage, names in network.stages().items():
        if names:
            network = detached_copy(network)
            for name in names:
                parameter = dict(network.named_parameters())[name]
                bound = _bound(network, name, parameter)
                parameter.data.copy_(
                    torch.from_numpy(random.uniform(-bound, bound, parameter.shape))
                )
            yield stage, replace(model, network=network)


def _bound(network: nn.Module, name: str, parameter: nn.Parameter) -> float:
    """Of the range in which torch first draws a parameter."""
    layer = network.get_submodule(name.rpartition(".")[0])
    if isinstance(layer, nn.RNNBase | nn.RNNCellBase):
        return layer.hidden_size**-0.5
    if isinstance(layer, nn.Linear):
        return layer.in_features**-0.5
    return max(parameter.shape, default=1) ** -0.5
