"""The figure on a regressor's values."""

import numpy as np
import pandas as pd

from interp.report import palette
from interp.report.figures import plots
from interp.report.figures.theme import Sheet
from interp.report.figures.tokens import shortened
from interp.report.view import View


def values(view: View) -> Sheet | None:
    if not view.summary.get("errors"):
        return None
    rows = view.tables.distinct.dropna(subset="true_values")
    output, model = int(rows["explained"].iloc[0]), view.summary["model"]
    true, given = (pd.Series(np.stack(rows[key])[:, output]) for key in ("true_values", "values"))
    name = shortened(model["classes"][output] + (f" ({model['unit']})" if model["unit"] else ""))
    labels = f"True {name}", f"Predicted {name}"
    sheet, axes = plots.scatter(true, given, view.colour("ig"), labels)
    axes.axline((true.mean(), true.mean()), slope=1, color=palette.MUTED, linewidth=0.8, ls="--")
    return sheet.choose_fonts()


FIGURES = (values,)
