"""The built-in tasks, by name."""

from typing import Literal

from interp.errors import InterpError, require_choice
from interp.models.classification import MULTI_LABEL, SINGLE_LABEL
from interp.models.regression import Regression
from interp.models.task import Task

TaskName = Literal["single-label", "multi-label", "regression"]
TASKS: dict[str, Task] = {task.name: task for task in (SINGLE_LABEL, MULTI_LABEL, Regression())}


def task_named(name: str | None, unit: str | None = None) -> Task | None:
    if name is not None:
        require_choice("task", name, TASKS)
    if unit and name != Regression.name:
        raise InterpError('`unit=` goes with `task="regression"`.')
    if unit:
        return Regression(str(unit))
    return None if name is None else TASKS[name]
