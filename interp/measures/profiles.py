"""Where in its window the attention and the attribution lie, on average."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from interp.measures.protocol import Block, Measure, Setup, TableRows, Totals
from interp.measures.tables import Tables
from interp.methods.scoring import reclassify, run_method
from interp.stats.intervals import rounded

MOST_POINTS = 200
MOST_OUTPUTS, WINDOWS_A_BLOCK = 6, 25  # Each further output costs the reference method again.
SIDES = ("attention", "attribution")


class Profiles(Measure):
    name, title, costly = "profiles", "Over time", False
    about = "Where in the window do attention and attribution lie, on average?"

    def rows(self, block: Block) -> TableRows:
        records = [
            (example, output, *(_profile(each, min(len(each), MOST_POINTS)) for each in both))
            for example, output, *both in _scores(block)
        ]
        return {self.name: pd.DataFrame(records, columns=["example", "output", *SIDES])}

    def summarise(self, tables: Tables, setup: Setup) -> Totals:
        table, lengths = tables[self.name], tables.distinct["length"]
        table = table[table["example"].isin(lengths.index)]
        points = min(int(lengths.max()), MOST_POINTS)

        def mean(profiles: Sequence[NDArray]) -> list[float | None]:
            return list(map(rounded, np.mean([_profile(each, points) for each in profiles], 0)))

        groups = [
            {"output": setup.model.classes[output], "n": len(rows)}
            | {side: mean(rows[side]) for side in SIDES}
            for output, rows in table.groupby("output")
        ]
        steps = int(lengths.max()) if lengths.nunique() == 1 else None
        return Totals({self.name: {"steps": steps, "groups": groups}})


def _scores(block: Block) -> Iterator[tuple[int, int, NDArray, NDArray]]:
    """For the explained output of each window and, on some, for a regressor's other outputs."""
    cases, reference, model = block.cases, block.setup.reference, block.setup.model
    if reference.name not in block.scores:
        return
    yield from zip(
        block.examples, cases.classes, cases.attention, block.scores[reference.name], strict=True
    )
    if not (model.task.has_values and block.sampled):
        return
    some = cases.examples[:WINDOWS_A_BLOCK]
    outputs = np.unique(np.linspace(0, len(model.classes) - 1, MOST_OUTPUTS).round().astype(int))
    for output in outputs[outputs != cases.classes[0]]:
        targets = cases.backend.targets(np.full(len(some), output))
        other = reclassify(cases, examples=some, targets=targets)
        scores = other.attention, run_method(reference, other)
        yield from zip(block.examples, other.classes, *scores, strict=False)


def _profile(scores: NDArray, points: int) -> NDArray[np.float32]:
    """The scores' sizes at so many points, where 1 is an even share."""
    totals = np.append(0, np.abs(scores).cumsum(dtype=np.float64))
    edges = np.interp(np.linspace(0, len(scores), points + 1), np.arange(len(totals)), totals)
    return (points * np.diff(edges) / max(totals[-1], 1e-300)).astype(np.float32)
