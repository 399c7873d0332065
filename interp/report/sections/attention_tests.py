"""The figures of the attention tests."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from interp.report import palette
from interp.report.figures import plots
from interp.report.figures.theme import Sheet
from interp.report.view import View


def permutation(view: View) -> Sheet:
    series = {
        "shuffled weights": view.tables.analysed["permutation_change"],
        "uniform weights": view.tables.analysed["uniform_change"],
    }
    colours = [view.colour("attention"), palette.SERIES[0]]
    return plots.distributions(series, colours, "Change in the prediction's probability", (0, 1))


def adversarial(view: View) -> Sheet:
    texts = view.tables.analysed[view.tables.analysed["sampled"]]
    labels = (
        "Probability of the predicted class",
        "Adversarial divergence (nats)",
    )
    sheet, axes = plots.scatter(
        texts["confidence"], texts["adversarial_jsd"], view.colour("attention"), labels
    )
    axes.axhline(np.log(2), color=palette.MUTED, linewidth=0.8, linestyle="--")
    axes.set(ylim=(-0.02, 0.72), xlim=(min(0.5, texts["confidence"].min()) - 0.01, 1.01))
    return sheet


def facts(row: Mapping[str, Any]) -> list[str]:
    divergence = row["adversarial_jsd"]
    return [] if divergence is None else [f"adversarial attention {divergence:.2f} nats away"]


FIGURES = (permutation, adversarial)
