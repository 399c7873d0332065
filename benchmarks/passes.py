"""A module's forward pass, its backward pass, or both, as something to time."""

import torch

FLOP_FACTOR = {"forward": 1, "backward": 2, "both": 3}


def timed_pass(which, forward, inputs):
    """The timer's `work` and `prepare`. `forward()` gives a tensor that depends on `inputs`."""

    def backward(output):
        return torch.autograd.grad(output, inputs, torch.ones_like(output), allow_unused=True)

    if which == "forward":
        return {"work": torch.no_grad()(forward)}
    if which == "backward":
        return {"work": backward, "prepare": lambda: (forward(),)}
    return {"work": lambda: backward(forward())}
