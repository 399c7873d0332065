"""From a live module to a model."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor, nn

from interp import limits
from interp.adopt.wrapping import traits
from interp.adopt.wrapping.arguments import Call
from interp.adopt.wrapping.attention_maps import Several
from interp.adopt.wrapping.connecting import Connection, Hints, connect
from interp.adopt.wrapping.lifting import lift
from interp.adopt.wrapping.module_network import ModuleNetwork
from interp.adopt.wrapping.padding import Padding, settle_padding
from interp.adopt.wrapping.probes import Probes
from interp.adopt.wrapping.probing import Pointers
from interp.adopt.wrapping.runner import Host
from interp.data.inputs import Input
from interp.data.tokenizers import Tokenize, Tokenizer, split_sentences
from interp.data.vocabulary import Vocabulary
from interp.devices import CPU, full_precision, is_gpu, seeded
from interp.errors import InterpError, blaming, listing, require_choice
from interp.models.checkpoint import require_finite
from interp.models.model import Model, Sentences, class_names, require_vocabulary
from interp.models.network import Network, detached_copy
from interp.models.spec import CHOICES, PadSide
from interp.models.task import Task, task_named


@dataclass(frozen=True)
class Statements:
    """What the user says about a module; docs/own-model.md describes each."""

    classes: Sequence[str] | None
    max_tokens: int | None
    example: Any
    vectors: Tensor | None
    inputs: Mapping[str, Sequence[str]]
    sentences: Callable[[str], Sequence[str]] | None
    task: str | None
    pointers: Pointers
    call: Call | None
    pad_to: int | tuple[int, int] | None
    pad_side: PadSide | None
    lift: bool

    def __post_init__(self) -> None:
        for size in self.pad_to if isinstance(self.pad_to, tuple) else [self.pad_to or 0]:
            limits.require_range("pad_to", size, 0, limits.TEXT_TOKENS)
        require_choice("pad_side", self.pad_side or "right", CHOICES["pad_side"])


@torch.enable_grad()
def wrap_module(
    module: nn.Module, vocabulary: Vocabulary, tokenizer: Tokenize | str, stated: Statements
) -> Model:
    """Works on a copy, so the module's mode, gradients and hooks stay as they are."""
    host, device = _hosted(module, stated.vectors)
    if (chosen := stated.pointers.embedding) is not None:
        tables = [
            name for name, part in host.module.named_modules() if isinstance(part, nn.Embedding)
        ]
        require_choice("embedding", chosen, tables)
    grid = stated.pad_to if isinstance(stated.pad_to, tuple) else None
    length = stated.pad_to if isinstance(stated.pad_to, int) else 0
    require_vocabulary(vocabulary, len(vocabulary), length)
    probes = Probes(vocabulary, device, (), stated.max_tokens, length, stated.pad_side or "right")
    takes_sentences = bool(grid or (stated.call and stated.sentences))
    hints = Hints(
        stated.pointers, stated.example, stated.call, stated.inputs, grid, takes_sentences
    )
    with seeded(0, device), full_precision(device):
        connection = connect(host, probes, hints)
        padding = settle_padding(connection, stated.pad_to, stated.pad_side)
        if padding.probes.pad_to != connection.attempt.probes.pad_to:
            probes = replace(probes, pad_to=padding.probes.pad_to, pad_side=padding.probes.pad_side)
            connection = connect(host, probes, hints)
        network = connection.network
        notes = [*_padding_id_notes(host, vocabulary), *_explore(network, padding), *padding.notes]
        task = _task(network, task_named(stated.task))
        lifted = _lifted(connection, padding.probes) if stated.lift else None
    if stated.sentences and not padding.probes.grid:
        raise InterpError("The module takes plain token ids, so `sentences=` does not apply to it.")
    name = type(host.module).__name__
    takes_ids = {
        slot.index
        for slot in network.runner.convention.slots
        if slot.role == "input" and slot.dtype in (torch.int64, torch.int32)
    }
    tokenizer = "whitespace" if tokenizer is str.split else tokenizer
    return Model(
        name,
        lifted or network,
        vocabulary,
        Tokenizer(tokenizer) if isinstance(tokenizer, str) else tokenizer,
        class_names(stated.classes, max(network.read_logits.outputs, 2)),
        stated.max_tokens,
        {"made_by": "wrap", "source": name},
        tuple(notes),
        stated_task=task,
        inputs=tuple(
            Input(name, tuple(columns), at in takes_ids)
            for at, (name, columns) in enumerate(stated.inputs.items())
        ),
        sentences=Sentences(stated.sentences or split_sentences, *padding.cut)
        if padding.probes.grid
        else None,
        wrapped=network,
    )


def _hosted(module: nn.Module, vectors: Tensor | None) -> tuple[Host, torch.device]:
    """A frozen float32 copy in eval mode: on the module's GPU if it has one, else on the CPU."""
    if not isinstance(module, nn.Module) or isinstance(module, torch.jit.ScriptModule):
        raise InterpError(
            f"Cannot wrap a {type(module).__name__}. Give a plain nn.Module instance."
        )
    if isinstance(module, nn.DataParallel | nn.parallel.DistributedDataParallel):
        module = module.module
    module = getattr(module, "_orig_mod", module)  # Under torch.compile.
    require_finite(dict(module.named_parameters()))
    device = next((each.device for each in module.parameters() if is_gpu(each.device)), CPU)
    with blaming("The module cannot be copied", "Remove open files and locks from it."):
        host = detached_copy(Host(module, vectors), device).float()
    host.eval().requires_grad_(False)
    for part in host.modules():
        if isinstance(part, nn.RNNBase):  # cuDNN has no backward pass in eval mode.
            part.dropout = 0.0
            part.train()
        if isinstance(part, nn.Embedding) and part.max_norm is not None:
            part.weight.renorm_(part.norm_type, 0, part.max_norm)  # torch would, on each first use.
    return host, device


def _padding_id_notes(host: Host, vocabulary: Vocabulary) -> list[str]:
    tables = [part for part in host.modules() if isinstance(part, nn.Embedding)]
    ids = {table.padding_idx for table in tables if len(table.weight) == len(vocabulary)}
    stated = "has none" if vocabulary.pad is None else f"has it at id {vocabulary.pad}"
    return [
        f"The module's embedding has its padding at id {index}, but the vocabulary {stated}. Check "
        "that this is the vocabulary used in training, and name its padding token with `pad=`."
        for index in ids - {None, vocabulary.pad}
    ]


def _explore(network: ModuleNetwork, padding: Padding) -> list[str]:
    """Set what the network can do, and return what its user should know of that."""
    probes, notes = padding.probes, []
    network.runner = runner = replace(network.runner, least_grid=padding.least_grid)
    frame = probes.usual()[0]
    network.has_kinks = network.trace(network.embed(frame.ids), frame).has_kinks
    if not traits.keeps_rows_apart(network, probes):
        network.runner = replace(runner, rows=runner.rows._replace(most=1))
        notes.append("The module mixes the texts of a batch, so each text is explained on its own.")
    is_plain = not (probes.pad_to or probes.grid or network.runner.rows.most)
    network.mixes_lengths = (
        is_plain and padding.effect == 0 and traits.takes_ragged_batches(network, probes)
    )
    network.reads_padding = traits.reads_padding(network, probes)
    network.least_tokens = traits.least_tokens(network, probes)
    network.attention_obstacle = traits.attention_obstacle(network, probes)
    network.attention_per_class = traits.has_attention_per_class(network, probes)
    network.probe = probes.text(probes.lengths[2])
    network.calls_plain_rnns = traits.calls_plain_rnns(network, probes)
    network.layers = traits.find_layers(network, probes)
    if isinstance(network.attention, Several):
        notes.append(
            f"The module has several attentions, {listing(network.attention.sources)}, and their "
            "mean is judged. Choose one with `attention=`."
        )
    return notes


def _task(network: ModuleNetwork, stated: Task | None) -> Task | None:
    shown = network.read_logits.task
    if network.one_logit:
        return None
    if stated and shown and stated is not shown:
        raise InterpError(f"The module's last step makes it {shown.name}. Leave `task=` out.")
    if network.attention_per_class and not (stated or shown):
        raise InterpError(
            "The module has an attention for each output, and its logits do not show whether a "
            'text can have several labels. Pass `task="multi-label"` or `task="single-label"`.'
        )
    return stated or shown


def _lifted(connection: Connection, probes: Probes) -> Network | None:
    """A spec must also give the module's results on a long text, which some modules cut."""
    network = connection.network
    if probes.grid or probes.inputs or network.attention_per_class or network.least_tokens > 1:
        return None
    long = probes.of_length(probes.longest)
    if not traits.can_read(network, long):
        return None
    connection.attempt.require_substitution(network.vectors, long)
    return lift(network, [*probes.usual(), long])
