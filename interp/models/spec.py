"""An architecture, as independent choices."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, get_args, get_origin

from interp import limits
from interp.errors import InterpError, require_choice

Activation = Literal["none", "tanh", "relu"]
PadSide = Literal["right", "left"]


@dataclass(frozen=True)
class Spec:
    """Embedding, RNN, attention pooling and head. docs/own-model.md defines each choice.

    Without a vocabulary it reads signals, and `embedding_size` is their number of channels.
    """

    vocabulary_size: int
    embedding_size: int
    hidden_size: int
    outputs: int = 2
    cell: Literal["lstm", "gru"] = "lstm"
    layers: int = 1
    directions: Literal["joined", "summed", "forward"] = "joined"
    score: Literal[
        "dot", "additive", "additive-relu", "linear", "tanh-state", "tanh-linear", "uniform"
    ] = "dot"
    query: Literal["hidden", "cell"] = "hidden"
    scaled: bool = False
    attention_size: int = 0
    hops: int = 1
    hop_merge: Literal["flatten", "mean"] = "flatten"
    pad_to: int = 0
    pad_side: PadSide = "right"
    packed: bool = True
    masked: bool = True
    head_query: Literal["none", "after", "before"] = "none"
    context_activation: Activation = "none"
    dense_size: int = 0
    dense_activation: Activation = "none"
    has_values: bool = False  # A regressor's single output is not made into two logits.

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if name != "has_values":
                _require_valid(name, value)
        for broken, problem in (
            (self.query == "cell" and self.cell == "gru", "query=cell needs an LSTM"),
            (
                self.additive != bool(self.attention_size),
                "attention_size goes with additive scores",
            ),
            (self.hops > 1 and not self.learned_score, f"score={self.score} has one hop"),
            (self.scaled and self.score != "dot", "scaled goes with score=dot"),
            (
                not self.pad_to and not (self.packed and self.masked),
                "unpacked or unmasked padding needs the padded length, pad_to",
            ),
            (self.pad_to and self.reads_signals, "pad_to is for texts"),
            (self.packed and self.pad_side == "left", "pad_side=left needs packed=false"),
        ):
            if broken:
                raise InterpError(f"These settings do not fit together: {problem}.")

    @property
    def reads_signals(self) -> bool:
        return not self.vocabulary_size

    @property
    def one_logit(self) -> bool:
        return self.outputs == 1 and not self.has_values

    @property
    def logit_count(self) -> int:
        return 2 if self.one_logit else self.outputs

    @property
    def direction_count(self) -> int:
        return 1 if self.directions == "forward" else 2

    @property
    def width(self) -> int:
        """Of the states that attention pools."""
        return self.hidden_size * (2 if self.directions == "joined" else 1)

    @property
    def additive(self) -> bool:
        return SCORE_LAYERS[self.score] == 2

    @property
    def learned_score(self) -> bool:
        return SCORE_LAYERS[self.score] > 0

    @property
    def score_activation(self) -> Activation:
        """Applied to each state, or its projection, before the product with the score vector."""
        if self.score == "additive-relu":
            return "relu"
        return "tanh" if self.score in ("additive", "tanh-state") else "none"

    @property
    def score_scale(self) -> float:
        return self.width**-0.5 if self.scaled else 1.0

    @property
    def head_width(self) -> int:
        contexts = self.hops if self.hop_merge == "flatten" else 1
        return self.width * (contexts + (self.head_query != "none"))

    def __str__(self) -> str:
        cell = ("" if self.directions == "forward" else "Bi") + self.cell.upper()
        layers = f"{self.layers}-layer " if self.layers > 1 else ""
        return f"{layers}{cell}, {self.hidden_size} units, {self.score} attention"


CHOICES: dict[str, tuple[object, ...]] = {
    name: (False, True) if kind is bool else get_args(kind)
    for name, kind in Spec.__annotations__.items()
    if (kind is bool or get_origin(kind) is Literal) and name != "has_values"
}
SCORE_LAYERS = {
    "dot": 0,
    "uniform": 0,
    "linear": 1,
    "tanh-state": 1,
    "tanh-linear": 1,
    "additive": 2,
    "additive-relu": 2,
}
_RANGES = {
    "vocabulary_size": (0, limits.VOCABULARY),
    "embedding_size": (1, limits.LAYER_WIDTH),
    "hidden_size": (1, limits.LAYER_WIDTH),
    "outputs": (1, limits.CLASSES),
    "layers": (1, limits.LAYERS),
    "attention_size": (0, limits.LAYER_WIDTH),
    "hops": (1, limits.HOPS),
    "pad_to": (0, limits.TEXT_TOKENS),
    "dense_size": (0, limits.LAYER_WIDTH),
}


def _require_valid(name: str, value: object) -> None:
    if name in CHOICES:
        require_choice(name, value, CHOICES[name])
    else:
        limits.require_range(name, value, *_RANGES[name])


def checked_settings(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Check the names of a user's settings, and convert values that were typed as text."""
    checked = {}
    for typed, value in settings.items():
        name = typed.replace("-", "_")
        require_choice("setting", name, [*CHOICES, *_RANGES])
        if isinstance(value, str) and name in _RANGES and value.isdecimal():
            value = int(value)
        elif isinstance(value, str):
            value = {"true": True, "false": False}.get(value.lower(), value.lower())
        _require_valid(name, value)
        checked[name] = value
    return checked
