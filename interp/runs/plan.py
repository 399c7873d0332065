"""What an analysis will do, and the part that each method plays in it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from interp import limits
from interp.engine.options import Options
from interp.errors import InterpError
from interp.measures.protocol import Measure, Setup
from interp.measures.sampling import stages_for
from interp.methods.protocol import Method
from interp.methods.registry import METHODS, find_methods
from interp.models.model import Model

Sample = int | Literal["auto"] | None
"""How many texts get the costly methods and measures: as many as settle the verdict, or all."""


@dataclass(frozen=True)
class Plan:
    methods: Sequence[Method]
    measures: Sequence[Measure]
    options: Options
    limit: int | None
    sample: Sample

    def __post_init__(self) -> None:
        if self.limit is not None:
            limits.require_range("limit", self.limit, 1)
        if isinstance(self.sample, str):
            if self.sample != "auto":
                raise InterpError(f"sample must be a number, None or 'auto', not {self.sample!r}.")
        elif self.sample is not None:
            limits.require_range("sample", self.sample, 0)

    def stages(self, available: int) -> list[int]:
        """The sizes through which the sample may grow."""
        if self.sample == "auto":
            return stages_for(available)
        return [available if self.sample is None else min(self.sample, available)]

    def setup(self, model: Model) -> Setup:
        """Attention first, then the reference and the others, and last the random floor."""
        first = find_methods("attention", model)
        others = [each for each in self.methods if each not in (*first, METHODS["random"])]
        if self.sample == 0:
            others = [method for method in others if not method.costly]
        if not others:
            raise InterpError(
                "Attention needs a method to be compared with, and costly ones need a sample. "
                "Add ig."
            )
        reference, *rest = sorted(
            others, key=lambda method: (method.name != "ig", method.name != "loo", method.costly)
        )
        if self.sample != 0 or METHODS["random"] in self.methods:
            rest.append(METHODS["random"])
        return Setup(model, self.options, [first[0], reference, *first[1:], *rest], reference)

    def not_run(self, setup: Setup) -> dict[str, str]:
        """The measures that cannot run, each with the reason."""
        reasons = {}
        for measure in self.measures:
            if measure.costly and self.sample == 0:
                reasons[measure.name] = "The sample for costly measures was set to 0."
            elif obstacle := measure.obstacle(setup):
                reasons[measure.name] = obstacle
        return reasons
