"""Checks a back end against an ordinary call of Captum's integrated gradients."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from interp.data.example import Example
from interp.devices import CPU, full_precision
from interp.engine.backend import Backend, PathPoints
from interp.engine.integration import integrated_gradients
from interp.engine.options import Options
from interp.engine.target import Targets
from interp.errors import InterpError
from interp.models.model import Model
from interp.records import CaptumCheck

TEXTS, TOKENS, LIMIT = 3, 300, 0.02
# Rounding alone moves a node that lies inside a spike. The next count has other nodes.
STEP_COUNTS = (16, 13, 10)


def check_against_captum(backend: Backend, texts: Sequence[Example]) -> CaptumCheck | None:
    """Captum chooses its own nodes and weights, and runs the torch model on the CPU.

    That is a wrapped module itself, also where a built-in architecture stands in for it.
    """
    model, differences = backend.model, []
    model = replace(model, network=model.wrapped or model.network).on(CPU)
    for text in (model.domain.shortened(text, TOKENS) for text in texts[:TEXTS]):
        try:
            logits = backend.logits([text])
        except InterpError:  # The analysis records this text as failed.
            continue
        targets = backend.targets(model.task.usual_explained(logits))
        for steps in STEP_COUNTS:
            theirs = _captum_scores(model, text, targets, backend.baseline, steps)
            options = Options(steps=steps)
            (ours,) = integrated_gradients(backend, [text], targets, logits, options)
            # Saturated gates leave float32 noise, which is no share of scores that are all zero.
            difference = float(np.abs(ours.scores - theirs).sum() / (np.abs(theirs).sum() + 1e-3))
            if difference <= LIMIT:
                differences.append(difference)
                break
            if not np.isfinite(theirs).all():
                break
        else:
            raise InterpError(
                f"The {backend.name} engine on {backend.model.device.type} and plain Captum differ "
                f"by {difference:.1%} on this model, so the analysis stopped. Run it with "
                '`engine="captum"` and `device="cpu"`.'
            )
    return {"texts": len(differences), "difference": max(differences)} if differences else None


def _captum_scores(
    model: Model, text: Example, targets: Targets, baseline: Tensor, steps: int
) -> NDArray:
    from captum.attr import IntegratedGradients

    batch = model.batch([text])
    frame, at_baseline = batch.frame(CPU), PathPoints(batch, np.zeros(1, np.float32), targets)
    start = at_baseline.embedded(model.network, baseline)

    def target(vectors: Tensor) -> Tensor:
        same_text = frame.rows(torch.zeros(len(vectors), dtype=torch.long))
        return targets(model.network.run(vectors, same_text))

    with full_precision(CPU):
        end = model.network.embed(frame.values).detach()
        attributions = IntegratedGradients(target).attribute(end, start, n_steps=steps)
    scores = attributions if model.domain.channel_names else attributions.sum(2)
    return batch.per_example(scores.detach().numpy())[0]
