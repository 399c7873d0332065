"""The ways in which a module's `forward` may want its arguments."""

import inspect
import re
from collections.abc import Callable
from dataclasses import dataclass
from itertools import product
from typing import Any

import torch
from torch import Tensor, nn

from interp.errors import InterpError

Call = Callable[[nn.Module, Tensor, Tensor, Tensor], Any]
"""Runs a module on ids [batch, time], lengths [batch] and a mask that is False on padding."""

CALL_HINT = "Say how to run it: call=lambda module, ids, lengths, mask: ..."
_ROLES = {
    "lengths": re.compile(r"(^|_)(seq|x|sent)?len(s|gths?)?($|_)|^l$", re.IGNORECASE),
    "mask": re.compile("mask", re.IGNORECASE),
    "state": re.compile(r"hidden|^h(x|0|_0)?$|state", re.IGNORECASE),
}


@dataclass(frozen=True)
class Convention:
    roles: tuple[tuple[str, str], ...]  # Each further parameter's name, and what it takes.
    time_major: bool = False
    paired: bool = False  # The first argument is (ids, lengths).
    mask_marks_padding: bool = False
    mask_type: torch.dtype = torch.bool
    mask_time_major: bool = False

    def __call__(self, module: nn.Module, ids: Tensor, lengths: Tensor, present: Tensor) -> Any:
        ids = ids.T.contiguous() if self.time_major else ids
        mask = (present != self.mask_marks_padding).to(self.mask_type)
        values = {
            "lengths": lengths,
            "mask": mask.T if self.mask_time_major else mask,
            "state": None,
        }
        further = {name: values[role] for name, role in self.roles}
        return module((ids, lengths) if self.paired else ids, **further)


def conventions(module: nn.Module) -> list[Convention]:
    """Every convention that the signature allows, the most usual first. Probes choose one."""
    roles = []
    for name, parameter in list(inspect.signature(module.forward).parameters.items())[1:]:
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            continue
        role = next((role for role, pattern in _ROLES.items() if pattern.search(name)), None)
        required = parameter.default is parameter.empty
        if required and role is None:
            raise InterpError(f"The module's forward needs {name!r}, which is unknown. {CALL_HINT}")
        if role and (required or parameter.default is None):
            roles.append((name, role))
    masks = [(False, torch.bool, False)]
    if any(role == "mask" for _, role in roles):
        masks = list(product((False, True), (torch.bool, torch.float32), (False, True)))
    return [
        Convention(tuple(roles), time_major, paired, *mask)
        for paired, time_major, mask in product((False, True), (False, True), masks)
    ]
