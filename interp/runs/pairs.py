"""How alike two runs' scores are, on the texts that both models split into the same tokens."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from interp.stats.similarity import SIMILARITIES, similarities

MEASURES = ("attention_jsd", "attention_kendall", "reference_kendall", "aligned")
_KENDALL, _JSD = SIMILARITIES.index("kendall"), SIMILARITIES.index("jsd")

Pairs = Mapping[tuple[str, str], pd.DataFrame]
"""For each pair of runs, a row a shared text. `aligned` says if both read the same tokens in it."""


def compare_scores(attention: NDArray, reference: NDArray) -> NDArray:
    """One text's scores, [runs, tokens], to [MEASURES, runs, runs].

    A run has NaN for a token that it did not read. Pairs that read different tokens get NaN.
    """
    found = np.full((len(MEASURES), len(attention), len(attention)), np.nan)
    readers = defaultdict(list)
    for run, scores in enumerate(attention):
        readers[np.isfinite(scores).tobytes()].append(run)
    for runs in readers.values():
        read = np.isfinite(attention[runs[0]])
        alike = similarities(attention[runs][:, read])
        found[0][np.ix_(runs, runs)] = alike[_JSD]
        found[1][np.ix_(runs, runs)] = alike[_KENDALL]
        found[3][np.ix_(runs, runs)] = True
        if scored := [run for run in runs if np.isfinite(reference[run, read]).all()]:
            found[2][np.ix_(scored, scored)] = similarities(reference[scored][:, read])[_KENDALL]
    return found


def read_alike(pairs: Pairs, names: Sequence[str]) -> tuple[list[str], pd.Index]:
    """Runs that can be shown side by side, and the texts in which all of them read the same.

    They are the pair that agrees most often, and any run that agrees with it on half of its texts.
    """
    best = max(pairs, key=lambda pair: pairs[pair]["aligned"].sum())
    chosen, aligned = list(best), pairs[best]["aligned"]
    least = aligned.sum() / 2
    for name in names:
        if name not in best:
            pair = (name, best[0]) if (name, best[0]) in pairs else (best[0], name)
            if (narrower := aligned & pairs[pair]["aligned"]).sum() >= least:
                chosen, aligned = [*chosen, name], narrower
    return [name for name in names if name in chosen], aligned.index[aligned]
