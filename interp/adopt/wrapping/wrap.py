"""From a live module to a model."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import nn

from interp import limits
from interp.adopt.wrapping.lifting import lift
from interp.adopt.wrapping.probing import Overrides, Prober
from interp.data.tokenizers import Tokenize, Tokenizer
from interp.data.vocabulary import Vocabulary
from interp.errors import InterpError, blaming, listing, require_choice
from interp.models.checkpoint import require_finite
from interp.models.model import Model, class_names, require_vocabulary
from interp.models.network import detached_copy
from interp.models.spec import CHOICES
from interp.seeding import seeded


@torch.inference_mode(False)
@torch.enable_grad()
def wrap_module(
    module: nn.Module,
    vocabulary: Vocabulary,
    tokenizer: Tokenize | str,
    classes: Sequence[str] | None,
    max_tokens: int | None,
    overrides: Overrides,
) -> Model:
    """Works on a copy, so the module's mode, gradients and hooks stay as they are."""
    limits.require_range("pad_to", overrides.pad_to, 0, limits.TEXT_TOKENS)
    require_choice("pad_side", overrides.pad_side, CHOICES["pad_side"])
    module = _inference_copy(module)
    embedding = _find_embedding(module, len(vocabulary), overrides.embedding)
    require_vocabulary(vocabulary, len(embedding.weight), overrides.pad_to)
    if embedding.max_norm is not None:  # torch would rescale each row only when it is first used.
        embedding.weight.renorm_(embedding.norm_type, 0, embedding.max_norm)
    prober = Prober(module, embedding, vocabulary, overrides, max_tokens)
    with seeded(0, embedding.weight.device):
        network = prober.connect()
        long_probe = prober.long_probe(network)
        lifted = (
            lift(network, [*prober.probes, long_probe]) if overrides.lift and long_probe else None
        )
    network.reads_padding = prober.reads_padding(network)
    if lifted:
        lifted.reads_padding = network.reads_padding
    notes = []
    if embedding.padding_idx not in (None, vocabulary.pad):
        stated = "has none" if vocabulary.pad is None else f"has it at id {vocabulary.pad}"
        notes.append(
            f"The module's embedding has its padding at id {embedding.padding_idx}, but the "
            f"vocabulary {stated}. Check that this is the vocabulary used in training, and name "
            "its padding token with `pad=`."
        )
    if not prober.batch_independent(network):
        network.batched = False
        notes.append("The module mixes the texts of a batch, so each text is explained on its own.")
    if prober.padding_matters(network):
        notes.append(
            "Padding changes the module's output, and texts are explained without any. If it was "
            "trained on texts padded to a fixed length, pass `pad_to=`."
        )
    if tokenizer is str.split:
        tokenizer = "whitespace"
    model = Model(
        type(module).__name__,
        network,
        vocabulary,
        Tokenizer(tokenizer) if isinstance(tokenizer, str) else tokenizer,
        class_names(classes, max(network.read_logits.outputs, 2)),
        max_tokens,
        {"made_by": "wrap", "source": type(module).__name__},
        tuple(notes),
    )
    return replace(model, network=lifted.to(model.device)) if lifted else model


def _inference_copy(module: nn.Module) -> nn.Module:
    if not isinstance(module, nn.Module) or isinstance(module, torch.jit.ScriptModule):
        raise InterpError(
            f"Cannot wrap a {type(module).__name__}. Give a plain nn.Module instance."
        )
    if isinstance(module, nn.DataParallel | nn.parallel.DistributedDataParallel):
        module = module.module
    require_finite(dict(module.named_parameters()))
    with blaming("The module cannot be copied", "Remove open files and locks from it."):
        module = detached_copy(module).float()
    module.eval().requires_grad_(False)
    for part in module.modules():
        if isinstance(part, nn.RNNBase):  # cuDNN has no backward pass in eval mode.
            part.dropout = 0.0
            part.train()
    return module


def _find_embedding(module: nn.Module, size: int, chosen: str | None) -> nn.Embedding:
    tables = {name: part for name, part in module.named_modules() if isinstance(part, nn.Embedding)}
    if not tables:
        raise InterpError("The module has no nn.Embedding. Wrap one that starts from token ids.")
    if chosen is not None:
        require_choice("embedding", chosen, tables)
        return tables[chosen]
    fitting = [name for name, table in tables.items() if len(table.weight) == size] or list(tables)
    if len(fitting) > 1:
        raise InterpError(f"{listing(fitting)} could each embed the words. Pass embedding=NAME.")
    return tables[fitting[0]]
