"""What a measure is given, and what it must offer."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import pandas as pd
from numpy.typing import NDArray

from interp.data.labels import Truth
from interp.engine.options import Options
from interp.measures.tables import Tables
from interp.methods.protocol import Cases, Method
from interp.methods.scoring import Scores
from interp.models.model import Model
from interp.records import CaptumCheck, ModuleCheck, Reading
from interp.stats.intervals import estimates

TableRows = Mapping[str, pd.DataFrame]
"""TableRows for each named table, with a column `example`.

Under "examples" (a row a text) and "tokens" (a row a token), they are further columns of those
two tables, in the block's order and without `example`.
"""


@dataclass(frozen=True)
class Setup:
    """What stays the same throughout a run. Attention is judged against the `reference`."""

    model: Model
    options: Options
    methods: Sequence[Method]
    reference: Method
    captum_check: CaptumCheck | None = None
    module_check: ModuleCheck | None = None

    @property
    def yardstick(self) -> str:
        """The ranking by the size of the reference's scores, which like attention has no sign."""
        return f"|{self.reference.name}|" if self.reference.signed else self.reference.name


@dataclass(frozen=True)
class Block:
    """Some texts, classified and scored. Outside the sample, costly methods have no scores."""

    setup: Setup
    examples: NDArray  # Each text's number in the data.
    truths: Sequence[Truth]
    cases: Cases
    scores: Scores
    readings: Sequence[Reading]
    sampled: bool = True
    clusters: NDArray | None = None  # Examples that depend on each other have the same number.


@dataclass(frozen=True)
class Totals:
    """Entries for summary.json, and any tables that can be made only from the whole run."""

    summary: Mapping[str, Any]
    tables: TableRows = field(default_factory=dict)


class Measure(Protocol):
    """`title` and `about` head its section of the report. `costly`: run on the sample only.

    A subclass needs only those four and `rows`, with a table under its own `name`.
    """

    name: str
    title: str
    about: str
    costly: bool

    def obstacle(self, setup: Setup) -> str | None:
        """A sentence on what it needs and the model lacks, if there is any such thing."""
        return None

    def rows(self, block: Block) -> TableRows: ...

    def summarise(self, tables: Tables, setup: Setup) -> Totals:
        """By default, the mean over texts of each column of numbers in its own table."""
        by_text = (
            tables[self.name].set_index("example").select_dtypes(["number", "bool", "boolean"])
        )
        if by_text.index.has_duplicates:
            by_text = by_text.groupby("example").mean()
        by_text = by_text[by_text.index.isin(tables.distinct.index)]
        return Totals({self.name: estimates(by_text, setup.options.seed, clusters=tables.clusters)})
