"""What a finished run's summary.json holds, and how it is read."""

import json
from pathlib import Path
from typing import Any, NotRequired, TypedDict, cast

from interp.errors import InterpError, blaming
from interp.measures.tables import REMEDY
from interp.records import Estimate, KeyedEstimate, Trust
from interp.runs import migrations

FORMAT_VERSION = 2
MANIFEST, SUMMARY = "run.json", "summary.json"


class Verdict(TypedDict):
    level: str
    headline: str
    sentences: list[str]
    share_of_reference: float | None
    differences: dict[str, Estimate]


class ModelFacts(TypedDict):
    name: str
    architecture: str
    fingerprint: str
    checkpoint_sha256: str | None
    classes: list[str]
    max_tokens: int | None
    baseline: str
    notes: list[str]


class DataFacts(TypedDict):
    name: str
    available: int
    analysed: int
    sampled: int
    blank_rows: int
    failed: int
    failures: dict[str, int]


class MethodKind(TypedDict):
    signed: bool
    costly: bool


class MeasureKind(TypedDict):
    title: str
    about: str
    costly: bool


class Summary(TypedDict):
    """Each measure adds entries of its own. Listed are those that others than its section read."""

    verdict: Verdict
    model: ModelFacts
    data: DataFacts
    settings: dict[str, Any]
    methods: dict[str, MethodKind]
    reference: str  # The method that attention is judged against.
    yardstick: str  # The ranking by the size of that method's scores.
    measures: dict[str, MeasureKind]
    not_run: dict[str, str]  # Measures, each with the reason.
    tables: list[str]
    versions: dict[str, str]
    command: str | None

    accuracy: Estimate
    agreement: list[KeyedEstimate]
    trust: Trust
    faithfulness: NotRequired[list[KeyedEstimate]]
    attention_tests: NotRequired[dict[str, Estimate]]


def read_versioned(path: Path) -> dict[str, Any]:
    with blaming(f"{path} is damaged", REMEDY):
        content = json.loads(path.read_text(encoding="utf-8"))
        if content["format_version"] > FORMAT_VERSION:
            raise InterpError(
                f"{path.parent} has format version {content['format_version']}, and this release "
                f"reads up to {FORMAT_VERSION}. Upgrade attn-interp."
            )
    return content


def read_summary(folder: Path) -> Summary:
    if (folder / SUMMARY).is_file():
        content = read_versioned(folder / SUMMARY)
        with blaming(f"{folder / SUMMARY} is damaged", REMEDY):
            if content["format_version"] == 1:
                content = migrations.from_version_1(content)
        return cast(Summary, content)
    if (folder / MANIFEST).is_file():
        raise InterpError(f"The run in {folder} is unfinished. Repeat its command first.")
    raise InterpError(f"{folder} is not a run folder. Make one with `interp.analyze()`.")
