"""Checks a back end against an ordinary call of Captum's integrated gradients."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from interp.data.example import Example
from interp.devices import CPU, full_precision
from interp.engine.backend import Backend
from interp.engine.integration import integrated_gradients
from interp.engine.options import Options
from interp.engine.plain import Problem, pose
from interp.errors import InterpError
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
    for text in (text.only(slice(TOKENS)) for text in texts[:TEXTS]):
        try:
            logits = backend.logits([text])
        except InterpError:  # The analysis records this text as failed.
            continue
        explained = logits.argmax(1)
        problem = pose(model, text, int(explained[0]), backend.target, backend.baseline)
        for steps in STEP_COUNTS:
            theirs = _captum_scores(problem, steps)
            options = Options(steps=steps)
            (ours,) = integrated_gradients(backend, [text], explained, logits, options)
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


def _captum_scores(problem: Problem, steps: int) -> NDArray:
    from captum.attr import IntegratedGradients

    explainer = IntegratedGradients(problem.target)
    with full_precision(problem.embedded.device):
        attributions = explainer.attribute(problem.embedded, problem.baseline, n_steps=steps)
    return problem.per_token(attributions[0])
