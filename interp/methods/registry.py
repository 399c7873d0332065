"""The built-in methods, by name."""

import re
from collections.abc import Iterable

from interp.errors import InterpError, require_choice
from interp.methods.attention import Attention
from interp.methods.attention_x_value import AttentionTimesValue
from interp.methods.grad_fixed_attention import GradientWithFixedAttention
from interp.methods.grad_norm import GradientNorm
from interp.methods.grad_x_input import GradientTimesInput
from interp.methods.gradient_shap import GradientShap
from interp.methods.ig import IntegratedGradients
from interp.methods.kernel_shap import KernelShap
from interp.methods.levels import LEVELS
from interp.methods.lime import Lime
from interp.methods.loo import LeaveOneOut
from interp.methods.protocol import Method
from interp.methods.random_scores import RandomScores
from interp.models.model import Model

_BUILT_IN: list[Method] = [
    Attention(),
    IntegratedGradients(),
    GradientTimesInput(),
    GradientNorm(),
    GradientWithFixedAttention(),
    LeaveOneOut(),
    AttentionTimesValue(),
    Lime(),
    KernelShap(),
    GradientShap(),
    RandomScores(),
]
METHODS = {method.name: method for method in _BUILT_IN}
_NAMED = METHODS | {level.name: level for level in LEVELS}
_OTHER_COLUMNS = (
    "example",
    "position",
    "token",
    "unknown",
    "sentence",
    "start",
    "end",
    "adversarial",
)


def is_built_in(method: Method) -> bool:
    return _NAMED.get(method.name) is method


def find_methods(wanted: str | Iterable[str | Method], model: Model | None = None) -> list[Method]:
    """Names, or the user's own methods; a string is a comma-separated list.

    For a hierarchical `model`, attention brings its two levels along.
    """
    methods: dict[str, Method] = {}
    for item in wanted.split(",") if isinstance(wanted, str) else wanted:
        if isinstance(item, str):
            require_choice("method", item.strip().lower(), _NAMED)
            item = _NAMED[item.strip().lower()]
        elif not (callable(item) and all(hasattr(item, a) for a in ("name", "signed", "costly"))):
            raise InterpError("A method must be callable and have a name, signed and costly.")
        elif item.name in (*_NAMED, *_OTHER_COLUMNS) or not re.fullmatch(r"[\w-]+", item.name):
            raise InterpError(f"Rename the method {item.name!r}: a new name of letters and dashes.")
        methods[item.name] = item
        if item.name == "attention" and model and model.network.is_hierarchical:
            methods |= {level.name: level for level in LEVELS}
    if not methods:
        raise InterpError("No method was named. Try attention,ig.")
    return list(methods.values())
