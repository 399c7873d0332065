"""Fills the gaps in a wiring, by calling the module on made-up texts."""

import statistics
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain

import torch
from torch import Tensor, nn

from interp.adopt.tracing.trace import Trace
from interp.adopt.wrapping import probes, requirements
from interp.adopt.wrapping.attention import Layout, OneLevel, Pooled, TwoLevels
from interp.adopt.wrapping.attention_search import Search
from interp.adopt.wrapping.calling import OwnModule
from interp.adopt.wrapping.module_network import ModuleNetwork
from interp.adopt.wrapping.outputs import find_outputs
from interp.adopt.wrapping.wiring import Attention, Table, Wiring
from interp.errors import InterpError
from interp.models.batch import Frame
from interp.models.text import require_vocabulary


def discover(own: OwnModule, wiring: Wiring, embedding: str | None) -> ModuleNetwork:
    """From a wiring whose call works, to one that has the embedding, logits and attention."""
    frames = probes.usual(wiring)
    traces = [own.call(wiring, frame) for frame in frames]
    requirements.repeatable(traces[0], own.call(wiring, frames[0]))
    wiring = replace(wiring, outputs=find_outputs(traces, wiring.batches.least, wiring.outputs))
    if wiring.signal:
        network = ModuleNetwork(own, wiring, torch.empty(0, frames[0].values.shape[2]))
    else:
        network = _with_embedding(own, wiring, traces, embedding)
    requirements.backward_pass(network, frames[0])
    return network.rewired(attention=_attention(network, frames))


def _with_embedding(
    own: OwnModule, wiring: Wiring, traces: Sequence[Trace], embedding: str | None
) -> ModuleNetwork:
    tables = _word_tables(own, traces[-1], embedding)
    wiring = replace(wiring, tables=tuple(Table(name, table.shape[1]) for name, table in tables))
    if wiring.letters:
        wiring = replace(wiring, letter_table=_letter_table(own, traces[-1]))
    is_own_tensor = len(tables) == 1 and tables[0][0]
    joined = None if is_own_tensor else torch.cat([table for _, table in tables], 1).detach()
    network = ModuleNetwork(own, wiring, joined)
    if not embedding and (uses := set().union(*(trace.uses_of_ids for trace in traces))):
        requirements.reads_only_vectors(network, uses)
    return network


def _word_tables(
    own: OwnModule, trace: Trace, chosen: str | None
) -> list[tuple[str | None, Tensor]]:
    """Each with its name, unless the module computes it."""
    vocabulary, names = trace.lookup.vocabulary, {id(each): name for name, each in _tensors(own)}
    found: dict[str | int, Tensor] = {}
    for table in trace.lookup.seen:
        name = names.get(id(table))
        if chosen is None or name in (f"module.{chosen}.weight", f"module.{chosen}"):
            found.setdefault(name or table.shape[1], table)
    if not found and trace.uses_of_ids:
        raise InterpError(
            f"The module's token ids go through {min(trace.uses_of_ids)}, and cannot be followed "
            "from there to an embedding. Look the words up in torch, with nn.Embedding."
        )
    if not found:
        raise InterpError(
            "The module looks up no embedding for its words. If it is fed pretrained vectors, "
            "give them with `vectors=`."
        )
    sizes = [len(table) for table in found.values()]
    require_vocabulary(vocabulary, len(vocabulary) if len(vocabulary) in sizes else max(sizes), 0)
    if len(set(sizes)) > 1:
        trace.uses_of_ids.add("a table of another size")
    return [
        (name if isinstance(name, str) else None, table)
        for name, table in found.items()
        if len(table) == len(vocabulary)
    ]


def _letter_table(own: OwnModule, trace: Trace) -> str:
    asked = set(map(id, trace.lookup.letter_tables))
    names = [name for name, tensor in _tensors(own) if id(tensor) in asked]
    if len(asked) != 1 or not names:
        raise InterpError(
            "The module must look its letters up in one nn.Embedding, and take them as an argument "
            "of forward. Give one batch with `example=`, or leave `letters=` out."
        )
    return names[0]


def _tensors(own: nn.Module) -> Iterator[tuple[str, Tensor]]:
    for owner, part in own.named_modules():
        for name, value in chain(
            vars(part).items(), part._buffers.items(), part._parameters.items()
        ):
            if isinstance(value, Tensor):
                yield f"{owner}.{name}".lstrip("."), value


def _attention(network: ModuleNetwork, frames: Sequence[Frame]) -> Attention:
    """What most of the texts agree on. A ReLU may shut the attention off on one of them."""
    found: list[tuple[Layout, Search]] = []
    refusals, chosen = [], network.wiring.attention.chosen
    for frame in reversed(frames):
        search = Search(network.own, network.wiring, frame, network.embed(frame.values))
        try:
            found.append((search.find(), search))
        except InterpError as refusal:
            refusals.append(refusal)
    if len(refusals) >= len(found):
        raise refusals[0]
    gate_sizes = frozenset.intersection(*(frozenset(search.gate_sizes) for _, search in found[:2]))
    first, search = found[0]
    if isinstance(first, TwoLevels):
        axes = {first.sentences.source: first.sentences.axis}
        return Attention(chosen, axes, _operations([s for _, s in found]), gate_sizes, True)
    if isinstance(first, Pooled):
        axes = {weights.source: weights.axis for weights in first.parts}
        operations = _operations([search for _, search in found])
        is_all_used = all(weights.hops is None for weights in first.parts)
        return Attention(
            chosen, axes, operations, gate_sizes, is_all_used=is_all_used, is_pooled=True
        )
    sources = statistics.mode(tuple(layout.sources) for layout, _ in found)
    found = [each for each in found if tuple(each[0].sources) == sources]
    axes, is_in_order, is_all_used = {}, True, len(found) == len(frames)
    for layout, search in found:
        for weights, positions in layout.parts if isinstance(layout, OneLevel) else ():
            axes[weights.source] = weights.axis
            is_in_order &= positions.equal(search.trace.lookup.order(len(positions)))
            is_all_used &= weights.hops is None and not search.has_idle(len(positions))
    operations = _operations([search for _, search in found])
    return Attention(chosen, axes, operations, gate_sizes, False, is_in_order, is_all_used)


def _operations(searches: Sequence[Search]) -> dict[str, int | None]:
    counts = [search.trace.counts for search in searches]
    return {
        name: count if all(each[name] == count for each in counts) else None
        for name, count in counts[0].items()
    }
