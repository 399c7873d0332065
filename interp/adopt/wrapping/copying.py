"""Makes the copy of a user's module that all work is done on."""

import types
from collections.abc import Container

from torch import Tensor, nn

from interp.adopt.wrapping.calling import OwnModule
from interp.devices import CPU
from interp.errors import InterpError, blaming, listing
from interp.models.checkpoint import require_finite
from interp.models.network import detached_copy


def unwrapped(module: nn.Module) -> tuple[nn.Module, str]:
    """The module inside DataParallel or torch.compile, and the prefix that they give its keys."""
    if not isinstance(module, nn.Module):
        raise InterpError(
            f"Cannot wrap a {type(module).__name__}. Give a plain nn.Module instance."
        )
    is_parallel = isinstance(module, nn.DataParallel | nn.parallel.DistributedDataParallel)
    if is_parallel or "_orig_mod" in module._modules:
        name = "module" if is_parallel else "_orig_mod"
        inner, prefix = unwrapped(module.get_submodule(name))
        return inner, f"{name}.{prefix}"
    return module, ""


def own_copy(module: nn.Module, vectors: Tensor | None) -> OwnModule:
    """On the CPU, in float32 and eval mode, without gradients by its parameters."""
    for name, part in module.named_modules():
        is_whole = any(
            not each.is_floating_point() and each.dim() == 2 for each in part.parameters(False)
        )
        if is_whole or ".quantized" in type(part).__module__:
            raise InterpError(
                f"The module's {name or 'own weight'} is quantised to whole numbers, which have no "
                "gradient. Wrap the model from before its quantisation."
            )
    require_finite(dict(module.named_parameters()))
    with blaming("The module cannot be copied", "Remove open files and locks from it."):
        own = detached_copy(OwnModule(module, vectors), CPU).float()
    own.eval().requires_grad_(False)
    for part in own.modules():
        if isinstance(part, nn.DataParallel):
            part.device_ids = []  # It then calls its module directly.
        if hasattr(part.forward, "_torchdynamo_orig_callable") and "forward" not in vars(part):
            written = part.forward._torchdynamo_orig_callable  # Under @torch.compile.
            part.forward = types.MethodType(written, part)
        if isinstance(part, nn.Embedding) and part.max_norm is not None:
            part.weight.renorm_(part.norm_type, 0, part.max_norm)  # torch would, on each first use.
    return own


def require_independent(original: nn.Module, used: Container[int]) -> None:
    """`used` has the id of each parameter that a call of the copy has used."""
    if names := [name for name, each in original.named_parameters() if id(each) in used]:
        raise InterpError(
            f"A copy of the module still uses the original's {listing(names, 2)}, through a global "
            "name or the function in `call=`. Reach the weights through `self`, or `module`."
        )
