"""What to explain and how, as `explain` and `analyze` take it."""

from dataclasses import dataclass
from typing import Literal, get_args

from interp import limits
from interp.data.labels import canonical
from interp.engine.backend import Backend
from interp.engine.quadrature import FIRST_NODES
from interp.engine.target import BaselineName, TargetName
from interp.errors import InterpError, listing, require_choice
from interp.models.model import Model, find_device

EngineName = Literal["auto", "fused", "captum"]


@dataclass(frozen=True)
class Options:
    """docs/reference.md describes each."""

    steps: int | None = None
    tolerance: float = 0.01
    max_nodes: int = 1_000
    baseline: BaselineName = "pad"
    target: TargetName = "log-odds"
    target_class: int | str | None = None
    engine: EngineName = "auto"
    device: str = "auto"
    seed: int = 0

    def __post_init__(self) -> None:
        if self.steps is not None:
            limits.require_range("steps", self.steps, 1, limits.STEPS)
        limits.require_range("max_nodes", self.max_nodes, FIRST_NODES, limits.STEPS)
        limits.require_range("seed", self.seed, 0, limits.SEED)
        if not 0 < self.tolerance < 1:
            raise InterpError(f"tolerance must be above 0 and below 1, not {self.tolerance}.")
        require_choice("baseline", self.baseline, get_args(BaselineName))
        require_choice("target", self.target, get_args(TargetName))
        require_choice("engine", self.engine, get_args(EngineName))

    def class_index(self, model: Model) -> int | None:
        """A string is first a class's name; None explains each text's own prediction."""
        if self.target_class is None:
            return None
        known = {str(index): index for index in range(len(model.classes))}
        if isinstance(self.target_class, str):
            known |= {canonical(name): index for index, name in enumerate(model.classes)}
        if (index := known.get(canonical(str(self.target_class)))) is None:
            raise InterpError(
                f"The model has no class {self.target_class!r}. It has {listing(model.classes)}."
            )
        return index

    def backend(self, model: Model) -> Backend:
        """By default a GPU if there is one, else the fused kernels if the model has a spec."""
        if self.engine == "fused" and not model.classifier:
            raise InterpError("No spec reproduces this module. Use the engine auto or captum.")
        device = find_device(
            "cpu" if (self.engine, self.device) == ("fused", "auto") else self.device
        )
        if self.engine == "fused" and device.type != "cpu":
            raise InterpError("The fused engine runs on the CPU. Use the engine auto or captum.")
        if not model.classifier and self.device == "auto":
            device = model.device  # A user's module may name its device in its own code.
        model = model.on(device)
        if self.engine != "captum" and model.classifier and device.type == "cpu":
            from interp.engine.fused.backend import FusedBackend

            return FusedBackend(model, self.baseline, self.target)
        from interp.engine.captum_backend import CaptumBackend

        return CaptumBackend(model, self.baseline, self.target)
