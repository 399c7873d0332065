"""An analysis from start to finish: plan the blocks, measure them, sum them up."""

import platform
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from importlib.metadata import version
from typing import Any

from interp import limits
from interp.data.dataset import Dataset, text_hash
from interp.data.tokenizers import Tokenizer
from interp.data.vocabulary import Ids
from interp.engine.integration import CHECK_TEXTS, check_against_captum
from interp.engine.options import Options
from interp.engine.target import describe_baseline
from interp.errors import InterpError
from interp.methods.protocol import Method
from interp.methods.registry import METHODS
from interp.models.model import Model
from interp.progress import Progress
from interp.study.measuring import Measurer
from interp.study.run import SUMMARY, RunTables, yardstick
from interp.study.scoring import BLOCK_TEXTS, blocks
from interp.study.store import Store, write_json, write_table
from interp.study.summary import summarise
from interp.study.verdict import judge
from interp.study.words import count_words

SAMPLE_BLOCK = 25
NO_SPEC = "No spec reproduces the module, so its states and layers cannot be set apart."
ATTENTION_TESTS = ("permutation", "adversarial", "erasure", "uniform swap", "randomisation")


@dataclass(frozen=True)
class Plan:
    """`sample` is how many texts get the costly measures; None means all."""

    methods: Sequence[Method]
    options: Options
    limit: int | None
    sample: int | None

    def __post_init__(self) -> None:
        if self.limit is not None:
            limits.require_range("limit", self.limit, 1)
        if self.sample is not None:
            limits.require_range("sample", self.sample, 0)


class Analysis:
    def __init__(
        self, model: Model, data: Dataset, labels: Sequence[int | None], plan: Plan
    ) -> None:
        self.model, self.data, self.plan = model, data, plan
        self.rows = data.fair_order()[: plan.limit]
        self.sampled = self.rows[: plan.sample]
        self.methods = _complete(plan.methods, bool(self.sampled))
        self.backend = plan.options.backend(model)
        self.measurer = Measurer(self.backend, plan.options, self.methods, data, labels)
        chosen = plan.options.class_index(model)
        self.settings = asdict(plan.options) | {
            "target": self.backend.target,
            "target_class": None if chosen is None else model.classes[chosen],
            "engine": self.backend.name,
            "device": self.backend.model.device.type,
            "methods": [method.name for method in self.methods],
            "sample": len(self.sampled),
        }
        self.identity = {
            "model": model.fingerprint(),
            "data": text_hash(f"{data.digest()} {self.rows} {labels}"),
            "tokenizer": _tokenizer_digest(model, [data.texts[row] for row in self.rows]),
            "release": version("attn-interp"),
            **self.settings,
        }

    def run(self, store: Store, progress: Progress, command: str | None) -> None:
        if not store.finished:
            check = check_against_captum(self.backend, self._first_readable(), self.plan.options)
            self._measure(store, progress)
            store.merge_blocks()
            self._conclude(store, check, command)
        store.drop_blocks()

    def _first_readable(self) -> list[Ids]:
        found = []
        for row in self.rows:
            with suppress(InterpError):
                found.append(self.model.encode(self.data.texts[row]).ids)
            if len(found) == CHECK_TEXTS:
                break
        return found

    def _measure(self, store: Store, progress: Progress) -> None:
        texts, number = self.data.texts, 0
        for task, rows, sampled in (
            ("Faithfulness and attention tests", self.sampled, True),
            ("Attributions", self.rows[len(self.sampled) :], False),
        ):
            done = 0
            for block in blocks(sorted(rows), texts, SAMPLE_BLOCK if sampled else BLOCK_TEXTS):
                progress(task, done, len(rows))
                if not store.has_block(number):
                    store.add_block(number, self.measurer.block(block, sampled))
                number, done = number + 1, done + len(block)
            if rows:
                progress(task, done, len(rows))

    def _conclude(self, store: Store, check: dict | None, command: str | None) -> None:
        run, seed = RunTables(store.folder), self.plan.options.seed
        if run.analysed.empty:
            cause = run.examples["failure"].iloc[0]
            store.clear()
            raise InterpError(f"No text could be analysed. {cause}")
        reference = self.methods[1].name
        summary = self._describe(run)
        summary["reference"] = reference
        summary["yardstick"] = yardstick(reference, self.methods[1].signed)
        summary |= summarise(run, self.model.classes, seed)
        summary["trust"]["captum_check"] = check
        words, summary["words"] = count_words(run, reference)
        write_table(store.folder / "words.parquet", words)
        verdict = judge(run.faithfulness, summary, seed)
        write_json(store.folder / SUMMARY, {"verdict": verdict, **summary, "command": command})

    def _describe(self, run: RunTables) -> dict[str, Any]:
        model = self.model
        failures = run.examples["failure"].dropna()
        skipped = None if model.classifier else NO_SPEC
        if not self.sampled:
            skipped = "The sample for costly measures was set to 0."
        return {
            "model": {
                "name": model.name,
                "architecture": model.architecture,
                "fingerprint": self.identity["model"],
                "checkpoint_sha256": model.checkpoint_sha256,
                "classes": model.classes,
                "max_tokens": model.token_limit,
                "baseline": describe_baseline(model, self.plan.options.baseline),
                "notes": model.notes,
            },
            "data": {
                "name": self.data.name,
                "available": len(self.data),
                "analysed": len(run.analysed),
                "sampled": int(run.analysed["sampled"].sum()),
                "blank_rows": self.data.blank_rows,
                "failed": len(failures),
                "failures": failures.value_counts().head(5).to_dict(),
            },
            "settings": self.settings,
            "methods": {m.name: {"signed": m.signed, "costly": m.costly} for m in self.methods},
            "not_run": dict.fromkeys(ATTENTION_TESTS, skipped) if skipped else {},
            "versions": {
                "python": platform.python_version(),
                **{name: version(name) for name in ("attn-interp", "torch", "captum", "numba")},
            },
        }


def _tokenizer_digest(model: Model, texts: Sequence[str]) -> str:
    """A function of the user's own has no name to go by, only what it does."""
    if isinstance(model.tokenizer, Tokenizer):
        return str(model.tokenizer)
    digests = []
    for text in texts:
        with suppress(InterpError):
            digests.append(text_hash(repr(model.encode(text).tokens)))
    return text_hash("".join(digests))


def _complete(methods: Sequence[Method], sampled: bool) -> list[Method]:
    """Attention first, then the reference that it is judged against, and last the random floor."""
    others = [method for method in methods if method.name not in ("attention", "random")]
    if not sampled:
        others = [method for method in others if not method.costly]
    if not others:
        raise InterpError(
            "Attention needs a method to be compared with, and costly ones need a sample. Add ig."
        )
    others.sort(key=lambda method: (method.name != "ig", method.name != "loo", method.costly))
    if sampled or any(method.name == "random" for method in methods):
        others.append(METHODS["random"])
    return [METHODS["attention"], *others]
