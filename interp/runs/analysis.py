"""An analysis from start to finish: cut the texts into blocks, measure them, sum them up."""

import platform
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from importlib.metadata import version
from itertools import islice
from pathlib import Path
from typing import Any, cast

import numpy as np

from interp.checking.module_check import checked_backend
from interp.data.corpus import Corpus
from interp.data.example import Example
from interp.data.labels import Truth
from interp.engine import self_check
from interp.errors import InterpError
from interp.measures.groups import Groups
from interp.measures.influence import Influence
from interp.measures.protocol import Measure, Setup
from interp.measures.registry import BUILT_IN
from interp.measures.sampling import is_settled
from interp.measures.tables import Tables
from interp.methods.contrast import class_name, require_contrast
from interp.methods.protocol import Method
from interp.methods.registry import is_built_in
from interp.methods.scoring import BLOCK_TEXTS, blocks
from interp.models.domain import Encoded
from interp.models.model import Model
from interp.progress import Progress
from interp.runs import behaviour
from interp.runs.cautions import find_cautions
from interp.runs.folders import write_json, write_table
from interp.runs.measuring import Measurer
from interp.runs.plan import Plan
from interp.runs.reading import FORMAT_VERSION, SUMMARY
from interp.runs.selection import select
from interp.runs.store import Store
from interp.runs.summary import DataFacts, MeasureKind, ModelFacts, Summary
from interp.runs.verdict import judge
from interp.runs.wording import counted

SAMPLE_BLOCK = 50
USUAL_SIZE = 500_000  # Weights. A larger network gets smaller blocks, so that progress shows early.


class Analysis:
    def __init__(
        self, model: Model, corpus: Corpus, labels: Sequence[Truth], plan: Plan, progress: Progress
    ) -> None:
        self.model, self.corpus, self.labels, self.plan = model, corpus, labels, plan
        self.selection = select(model, corpus, labels, plan.limit)
        self.stages = plan.stages(len(self.selection.different))
        require_contrast(model, plan.options, any(label is not None for label in labels))
        texts, removes_units = self._encoded(self.selection.rows), plan.sample != 0
        self.backend = checked_backend(model, plan.options, texts, removes_units, progress)
        self.model = model = self.backend.model
        self.setup = replace(plan.setup(model), module_check=self.backend.module_check)
        self.baseline = model.domain.baseline(plan.options.baseline, model.network)
        self.not_run = plan.not_run(self.setup)
        self.settings = asdict(plan.options) | {
            "baseline": self.baseline.name,
            "target": self.backend.target_name,
            "target_class": class_name(model, plan.options.target_class),
            "against": class_name(model, plan.options.against),
            "by": next((each.column for each in plan.measures if isinstance(each, Groups)), None),
            "engine": self.backend.name,
            "device": self.backend.model.device.type,
            "methods": [method.name for method in self.setup.methods],
            "sample": self.stages[-1],
            "growing_sample": len(self.stages) > 1,
            "fill": getattr(model.domain, "fill", None),
        }
        self.identity: dict[str, Any] = {
            "format_version": FORMAT_VERSION,
            "model": model.fingerprint(),
            "data": self.selection.digest,
            "release": version("attn-interp"),
            "measures": [measure.name for measure in plan.measures],
            **self.settings,
            "behaviour": self._behaviour(),
        }

    def _behaviour(self) -> behaviour.Signatures:
        """Of the user's own code: a module without a spec, methods and measures."""
        found: behaviour.Signatures = {}
        rows = self.selection.different or self.selection.rows
        if self.model.network.spec is None:
            texts = self._first_readable(self.selection.rows, behaviour.MODULE_TEXTS)
            found |= behaviour.of_module(self.backend, texts) if texts else {}
        own_methods, own = self._own_methods, self._own_measures
        if self.has_own_code:
            # A measure may read any method's scores.
            setup = self.setup if own else replace(self.setup, methods=own_methods)
            tables = self._measurer(setup, own).block(rows[: behaviour.OWN_CODE_TEXTS], True)
            found |= behaviour.of_tables(tables)
        return found

    @property
    def has_own_code(self) -> bool:
        """Such code may have changed in a way that shows only on some texts."""
        return bool(self._own_methods or self._own_measures)

    @property
    def _own_methods(self) -> list[Method]:
        return [each for each in self.plan.methods if not is_built_in(each)]

    @property
    def _own_measures(self) -> list[Measure]:
        others = [each for each in self._measures if each not in BUILT_IN]
        return [each for each in others if not isinstance(each, Groups)]

    @property
    def _measures(self) -> list[Measure]:
        return [each for each in self.plan.measures if each.name not in self.not_run]

    def _measurer(self, setup: Setup, measures: Sequence[Measure]) -> Measurer:
        copies = self.selection.copies
        return Measurer(self.backend, setup, measures, self.corpus, self.labels, copies)

    def run(self, store: Store, results: Path, progress: Progress, command: str | None) -> None:
        """Keep the blocks in `store`, and write the tables and the summary into `results`."""
        check = self_check.check_against_captum(
            self.backend, self._first_readable(self.selection.rows, self_check.TEXTS)
        )
        self.settings["sample"] = self._measure(store, progress)
        self._conclude(store, results, replace(self.setup, captum_check=check), command)

    def _encoded(self, rows: Sequence[int]) -> Iterator[Encoded]:
        for row in rows:
            with suppress(InterpError):  # The run records the cause.
                yield self.model.encode(self.corpus, row)

    def _first_readable(self, rows: Sequence[int], count: int) -> list[Example]:
        texts = (text.example for text in self._encoded(rows))
        return list(islice((t for t in texts if t.digest() not in self.backend.failures), count))

    def _measure(self, store: Store, progress: Progress) -> int:
        """The sample first, and then the other texts. Returns the size that the sample reached."""
        measurer, stored = self._measurer(self.setup, self._measures), 0

        def measure(task: str, rows: Iterable[int], sampled: bool, done: int, total: int) -> None:
            nonlocal stored
            usual = SAMPLE_BLOCK if sampled else BLOCK_TEXTS
            most = int(np.clip(usual * USUAL_SIZE // (self.model.network.size + 1), 2, usual))
            for block in blocks(sorted(rows), self.corpus, most):
                progress(task, done, total)
                if not store.has_block(stored):
                    store.add_block(stored, measurer.block(block, sampled))
                stored, done = stored + 1, done + len(block)
                progress(task, done, total)

        different, size = self.selection.different, 0
        judging = [each.name for each in self._measures if isinstance(each, Influence)]
        for stage in self.stages:
            measure(
                "The sample, with the costly measures", different[size:stage], True, size, stage
            )
            size, found = stage, [store.rows_so_far(name, stored) for name in judging]
            if all(not each.empty and is_settled(each, self.plan.options.seed) for each in found):
                break
        others = set(self.selection.rows) - set(different[:size])
        measure("Attributions", others, False, 0, len(others))
        return size

    def _conclude(self, store: Store, results: Path, setup: Setup, command: str | None) -> None:
        names, tables = store.merge_blocks(results), Tables(results)
        noun = self.model.domain.nouns.example
        if tables.analysed.empty:
            cause = tables["examples"]["failure"].iloc[0]
            store.clear()
            raise InterpError(f"No {noun} could be analysed. {cause}")
        not_run, entries = dict(self.not_run), dict[str, Any]()
        for measure in self.plan.measures:
            if measure.costly and not tables.analysed["sampled"].any():
                not_run.setdefault(measure.name, f"No {noun} of the sample could be read.")
            if measure.name not in not_run:
                totals = measure.summarise(tables, setup)
                entries |= totals.summary
                for name, table in totals.tables.items():
                    write_table(tables.path(name), table)
                    if name not in names:
                        names.append(name)
        tables.add_data_columns(self.corpus.columns)
        if self.settings["fill"]:  # By default, the span follows the window's length.
            lengths = tables.analysed["length"].unique()
            widths = {self.model.domain.spans(Example(np.empty(n))).width for n in lengths}
            self.settings["span"] = widths.pop() if len(widths) == 1 else self.settings["span"]
        entries |= self._describe(tables) | {"not_run": not_run, "tables": names}
        summary = cast(Summary, entries | {"command": command})
        first = {"verdict": judge(summary), "cautions": find_cautions(summary)}
        write_json(results / SUMMARY, first | summary)

    def _kind_of(self, measure: Measure) -> MeasureKind:
        words = self.model.domain.nouns.fill if measure in BUILT_IN else str
        return MeasureKind(
            title=words(measure.title), about=words(measure.about), costly=measure.costly
        )

    def _describe_reading(self) -> str:
        corpus, model = self.corpus, self.model
        read = f"Read {counted(len(corpus), model.domain.nouns.example)} of {corpus.name}"
        read += f", from {corpus.taken_from}" if corpus.taken_from else ""
        labels = model.task.describe_labels(corpus, self.labels, model.classes)
        return f"{read}. Labels: {labels}." if labels else f"{read}, without labels."

    def _describe(self, tables: Tables) -> dict[str, Any]:
        model, setup = self.model, self.setup
        failures = tables["examples"]["failure"].dropna()
        packages = ("attn-interp", "torch", "captum", "numba")
        return {
            "model": ModelFacts(
                name=model.name,
                architecture=model.architecture,
                fingerprint=self.identity["model"],
                family=model.family(),
                checkpoint_sha256=model.checkpoint_sha256,
                classes=list(model.classes),
                max_tokens=model.domain.settings(model.network).get("max_tokens"),
                baseline=self.baseline.description,
                task=model.task.name,
                confidence=model.task.confidence_name,
                nouns=model.domain.nouns._asdict(),
                outputs=model.outputs_read_as,
                channels=list(model.domain.channel_names),
                unit=model.task.settings().get("unit", ""),
                deviations=list(model.task.settings().get("deviations", ())),
                notes=[*model.notes, *self.backend.notes],
                repaired=model.is_repaired,
            ),
            "data": DataFacts(
                name=self.corpus.name,
                read=self._describe_reading(),
                available=len(self.corpus),
                analysed=len(tables.analysed),
                sampled=int(tables.analysed["sampled"].sum()),
                different=len(self.selection.different),
                copies=len(self.selection.copies),
                clusters=None if tables.clusters is None else tables.clusters.nunique(),
                blank_rows=self.corpus.blank_rows,
                failed=len(failures),
                failures=failures.value_counts().head(5).to_dict(),
            ),
            "settings": self.settings,
            "methods": {m.name: {"signed": m.signed, "costly": m.costly} for m in setup.methods},
            "reference": setup.reference.name,
            "yardstick": setup.yardstick,
            "measures": {each.name: self._kind_of(each) for each in self.plan.measures},
            "intervals": _describe_intervals(model, tables.clusters is not None),
            "versions": {"python": platform.python_version()}
            | {name: version(name) for name in packages},
        }


def _describe_intervals(model: Model, has_clusters: bool) -> str:
    examples = model.domain.nouns.forms["examples"]
    if not has_clusters:
        return f"95% percentile bootstraps over {examples}, or Wilson's for shares"
    return (
        f"95% bootstraps over whole recordings or stretches of time, since the {examples} depend "
        "on each other, or for shares Wilson's at the effective sample size"
    )
