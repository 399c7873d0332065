"""Runs the methods and measures on one block of texts, and gathers the rows of the run's tables."""

from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np
import pandas as pd

from interp.data.corpus import Corpus
from interp.data.labels import Truth
from interp.data.spans import spans
from interp.engine.backend import Backend
from interp.errors import InterpError, Unsupported, listing
from interp.measures.protocol import Block, Measure, Setup, TableRows
from interp.measures.registry import PLAIN_NAME
from interp.methods.scoring import classify, readings, run_methods
from interp.models.domain import Encoded


@dataclass(frozen=True)
class Measurer:
    backend: Backend
    setup: Setup
    measures: Sequence[Measure]
    corpus: Corpus
    labels: Sequence[Truth]
    copies: Container[int]

    def block(self, rows: Sequence[int], sampled: bool) -> TableRows:
        """A text that fails is recorded with its cause, and the others go on."""
        texts = [self.corpus.texts[row] for row in rows]
        failures: dict[int, str] = {}
        encoded = {}
        for row in rows:
            try:
                encoded[row] = self.backend.model.encode(self.corpus, row)
            except InterpError as error:
                failures[row] = str(error)
        parts = self._isolating(encoded, sampled, failures)
        examples = pd.DataFrame(
            {
                "example": rows,
                "text": [text.encode(errors="replace").decode() for text in texts],
                **self.setup.model.task.truth_columns([self.labels[row] for row in rows]),
                "copy": [row in self.copies for row in rows],
                "failure": pd.array([failures.get(row) for row in rows], "string"),
            }
        )
        if len(self.corpus.items):  # A name does not tell what such an example holds.
            examples["hash"] = self.corpus.hashes(rows).astype(np.int64)
        if self.corpus.clusters is not None:
            examples["cluster"] = self.corpus.clusters[rows]
        if not parts:
            return {"examples": examples}
        names = dict.fromkeys(chain.from_iterable(parts))
        tables = {name: pd.concat(part[name] for part in parts if name in part) for name in names}
        measured = _nullable(tables["examples"])
        return tables | {"examples": examples.merge(measured, "left", on="example")}

    def _isolating(
        self, encoded: Mapping[int, Encoded], sampled: bool, failures: dict[int, str]
    ) -> list[TableRows]:
        """Halve a failing block until the texts at fault stand alone."""
        rows = list(encoded)
        try:
            return [self._measure(encoded, sampled)] if rows else []
        except Unsupported:
            raise
        except InterpError as error:
            if len(rows) == 1:
                failures[rows[0]] = str(error)
                return []
        halves = (rows[: len(rows) // 2], rows[len(rows) // 2 :])
        return [
            part
            for half in halves
            for part in self._isolating({row: encoded[row] for row in half}, sampled, failures)
        ]

    def _measure(self, encoded: Mapping[int, Encoded], sampled: bool) -> TableRows:
        setup, texts = self.setup, list(encoded.values())
        truths = [self.labels[row] for row in encoded]
        cases = classify(self.backend, setup.options, texts, truths)
        scores = run_methods([each for each in setup.methods if sampled or not each.costly], cases)
        examples = np.array(list(encoded))
        block = Block(
            setup,
            examples,
            truths,
            cases,
            scores,
            readings(cases, texts, scores),
            sampled,
            None if self.corpus.clusters is None else self.corpus.clusters[examples],
        )
        tables = {
            "examples": pd.DataFrame({"example": examples, "sampled": sampled}),
            "tokens": _tokens(block, texts, [self.corpus.texts[row] for row in encoded]),
        }
        for measure in self.measures:
            if sampled or not measure.costly:
                for name, rows in measure.rows(block).items():
                    tables[name] = _added(measure, name, rows, tables.get(name))
        return tables


def _added(
    measure: Measure, name: str, rows: pd.DataFrame, table: pd.DataFrame | None
) -> pd.DataFrame:
    """A measure's rows as a table of their own, or as further columns of the run's."""
    if table is None:
        if not (PLAIN_NAME.fullmatch(name) and "example" in rows):
            raise Unsupported(
                f"{measure.name}'s table {name!r} needs a lower-case name and a column example."
            )
        return rows
    if len(rows) != len(table) or set(rows) & set(table):
        raise Unsupported(
            f"To add {listing(rows)} to {name}, {measure.name} must give new columns of "
            f"{len(table)} rows."
        )
    return table.join(rows.set_axis(table.index))


def _nullable(frame: pd.DataFrame) -> pd.DataFrame:
    """Whole numbers and flags keep their types beside the empty cells of a text that failed."""
    kinds = {"i": "Int64", "b": "boolean"}
    columns = frame.dtypes.drop("example").items()
    return frame.astype({name: kinds.get(dtype.kind, dtype) for name, dtype in columns})


def _tokens(block: Block, encoded: Sequence[Encoded], texts: Sequence[str]) -> pd.DataFrame:
    cases = block.cases
    lengths = [example.units for example in cases.examples]
    table = pd.DataFrame(
        {
            "example": np.repeat(block.examples, lengths),
            "position": np.concatenate([np.arange(length, dtype=np.int32) for length in lengths]),
            "token": list(chain.from_iterable(cases.tokens)),
            "unknown": np.concatenate([each.unknown for each in encoded]),
            **{name: np.concatenate(scores) for name, scores in block.scores.items()},
        }
    )
    if cases.examples[0].values.dtype.kind == "f":  # Its units are not cut out of its name.
        return table
    found = map(spans, texts, cases.tokens, strict=True)
    places = [each or [(-1, -1)] * length for each, length in zip(found, lengths, strict=True)]
    for name, column in zip(
        ("start", "end"), np.concatenate(places, dtype=np.int32).T, strict=True
    ):
        table[name] = pd.arrays.IntegerArray(column.copy(), column < 0)
    if block.setup.model.network.is_hierarchical:
        table["sentence"] = np.concatenate([levels.sentence for levels in cases.levels])
    return table
