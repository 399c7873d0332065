"""Models with their layers reinitialised from the head down (Adebayo et al. 2018)."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import torch

from interp.errors import Unsupported
from interp.models.checkpoint import assemble
from interp.models.model import Model

STAGES = ("head", "attention", "encoder")


def randomised_models(model: Model, seed: int) -> Iterator[tuple[str, Model]]:
    """Each stage keeps the earlier stages' random weights, drawn as torch first draws them."""
    if model.classifier is None:
        raise Unsupported("no spec reproduces the module, so its layers cannot be told apart")
    spec, weights = model.classifier.spec, model.classifier.state_dict()
    random = np.random.default_rng(seed)
    for stage in STAGES:
        names = [name for name in weights if name.startswith(stage)]
        for name in names:
            matrix = weights[name.replace("bias", "weight")]
            bound = (spec.hidden_size if stage == "encoder" else matrix.shape[1]) ** -0.5
            weights[name] = torch.from_numpy(random.uniform(-bound, bound, weights[name].shape))
        if names:
            yield stage, replace(model, network=assemble(spec, weights).to(model.device))
