"""A measure's section is `templates/sections/NAME.html` and, for its figures, NAME.py here.

Both are found by the measure's name, and both are optional. A module may have `FIGURES`, functions
of a `View` that give a figure or None; `context(view)`, further names for its template; and
`facts(row, nouns)`, phrases about one example for the explorer.
"""

import pkgutil
from importlib import import_module
from types import ModuleType

from interp.runs.summary import Summary


def section_modules(summary: Summary) -> list[ModuleType]:
    """Of the measures that ran. A name from a run's file can only choose among our own modules."""
    ours = {module.name for module in pkgutil.iter_modules(__path__)}
    ran = [name for name in summary["measures"] if name not in summary["not_run"]]
    return [import_module(f"{__name__}.{name}") for name in ran if name in ours]
