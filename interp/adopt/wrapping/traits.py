"""What a wired module can and cannot do, found by trying."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import torch
from torch import Tensor, nn

from interp.adopt.tracing.trace import close
from interp.adopt.wrapping import probes
from interp.adopt.wrapping.module_network import ModuleNetwork
from interp.adopt.wrapping.outputs import read_logits
from interp.adopt.wrapping.swapping import Swap
from interp.adopt.wrapping.wiring import Attention, Batches
from interp.errors import InterpError
from interp.models.batch import Frame
from interp.models.network import STAGES

_KINKED = ("relu", "max", "min", "abs", "clamp", "clip", "hard", "topk", "threshold")


def can_read(network: ModuleNetwork, frame: Frame) -> bool:
    try:
        return bool(network.logits(frame).isfinite().all())
    except InterpError:
        return False


def least_tokens(network: ModuleNetwork) -> int:
    short = range(1, probes.lengths(network.wiring)[0])
    readable = (
        count for count in short if can_read(network, probes.of_length(network.wiring, count))
    )
    return next(readable, short.stop)


def find_batches(network: ModuleNetwork) -> Batches:
    """Which texts can share a batch, and still get the logits that they get alone."""
    wiring, lengths = network.wiring, probes.lengths(network.wiring)

    def can_share(lengths: Sequence[int]) -> bool:
        texts = [probes.text(wiring, length, seed) for seed, length in enumerate(lengths)]
        alone = [network.logits(probes.frame(wiring, [text])) for text in texts]
        try:
            return close(network.logits(probes.frame(wiring, texts)), torch.cat(alone))
        except InterpError:
            return False

    # Sorting routines change their order of equal lengths with the size of the batch.
    if not (can_share(lengths[:1] * 2) and can_share(lengths[:1] * 20)):
        return replace(wiring.batches, most=1, mixes_rows=True)
    can_pad = wiring.vocabulary.pad is not None and not wiring.template.takes_sentences
    can_pad &= len(set(lengths)) > 1 or not wiring.signal
    return replace(
        wiring.batches, mix_lengths=can_pad and not wiring.batches.most and can_share(lengths[::-1])
    )


def has_kinks(operations: Iterable[str]) -> bool:
    return any(part in name.replace("softmax", "") for name in operations for part in _KINKED)


def use_of_attention(network: ModuleNetwork) -> Attention:
    """It can be replaced if other weights reach the logits, and its own change nothing."""
    usual, reached = network.wiring.attention, []
    if not all(isinstance(source, str) and "#" in source for source in usual.axes):
        return usual
    for frame in probes.usual(network.wiring)[1:]:
        swap = Swap(network, frame)
        weights = swap.weights[None].clone().requires_grad_()
        logits = swap.logits(weights)[0]
        if not (logits.requires_grad and close(logits, network.logits(frame))):
            return usual
        gradients = [
            torch.autograd.grad(each, weights, None, True)[0][0] for each in logits[[0, -1]]
        ]
        reached.append([gradient.any(1).nonzero()[:, 0].tolist() for gradient in gradients])
    count, is_used = network.wiring.outputs.count, any(first or last for first, last in reached)
    is_per_class = len(swap.weights) == count > 1 and [[0], [count - 1]] in reached
    return replace(usual, can_be_replaced=is_used, is_per_class=is_per_class)


def _feeding(tensor: Tensor, network: ModuleNetwork) -> set[str]:
    """The names of the parameters that it depends on."""
    named = {name: each for name, each in network.named_parameters() if each.requires_grad}
    if not tensor.requires_grad:
        return set()
    gradients = torch.autograd.grad(tensor.sum(), [*named.values()], None, True, allow_unused=True)
    return {name for name, each in zip(named, gradients, strict=True) if each is not None}


def find_layers(network: ModuleNetwork) -> dict[str, list[str]]:
    """The encoder feeds the attention and, beside it, the logits. Unused weights have no stage."""
    frame = probes.usual(network.wiring)[1]
    embedded, can_hold = network.embed(frame.values), not network.attention_obstacle
    with network.own.gradients_by_parameters(True):
        used, attention = (_feeding(each, network) for each in network.attend(embedded, frame))
        beside = _feeding(network.run(embedded, frame, can_hold), network)
    in_rnns = {
        name
        for prefix, part in network.named_modules()
        if isinstance(part, nn.RNNBase | nn.RNNCellBase)
        for name, _ in part.named_parameters(prefix)
    }
    encoder = (used & in_rnns) | (attention & beside)
    stages = used - attention - encoder, attention - encoder, encoder
    tables = [f"own.{table.name}" for table in network.wiring.tables]
    names = [name for name, _ in network.named_parameters() if name not in tables]
    return {
        stage: [n for n in names if n in own] for stage, own in zip(STAGES, stages, strict=True)
    }


def frozen_parameters(network: ModuleNetwork, original: nn.Module) -> frozenset[str]:
    """Those that the user's own training leaves alone: by their flag, or under no_grad.

    A module that is frozen as a whole is so for inference, which says nothing of its parts.
    """
    names = {name for name, _ in network.named_parameters()}
    flagged = {name for name, each in original.named_parameters("own.module") if each.requires_grad}
    with network.own.gradients_by_parameters(True):
        trace = network.trace(None, probes.usual(network.wiring)[1])
        reached = _feeding(read_logits(trace, network.wiring.outputs, 1), network)
    tuned = (flagged or names) & (reached or names)
    encoder = f"own.module.{network.wiring.encoder}."
    return frozenset(name for name in names if name not in tuned or name.startswith(encoder))
