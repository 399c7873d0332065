"""Finds the attention among the tensors of traced probes, one text each."""

from collections.abc import Iterator, Sequence
from itertools import product
from typing import NamedTuple

import torch
from torch import Tensor

from interp.adopt.wrapping.attention_maps import (
    AttentionMap,
    OverTokens,
    Several,
    TwoLevels,
    lines_of,
)
from interp.adopt.wrapping.logits import is_distribution
from interp.adopt.wrapping.tracing import Source, Trace, close, feeds, returned
from interp.errors import InterpError, listing
from interp.models.network import Frame


class Seen(NamedTuple):
    """One probe, traced with gradients."""

    trace: Trace
    frame: Frame
    embedded: Tensor
    logits: Tensor


def find_attention(probes: Sequence[Seen], chosen: Source | None) -> AttentionMap:
    """The last distributions over tokens on the way to the logits, or else one that is returned."""
    first, names = probes[0], _common_names(probes)
    found = {name: each for name in names if (each := _over_tokens(probes, name))}
    used = [name for name in found if "#" in name and feeds(first.trace[name], first.logits)]

    def earliest(wanted: OverTokens) -> OverTokens:
        """The softmax itself, rather than a view of it, is where other weights can be put."""
        return next((found[name] for name in used if _alike(probes, found[name], wanted)), wanted)

    if chosen:
        if not (
            stated := found.get(chosen) if isinstance(chosen, str) else _over_tokens(probes, chosen)
        ):
            raise InterpError(
                "The chosen attention does not sum to one over the tokens; these do: "
                f"{listing(found) or 'none'}."
            )
        return earliest(stated)
    if two_levels := _two_levels(probes, names):
        return two_levels
    last = [
        name
        for at, name in enumerate(used)
        if not any(feeds(first.trace[name], first.trace[later]) for later in used[at + 1 :])
    ]
    roots = list(
        dict.fromkeys(earliest(found[name]) for name in last or found if last or "#" not in name)
    )
    others = [
        name
        for name in names
        if name.startswith("softmax") and feeds(first.trace[name], first.logits)
    ]
    if not roots and others:
        raise InterpError(
            f"The module's attention has the shape {list(first.trace[others[-1]].shape)} on a text "
            f"of {first.frame.ids.shape[1]} tokens, so its weights cannot be given to words. "
            "The text is pooled or cut before it; if it is only cut, pass `max_tokens=`."
        )
    if not roots:
        raise InterpError(
            "Nothing in the module sums to one over the tokens, so it has no attention to explain. "
            "If it has, return it from forward, or point to it with `attention=`."
        )
    return Several(tuple(roots)) if last and len(roots) > 1 else roots[0]


def _common_names(probes: Sequence[Seen]) -> list[str]:
    """In the order of the calls. Where a loop makes their number vary, they count from the end."""
    traces, names = [probe.trace for probe in probes], []
    for name in traces[0].order:
        kind, _, number = name.partition("#")
        counts = [len(trace.calls[kind]) for trace in traces]
        if len(set(counts)) == 1:
            names.append(name)
        elif (from_end := int(number) - counts[0]) >= -min(*counts, 8):
            names.append(f"{kind}#{from_end}")
    outputs = [dict(returned(trace.output)) for trace in traces]
    return names + [name for name in outputs[0] if all(name in each for each in outputs)]


def _alike(probes: Sequence[Seen], first: OverTokens, second: OverTokens) -> bool:
    return all(close(first.read(*probe[:2]), second.read(*probe[:2])) for probe in probes)


def _normalised_axes(tensors: Sequence[Tensor]) -> list[int]:
    """The last first, since that is where a softmax usually is."""
    if len({tensor.dim() for tensor in tensors}) > 1:
        return []
    return [
        axis
        for axis in reversed(range(tensors[0].dim()))
        if any(tensor.shape[axis] > 1 for tensor in tensors)
        and all(is_distribution(tensor.detach().movedim(axis, -1)) for tensor in tensors)
    ]


def _over_tokens(probes: Sequence[Seen], source: Source) -> OverTokens | None:
    tensors = [probe.trace[source].detach() for probe in probes]
    spans = [(probe.frame.present.shape[1], int(probe.frame.present.sum())) for probe in probes]

    def spans_the_text(axis: int) -> bool:
        return any(
            [each.shape[axis] for each in tensors] == [*sizes] for sizes in zip(*spans, strict=True)
        )

    for axis in filter(spans_the_text, _normalised_axes(tensors)):
        queries = [
            other
            for other in range(tensors[0].dim())
            if other != axis and spans_the_text(other) and not _is_constant(tensors, other)
        ]
        layout = OverTokens(source, axis, (), queries[-1] if queries else None)
        grids = [layout.grid(tensor).flatten(1) for tensor in tensors]
        if len({len(grid) for grid in grids}) == 1:
            return OverTokens(source, axis, _distinct(torch.cat(grids, 1)), layout.query_axis)
    return None


def _is_constant(tensors: Sequence[Tensor], axis: int) -> bool:
    """Along an axis whose size happens to be the fixed length, as the batch's can."""
    has_one_size = len({tensor.shape[axis] for tensor in tensors}) == 1
    return has_one_size and all(
        close(each, each.narrow(axis, 0, 1).expand_as(each)) for each in tensors
    )


def _distinct(lines: Tensor) -> tuple[int, ...]:
    """A number for each line, the same for copies: filler rows, or weights spread over a width."""
    firsts: list[Tensor] = []
    numbers = []
    for line in lines:
        same = (
            at
            for at, first in enumerate(firsts)
            if torch.allclose(line, first, rtol=1e-5, atol=1e-8)
        )
        numbers.append(next(same, len(firsts)))
        if numbers[-1] == len(firsts):
            firsts.append(line)
    return tuple(numbers)


def _two_levels(probes: Sequence[Seen], names: Sequence[str]) -> TwoLevels | None:
    """A distribution over sentences, which the one over each sentence's words feeds."""
    first = probes[0]
    axes = {
        name: _normalised_axes([p.trace[name] for p in probes]) for name in names if "#" in name
    }
    uppers = [name for name in axes if axes[name] and feeds(first.trace[name], first.logits)]
    for upper in uppers:
        for axis in axes[upper]:
            for candidate in _word_levels(probes, axes, upper, axis):
                if all(_explains(candidate, probe) for probe in probes):
                    return candidate
    return None


def _word_levels(
    probes: Sequence[Seen], axes: dict[str, list[int]], upper: str, upper_axis: int
) -> Iterator[TwoLevels]:
    trace = probes[0].trace
    if not any(
        lines_of(p.trace[upper], upper_axis).shape[1] < p.frame.ids.shape[1] for p in probes
    ):
        return
    # A call for each sentence is named by its first, and counted from the start.
    looped = [name for name in trace.order if int(name.partition("#")[2]) < 4]
    options = [(name, 0, axes[name]) for name in axes]
    options += [
        (name, stride, _normalised_axes([trace[name]])) for name in looped for stride in (1, 2, 3)
    ]
    for name, stride, word_axes in options:
        if word_axes and trace[name] is not trace[upper] and feeds(trace[name], trace[upper]):
            for axis, rows_first in product(word_axes, (True, False)):
                yield TwoLevels(name, stride, axis, rows_first, upper, upper_axis)


def _explains(candidate: TwoLevels, probe: Seen) -> bool:
    """Whether its lines are the sentences in order. A line's gradient shows whose words it has."""
    try:
        words, sentences = candidate.parts(probe.trace)
    except (IndexError, RuntimeError, ValueError):
        return False
    sentence, word = candidate.cells(probe.frame, words.shape[1])
    if len(words) != len(sentences) or sentence.max() >= len(words) or word.max() >= words.shape[1]:
        return False
    reaches = []
    for line in range(min(int(sentence.max()) + 1, 4)):
        noise = torch.linspace(0, 1, words.shape[1], device=words.device)
        (gradient,) = torch.autograd.grad(
            words[line] @ noise, probe.embedded, retain_graph=True, materialize_grads=True
        )
        size = gradient[0].abs().sum(1)
        reaches.append(size[sentence == line].sum() >= 0.5 * size.sum())
    return all(reaches) and is_distribution(words[: int(sentence.max()) + 1].detach())
