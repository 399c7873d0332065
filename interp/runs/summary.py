"""What a finished run's summary.json holds. docs/formats.md describes the keys."""

from typing import Any, NotRequired, TypedDict

from interp.records import (
    Chance,
    Estimate,
    InfluenceTotals,
    KeyedEstimate,
    Level,
    OutputError,
    Trust,
)


class Finding(TypedDict):
    question: str
    answer: str
    evidence: str


class Verdict(TypedDict):
    level: Level
    borderline: bool  # Whether an interval crosses a threshold on which the level turns,
    between: list[Level]  # and then the lowest and the highest level that the intervals allow.
    earlier_rule: bool  # Whether it was reached in another way than new runs are.
    headline: str
    findings: list[Finding]
    sentences: list[str]  # The findings as running text, or why there are none.
    advice: str
    recall: Estimate
    blind_spots: Estimate
    missed_words: list[str]
    fills: NotRequired[dict[str, Level]]  # For signals, the level under each way to replace steps,
    depends_on_fill: NotRequired[bool]  # whether those differ,
    beats_latest: NotRequired[bool | None]  # and whether attention does better than recency.


class ModelFacts(TypedDict):
    name: str
    architecture: str
    fingerprint: str
    family: str | None  # Shared by the seeds of one model.
    checkpoint_sha256: str | None
    classes: list[str]
    max_tokens: int | None
    baseline: str
    task: str
    confidence: str  # What the task calls it.
    nouns: dict[str, str]  # See `Nouns`.
    outputs: NotRequired[str]  # How they were read.
    channels: list[str]  # Empty unless it reads signals.
    unit: str
    deviations: list[float]  # Of each output's value. Empty unless it is a regressor.
    notes: list[str]
    repaired: NotRequired[bool]


class DataFacts(TypedDict):
    name: str
    read: str  # The columns, the count and the labels' meaning, in words.
    available: int
    analysed: int
    sampled: int
    different: int
    copies: int
    clusters: int | None  # How many parts are independent, if the examples are not.
    blank_rows: int
    failed: int
    failures: dict[str, int]


class MethodKind(TypedDict):
    signed: bool
    costly: bool


class MeasureKind(TypedDict):
    title: str
    about: str
    method: NotRequired[str]  # For the methods paragraph, if it was not today's.
    costly: bool


class Summary(TypedDict):
    """Each measure adds entries of its own. Listed are those that others than its section read."""

    format_version: int
    verdict: Verdict
    cautions: list[str]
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
    intervals: str  # How they were computed.

    accuracy: Estimate
    chance: Chance | None
    predicted: NotRequired[list[int]]  # How many different texts were given each class.
    agreement: list[KeyedEstimate]
    trust: Trust
    influence: NotRequired[InfluenceTotals]
    other_fill: NotRequired[InfluenceTotals]
    channels: NotRequired[list[dict[str, Any]]]
    errors: NotRequired[list[OutputError]]
    faithfulness: NotRequired[list[KeyedEstimate]]
    attention_tests: NotRequired[dict[str, Estimate]]
