"""`interp.explain` on windows of signals, against Captum at its best."""

from functools import partial

import numpy as np
import pytest
import torch

import interp
from benchmarks import peers
from benchmarks.signal_nets import SignalNet, noisy_waves
from tests.helpers import distance

KINDS = {"with a spec": {}, "as a module": {"normed": True}, "after pooling": {"pooled": True}}
STEPS = 48


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("cell", ["lstm", "gru"])
def test_windows(timer, grid, device, cell, signal_units, kind):
    """Captum gets the number of windows a call that suits it best."""
    net = SignalNet(cell, signal_units, **KINDS[kind]).eval().requires_grad_(False)
    windows = noisy_waves(grid.windows, grid.window_steps)
    model, means = interp.wrap(net, example=windows, task="single-label"), windows.mean((0, 1))
    assert (model.classifier is not None) == (kind == "with a spec")

    def ours(chosen):
        results = interp.explain(model, chosen, steps=STEPS, device=device)
        return np.array([each.channel_scores["ig"] for each in results])

    def theirs(captum, together, chosen):
        shares = np.array_split(chosen, min(len(chosen), torch.get_num_threads()))
        arguments = means, STEPS, together
        return np.concatenate(captum(net.to(device), shares, *arguments, call=peers.captum_windows))

    ways = {
        f"{name}, {together} a call": partial(theirs, captum, together)
        for name, captum in timer.ways_of_captum(peers.CAPTUM, len(windows)).items()
        for together in ((1, 2, 4, 16) if grid.thorough else (1, 4))
    }
    scores = timer(
        {"interp": ours} | ways,
        windows,
        size=lambda chosen: len(chosen) * grid.window_steps,
        short=windows[:8],
        samples=dict.fromkeys(ways, 32 if grid.thorough else 16),
        suite="IG, 48 nodes",
        case=f"Bi{cell.upper()} of signals, {kind}",
        hidden=signal_units,
    )
    own, truth, *_ = scores.values()
    assert max(map(distance, own, truth, strict=False)) < 0.01
