"""Typed records that several parts share. Those that are dicts go into JSON as they are."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, NotRequired, TypedDict

Level = Literal["faithful", "partly", "unfaithful", "inconclusive", "too-few-texts", "not-measured"]


class Estimate(TypedDict):
    """A mean over `n` texts with its 95% interval. `missing` texts had no value."""

    mean: float | None
    low: float | None
    high: float | None
    n: int
    missing: int


class KeyedEstimate(Estimate, total=False):
    """An estimate in a list, with the keys that say what it is of."""

    measure: str
    method: str
    first: str
    second: str
    stage: str
    percent: int
    by: str
    group: str
    minus_random: Estimate
    never_flipped: int


class CaptumCheck(TypedDict):
    texts: int
    difference: float


class ModuleCheck(TypedDict):
    """What was compared with a wrapped module, called plainly."""

    texts: int
    shortened: int
    difference: float  # The largest; see `Output.distance`.
    ran_as: str
    wiring: dict[str, str]


class IgTrust(TypedDict):
    mean_nodes: float | None
    most_nodes: int
    worst_error: float | None
    worst_residual: float | None
    unconverged_texts: int


class Chance(TypedDict):
    """What an accuracy is to be read against."""

    accuracy: float  # Of predictions that had nothing to do with the labels.
    best_order: list[str]  # The names for the model's outputs under which it does best,
    best_accuracy: float  # and how well it then does.


class OutputError(TypedDict):
    """Of one output of a regressor, in its unit."""

    output: str
    rmse: Estimate
    naive_rmse: Estimate
    naive: str  # What that forecast is.
    r_squared: float | None


class MissedWord(TypedDict):
    word: str
    texts: int
    flips: int  # How many of their predictions it decides.
    examples: list[int]


class InfluenceTotals(TypedDict):
    recall: Estimate
    blind_spots: Estimate
    decided_unseen: Estimate  # The largest share of the texts that one missed word decides.
    missed: list[MissedWord]
    pattern: Literal["uniform", "position"] | None
    text_levels: dict[Level, int]  # How many of the sample's texts have each level of their own.
    latest: NotRequired[Estimate]  # The recall of ranking the steps by time, the latest first,
    over_latest: NotRequired[Estimate]  # and by how much attention's is higher.


class TextVerdict(TypedDict):
    """Whether one text's heat map of attention can be printed."""

    level: Level
    recall: float | None
    missed_word: str | None


class Trust(TypedDict):
    tokens: int
    unknown_tokens: int
    known_in_lower_case: int
    training_texts: int
    truncated_texts: int
    padding_attention: float
    ig: IgTrust | None
    captum_check: CaptumCheck | None
    module_check: NotRequired[ModuleCheck]


@dataclass(frozen=True)
class Convergence:
    """How far to trust one text's integrated gradients; see `engine.quadrature.Integral`."""

    nodes: int
    error: float
    residual: float
    converged: bool


class Nouns(NamedTuple):
    """What a domain's things are called in messages and pages. A plural adds an s."""

    example: str
    unit: str
    removing: str
    removed: str = "removed"
    position: str = ""  # Where that is not the unit, as a token is not always a word.
    missed: str = ""  # What stands before the name of evidence that a map hides.

    @property
    def forms(self) -> dict[str, str]:
        """Each of them, the nouns' plurals, and all those with a capital letter."""
        forms = self._asdict() | {"position": self.position or self.unit}
        forms |= {f"{key}s": f"{forms[key]}s" for key in ("example", "unit", "position")}
        return forms | {key.capitalize(): form.capitalize() for key, form in forms.items()}

    def fill(self, template: str) -> str:
        """Such as "{Removing} a {unit} of these {examples}"."""
        return template.format_map(self.forms)


TEXT_NOUNS = Nouns("text", "word", "deleting", "deleted", "token")
SIGNAL_NOUNS = Nouns("window", "step", "replacing", "replaced", missed="steps of ")


class Reading(NamedTuple):
    """How one text was read: its tokens, those cut off and those unknown to the model."""

    length: int
    truncated: int
    unknown: int
    padding_attention: float
    convergence: Convergence | None


UNMEASURED = Estimate(mean=None, low=None, high=None, n=0, missing=0)


def find[Record: Mapping[str, Any]](records: Sequence[Record], **keys: Any) -> Record | None:
    """The first record that has these values."""
    return next((each for each in records if all(each[k] == v for k, v in keys.items())), None)
