"""What a connected module can and cannot do, found by trying."""

from collections.abc import Callable
from dataclasses import replace

import torch
from torch import Tensor, nn

from interp.adopt.wrapping.arguments import Convention, Given
from interp.adopt.wrapping.attention_maps import OverTokens
from interp.adopt.wrapping.module_network import ModuleNetwork
from interp.adopt.wrapping.probes import LENGTHS, Probes
from interp.adopt.wrapping.swapping import Swap
from interp.adopt.wrapping.tracing import Changes, close
from interp.errors import InterpError
from interp.models.network import STAGES, Frame
from interp.models.spec import PadSide

_FAILURES = (InterpError, RuntimeError)


def logits_of(network: ModuleNetwork, frame: Frame) -> Tensor:
    with torch.no_grad():
        return network.run(network.embed(frame.ids), frame)


def can_read(network: ModuleNetwork, frame: Frame) -> bool:
    try:
        with torch.no_grad():
            return bool(network(frame).logits.isfinite().all())
    except _FAILURES:
        return False


def side_of(present: Tensor) -> PadSide | None:
    """On which side a batch is padded, if it is."""
    if present.all():
        return None
    return "right" if present[..., 0].sum() >= present[..., -1].sum() else "left"


def _attention_beyond(
    network: ModuleNetwork, probes: Probes, hidden: Callable[[Tensor], Tensor]
) -> float:
    """The attention on the tokens that `hidden` marks, when the module is told they are padding."""
    frame, runner = probes.of_length(probes.lengths[1]), network.runner
    marked = hidden(frame.present.cumsum(1)) & frame.present

    class Misled(Convention):
        def __call__(self, module: nn.Module, given: Given) -> object:
            return runner.convention(module, given._replace(present=given.present & ~marked))

    with torch.no_grad():
        trace = replace(runner, convention=Misled()).trace(
            network.host, network.embed(frame.ids), frame
        )
        told = frame._replace(present=frame.present & ~marked)
        return network.attention.read(trace, told).mean(0)[marked[0]].sum().item()


def attention_on_masked(network: ModuleNetwork, probes: Probes) -> float:
    """A mask of the right form keeps attention off what it marks."""
    convention = network.runner.convention
    if (
        not {"mask", "padding"} & {slot.role for slot in convention.slots}
        or network.is_hierarchical
    ):
        return 0.0
    try:
        return round(_attention_beyond(network, probes, lambda count: count > count.max() // 2), 2)
    except Exception:  # Not every module takes such a mask.
        return 0.5


def require_lengths(network: ModuleNetwork, probes: Probes) -> None:
    """Only lengths keep the attention off everything past them."""
    try:
        is_lengths = (
            _attention_beyond(network, probes, lambda count: count > count.max() // 2) < 1e-4
        )
    except Exception:
        is_lengths = False
    if not is_lengths:
        raise InterpError(
            "The module takes a pair, and does not use its second part as the texts' lengths. Give "
            "one batch as your code passes it, with `example=`, and if that part comes from the "
            "data, name its columns with `inputs=`."
        )


def keeps_rows_apart(network: ModuleNetwork, probes: Probes) -> bool:
    """Sorting routines change their order of equal lengths with the size of the batch."""
    for rows in (2, 24):
        frame = probes.of_length(probes.lengths[0], rows)
        try:
            alone = [logits_of(network, frame.rows(slice(row, row + 1))) for row in range(rows)]
            if not close(logits_of(network, frame), torch.cat(alone)):
                return False
        except _FAILURES:
            return False
    return True


def padding_effect(network: ModuleNetwork, probes: Probes, side: PadSide = "right") -> float | None:
    """The most that a probability moves when a text is padded. None if it cannot be."""
    if probes.vocabulary.pad is None or probes.grid:
        return None
    changes = []
    for length in probes.lengths:
        text = probes.text(length)
        try:
            plain, padded = (
                logits_of(network, probes.padded(text, extra, side)) for extra in (0, length)
            )
        except _FAILURES:
            return None
        moved = (plain.softmax(1) - padded.softmax(1)).abs().max().item()
        changes.append(0.0 if close(plain, padded) else max(moved, 1e-6))
    return max(changes)


def takes_ragged_batches(network: ModuleNetwork, probes: Probes) -> bool:
    texts = [probes.text(length) for length in sorted(probes.lengths, reverse=True)]
    try:
        alone = [logits_of(network, probes.frame(text)) for text in texts]
        return close(logits_of(network, probes.frame(*texts)), torch.cat(alone))
    except _FAILURES:
        return False


def reads_padding(network: ModuleNetwork, probes: Probes) -> bool:
    """Whether another vector in the padding's place changes the output."""
    if (pad := probes.vocabulary.pad) is None:
        return False
    text = probes.text(probes.lengths[0])
    frame = probes.frame(text) if probes.pad_to or probes.grid else probes.padded(text, 5)
    tables = [
        each
        for each in network.host.state_dict().values()
        if each.shape[:1] == network.vectors.shape[:1] and each.dim() == 2
    ]
    originals = [table[pad].clone() for table in tables]
    try:
        before = logits_of(network, frame)
        for table in tables:
            table[pad] += 1
        return not close(logits_of(network, frame), before)
    except _FAILURES:
        return False
    finally:
        for table, original in zip(tables, originals, strict=True):
            table[pad] = original


def least_tokens(network: ModuleNetwork, probes: Probes) -> int:
    readable = (
        count for count in range(1, LENGTHS[0]) if can_read(network, probes.of_length(count))
    )
    return next(readable, LENGTHS[0])


def calls_plain_rnns(network: ModuleNetwork, probes: Probes) -> bool:
    names = set()

    def note(number: int, function: Callable, args: tuple) -> object:
        names.add(function.__name__)
        return function(*args)

    logits_of(network.through(Changes(run_rnn=note)), probes.of_length(probes.lengths[0]))
    return bool(names & {"lstm", "gru"})


def attention_obstacle(network: ModuleNetwork, probes: Probes) -> str | None:
    """Other weights must reach the logits, and its own must change nothing."""
    if all(isinstance(source, str) and "#" in source for source in network.attention.sources):
        frame = probes.of_length(probes.lengths[1])
        swap = Swap(network, frame)
        trials = swap.weights[None].clone().requires_grad_()
        logits = swap.logits(trials)
        if logits.requires_grad and close(logits, logits_of(network, frame)):
            return None
    return "The module returns its attention, but where it uses it is unknown."


def has_attention_per_class(network: ModuleNetwork, probes: Probes) -> bool:
    """Whether each output depends on a hop of its own, and on no other."""
    if (
        network.attention_obstacle
        or network.one_logit
        or not isinstance(network.attention, OverTokens)
    ):
        return False
    swap = Swap(network, probes.of_length(probes.lengths[1]))
    if len(swap.weights) != network.read_logits.outputs or network.attention.query_axis is not None:
        return False
    trials = swap.weights[None].clone().requires_grad_()
    logits = swap.logits(trials)[0]
    for output in (0, len(logits) - 1):
        (gradient,) = torch.autograd.grad(logits[output], trials, retain_graph=True)
        if gradient[0].any(1).nonzero().flatten().tolist() != [output]:
            return False
    return True


def find_layers(network: ModuleNetwork, probes: Probes) -> dict[str, list[str]]:
    """The encoder feeds the attention and, beside it, the logits. Unused weights have no stage."""
    frame = probes.of_length(probes.lengths[1])
    parameters = dict(network.named_parameters())
    embedded = network.embed(frame.ids).detach()

    def feeding(tensor: Tensor) -> set[str]:
        if not tensor.requires_grad:
            return set()
        gradients = torch.autograd.grad(
            tensor.sum(), [*parameters.values()], allow_unused=True, retain_graph=True
        )
        return {name for name, each in zip(parameters, gradients, strict=True) if each is not None}

    network.requires_grad_(True)
    try:
        trace = network.trace(embedded, frame, Changes())
        used, attention = (
            feeding(network.read_logits(trace, 1)),
            feeding(network.attention.read(trace, frame)),
        )
        beside = feeding(network.run(embedded, frame, hold=not network.attention_obstacle))
    finally:
        network.requires_grad_(False)
    rnns = tuple(
        f"{name}."
        for name, part in network.named_modules()
        if isinstance(part, nn.RNNBase | nn.RNNCellBase)
    )
    encoder = {name for name in used if name.startswith(rnns)} | (attention & beside)
    stages = used - attention - encoder, attention - encoder, encoder
    return {
        stage: [name for name in parameters if name in names]
        for stage, names in zip(STAGES, stages, strict=True)
    }
