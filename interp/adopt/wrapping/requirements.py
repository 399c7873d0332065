"""What a module must do to be explained. Each function raises the reason if it does not."""

import warnings
from collections.abc import Collection
from dataclasses import replace
from itertools import product

import numpy as np
import torch

from interp.adopt.tracing.trace import Trace, close, returned
from interp.adopt.wrapping import probes
from interp.adopt.wrapping.arguments import Argument
from interp.adopt.wrapping.calling import OwnModule
from interp.adopt.wrapping.foreign import ForeignModule
from interp.adopt.wrapping.module_network import ModuleNetwork
from interp.adopt.wrapping.signatures import SECOND_OF_PAIR
from interp.errors import InterpError, blaming, listing
from interp.models.batch import Frame
from interp.models.network import Output

_RANDOM = ("rand", "dropout", "normal", "uniform", "bernoulli", "gumbel")


def repeatable(first: Trace, second: Trace) -> None:
    one, other = dict(returned(first.output)), dict(returned(second.output))
    if one.keys() != other.keys() or not all(close(one[key], other[key]) for key in one):
        random = [name for name in first.counts if name.startswith(_RANDOM)]
        raise InterpError(
            "The module gives two results for one input, or NaN. If it draws random numbers in "
            f"eval mode{f' (it calls {listing(random)})' if random else ''}, pass "
            "training=self.training to dropout, and start from a state of zeros."
        )


@torch.no_grad()
def reads_only_vectors(network: ModuleNetwork, uses: Collection[str]) -> None:
    """Under other words with the same vectors, the output must stay."""
    for length, seed in product(probes.lengths(network.wiring), (1, 2, 3)):
        frame = probes.of_length(network.wiring, length)
        other = probes.frame(network.wiring, [probes.text(network.wiring, length, seed)])
        embedded = network.embed(frame.values)
        if not close(network.run(embedded, frame), network.run(embedded, other)):
            raise InterpError(
                "The module reads token ids for more than its embedding and its masks (through "
                f"{listing(sorted(uses))}), so that embedding does not explain its output."
            )


@torch.no_grad()
def same_as_original(network: ModuleNetwork, foreign: ForeignModule) -> None:
    original = OwnModule(foreign.original(), network.own.vectors).to(network.device)
    for frame in probes.usual(network.wiring):
        with warnings.catch_warnings(action="ignore"):  # The user has seen their library's.
            ours, theirs = (x.call(network.wiring, frame).output for x in (network.own, original))
        pairs = zip(returned(ours), returned(theirs), strict=True)
        if not all(close(first, second) for (_, first), (_, second) in pairs):
            raise InterpError(
                f"{foreign.name} gives other results with its RNNs in torch's hands, so none can "
                "be reported."
            )


def backward_pass(network: ModuleNetwork, frame: Frame) -> None:
    logits = network.run(embedded := network.embed(frame.values).requires_grad_(), frame)
    with blaming(
        "The module's backward pass failed", "Turn gradient checkpointing off, if it is on."
    ):
        if logits.requires_grad:
            torch.autograd.grad(logits.sum(), embedded, allow_unused=True)


def gradient_adds_up(network: ModuleNetwork) -> None:
    """Along a short path, the gradient's integral must be the change in the logits.

    At a kink, as of a ReLU, the error falls with more nodes. That of a wrong gradient stays.
    """
    frames = probes.usual(network.wiring)
    for nodes in (2, 16, 128):
        if np.median([_integral_error(network, frame, nodes) for frame in frames]) <= 0.002:
            return
    raise InterpError(
        "The module's gradient does not add up to the change in its output. Remove NumPy, "
        "rounding or hard choices between its vectors and its outputs."
    )


def _integral_error(network: ModuleNetwork, frame: Frame, nodes: int) -> float:
    embedded = network.embed(frame.values)
    spread = embedded.std(1, keepdim=True) if network.wiring.signal else network.vectors.std()
    step = 0.02 * spread * torch.randn(embedded.shape)
    alphas = torch.cat([torch.tensor([0.0, 1.0]), (torch.arange(nodes) + 0.5) / nodes])
    points = (embedded + alphas[:, None, None] * step).requires_grad_()
    logits = network.run(points, frame.rows(torch.zeros(len(points), dtype=torch.long)))
    values = logits[:, -1] - logits[:, 0] if logits.shape[1] > 1 else logits[:, 0]
    if not values.requires_grad:
        return np.inf
    (gradient,) = torch.autograd.grad(values.sum(), points, materialize_grads=True)
    by_token = (gradient[2:].mean(0) * step[0]).sum(1)
    miss = (by_token.sum() - (values[1] - values[0])).abs() - 2e-6 * logits.abs().max()
    return 0.0 if miss <= 0 else (miss / by_token.abs().sum()).nan_to_num(np.inf).item()


def sizes_are_sizes(network: ModuleNetwork) -> None:
    """An argument that was only seen to equal a length or a size must be used as one."""
    template = network.wiring.template
    for argument in template.arguments:
        if (
            argument.unconfirmed
            and not template.takes_sentences
            and not _is_size(network, argument)
        ):
            name, noun = argument.unconfirmed, network.wiring.nouns.example
            pair = "takes a pair, and " if name == SECOND_OF_PAIR else ""
            raise InterpError(
                f"The module {pair}does not use {name} as the {noun}s' {argument.content}. If "
                "that comes from the data, name its columns with `inputs=`, beside one batch in "
                "`example=`. Otherwise say how to run the module, with `call=`."
            )


def _is_size(network: ModuleNetwork, argument: Argument) -> bool:
    """Too large a size is an error, and a short length masks a token. Or else it has no effect."""
    template = network.wiring.template
    frame = probes.of_length(network.wiring, probes.lengths(network.wiring)[1])

    def misled(by: int) -> Output:
        args, kwargs = template.filled(
            lambda each: replace(each, off_by=by) if each is argument else each
        )
        other = network.rewired(template=replace(template, args=args, kwargs=kwargs))
        return other.call_plainly(frame)

    try:
        right, short, _ = misled(0), misled(-1), misled(int((~frame.present).sum()) + 1)
    except InterpError:
        return True
    is_masked = (short.attention < 1e-6 * right.attention).any()
    return bool(is_masked) or short.distance(right) == 0
