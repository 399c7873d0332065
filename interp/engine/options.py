"""What to explain and how, as `explain` and `analyze` take it."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, Literal, get_args

from interp import limits
from interp.errors import InterpError, require_choice

BaselineName = Literal["auto", "pad", "zero", "unknown", "mean"]
TargetName = Literal["log-odds", "logit", "probability"]
EngineName = Literal["auto", "fused", "captum"]

FillName = Literal["mean", "line"]
TIGHT = 0.005  # Below this tolerance, everything is in float32.
FIRST_NODES = 7  # The adaptive rule starts with these, so no budget can be smaller.


@dataclass(frozen=True)
class Options:
    """docs/reference.md describes each."""

    steps: int | None = None
    tolerance: float = 0.01
    max_nodes: int = 1_000
    baseline: BaselineName = "auto"
    target: TargetName = "log-odds"
    target_class: int | str | None = None
    against: int | str | None = None
    engine: EngineName = "auto"
    device: str = "auto"
    seed: int = 0
    span: int | None = None
    fill: FillName | None = None

    def __post_init__(self) -> None:
        if self.steps is not None:
            limits.require_range("steps", self.steps, 1, limits.STEPS)
        if self.span is not None:
            limits.require_range("span", self.span, 1, limits.TEXT_TOKENS)
        require_choice("fill", self.fill or "mean", get_args(FillName))
        limits.require_range("max_nodes", self.max_nodes, FIRST_NODES, limits.STEPS)
        limits.require_range("seed", self.seed, 0, limits.SEED)
        if not 0 < self.tolerance < 1:
            raise InterpError(f"tolerance must be above 0 and below 1, not {self.tolerance}.")
        require_choice("baseline", self.baseline, get_args(BaselineName))
        require_choice("target", self.target, get_args(TargetName))
        require_choice("engine", self.engine, get_args(EngineName))

    @classmethod
    def among(cls, arguments: Mapping[str, Any]) -> Options:
        """From the arguments of a function that has a keyword for each option."""
        return cls(**{field.name: arguments[field.name] for field in fields(cls)})
