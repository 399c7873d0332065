"""The figures of the attention tests."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from interp.records import Nouns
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
    most = max(1e-9, *(each.max() for each in series.values())) if view.has_values else 1
    return plots.distributions(series, colours, view.change, (0, most), view.nouns["Examples"])


def adversarial(view: View) -> Sheet:
    texts = view.tables.analysed[view.tables.analysed["sampled"]]
    across = "Predicted value" if view.has_values else "Probability of the predicted class"
    answers = texts["outcome" if view.has_values else "confidence"]
    labels = across, "Adversarial divergence (nats)"
    sheet, axes = plots.scatter(answers, texts["adversarial_jsd"], view.colour("attention"), labels)
    axes.axhline(np.log(2), color=palette.MUTED, linewidth=0.8, linestyle="--")
    axes.set_ylim(-0.02, 0.72)
    if not view.has_values:
        axes.set_xlim(min(0.5, answers.min()) - 0.01, 1.01)
    return sheet


def facts(row: Mapping[str, Any], nouns: Nouns) -> list[str]:
    divergence = row["adversarial_jsd"]
    return [] if divergence is None else [f"adversarial attention {divergence:.2f} nats away"]


FIGURES = (permutation, adversarial)
