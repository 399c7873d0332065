"""From a live module to a model: state what the user says, and discover the rest."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

import torch
from torch import nn

from interp.adopt.tracing.operands import Operands
from interp.adopt.wrapping import encoders, padding, probes, requirements, traits
from interp.adopt.wrapping.calling import OwnModule
from interp.adopt.wrapping.choosing import choose
from interp.adopt.wrapping.copying import (
    own_copy,
    require_independent,
    unwrapped,
)
from interp.adopt.wrapping.foreign import ForeignModule
from interp.adopt.wrapping.lifting import as_classifier
from interp.adopt.wrapping.module_network import ModuleNetwork
from interp.adopt.wrapping.stated import WrapOptions, candidates
from interp.adopt.wrapping.wiring import Attention, Padding, Wiring
from interp.data.hugging_face import HuggingFaceTokenizer
from interp.data.inputs import Input
from interp.data.tokenizers import split_sentences
from interp.devices import CPU, seeded
from interp.errors import InterpError, listing, require_choice
from interp.models.classification import MULTI_LABEL, SINGLE_LABEL
from interp.models.domain import Domain
from interp.models.model import Model, class_names
from interp.models.task import Task
from interp.models.text import PooledTextDomain, Sentences, TextDomain


@torch.enable_grad()
def wrap_module(given: nn.Module, options: WrapOptions) -> Model:
    """Works on a copy, so the module's mode, gradients and hooks stay as they are."""
    module, _ = unwrapped(given)
    own, options = own_copy(module, options.vectors), _with_tokenizers_rules(module, options)
    if options.embedding is not None:
        names = [name for name, part in module.named_modules() if isinstance(part, nn.Embedding)]
        require_choice("embedding", options.embedding, names)
    with seeded(0, CPU):
        network = _wired(own, options)
    wiring, sentences = network.wiring, None
    if wiring.template.takes_sentences:
        sentences = Sentences(options.sentences or split_sentences, *wiring.padding.cut)
    elif options.sentences:
        raise InterpError("The module takes plain token ids, so `sentences=` does not apply to it.")
    word_inputs = network.trace(None, probes.usual(wiring)[0]).lookup.word_inputs
    inputs = tuple(
        Input(argument, tuple(columns), holds_words=index in word_inputs)
        for index, (argument, columns) in enumerate(options.inputs.items())
    )
    kind = PooledTextDomain if network.is_pooled else TextDomain
    domain = kind(
        wiring.vocabulary,
        options.tokenizer,
        options.max_tokens,
        inputs,
        sentences,
        options.cut_side or "right",
        joins_pieces=bool(wiring.encoder) and isinstance(options.tokenizer, HuggingFaceTokenizer),
        letters=wiring.letters,
    )
    model = as_model(given, network, domain, options.classes, options.task, options.lift)
    length = probes.lengths(wiring)[-1]
    return model.calibrated([probes.text(wiring, length, seed) for seed in range(32)])


def _with_tokenizers_rules(module: nn.Module, options: WrapOptions) -> WrapOptions:
    """A text is cut as a Hugging Face tokenizer cuts it, and to what its transformer can read."""
    tokenizer, vocabulary, rooms = options.tokenizer, options.vocabulary, []
    if isinstance(tokenizer, HuggingFaceTokenizer):
        options = replace(options, cut_side=options.cut_side or tokenizer.cut_side)
        rooms.append(tokenizer.most_tokens)
    if name := encoders.find_encoder(module):
        vocabulary = encoders.with_spare_rows(vocabulary, module.get_submodule(name))
        rooms.append(encoders.most_positions(module.get_submodule(name)))
    limits = [options.max_tokens, *(room - vocabulary.markers for room in rooms if room)]
    known = [each for each in limits if each is not None]
    return replace(options, vocabulary=vocabulary, max_tokens=min(known, default=None))


def as_model(
    given: nn.Module,
    network: ModuleNetwork,
    domain: Domain,
    classes: Sequence[str] | None,
    task: Task | None,
    lift: bool,
) -> Model:
    """Around a network whose wiring is complete."""
    module, network.key_prefix = unwrapped(given)
    with seeded(0, CPU):
        with Operands() as operands:
            trace = network.trace(None, probes.usual(network.wiring)[0])
        require_independent(module, operands.parameters)
        network.has_kinks = traits.has_kinks(trace.counts)
        network.has_plain_rnn = "lstm" in trace.counts or "gru" in trace.counts
        network.layers = traits.find_layers(network)
        network.frozen = traits.frozen_parameters(network, module)
        task = _task(network, task)
        classifier = as_classifier(network) if lift else None
        if isinstance(module, ForeignModule):
            requirements.same_as_original(network, module)
    outputs = network.wiring.outputs
    name = module.name if isinstance(module, ForeignModule) else type(module).__name__
    return Model(
        name,
        classifier or network,
        domain,
        class_names(classes, 2 if outputs.one_logit else outputs.count, outputs.are_values),
        {"made_by": "wrap", "source": name},
        tuple(_notes(network)),
        stated_task=task,
        wrapped=network,
    )


def _wired(own: OwnModule, options: WrapOptions) -> ModuleNetwork:
    found, is_shown = candidates(own, options), bool(options.example is not None or options.call)
    network = _chosen(own, [each.wiring for each in found], options.embedding, is_shown)
    wiring = network.wiring
    if options.pad_to is None and wiring.padding == Padding():
        shown = next(each.present for each in found if each.wiring.template is wiring.template)
        settled = padding.settle(network, shown, options.pad_side)
        network = network.rewired(padding=settled)
        if settled.length or settled.grid != (1, 1):  # Padded texts may take another path.
            again = replace(network.wiring, tables=(), attention=Attention(options.attention))
            network = choose(own, [again], options.embedding, is_shown)
    if options.is_side_assumed and padding.side_matters(network):
        network = network.rewired(padding=replace(network.wiring.padding, is_side_assumed=True))
    network = with_traits(network)
    return network.rewired(
        padding=replace(network.wiring.padding, is_read=padding.is_read(network))
    )


def _chosen(
    own: OwnModule, wirings: Sequence[Wiring], embedding: str | None, is_shown: bool
) -> ModuleNetwork:
    """Convolutions may need longer texts than those that are usually tried."""
    try:
        return choose(own, wirings, embedding, is_shown)
    except InterpError:
        if has_convolution(own):
            with suppress(InterpError):
                longer = [replace(each, probe_scale=probes.LONGER) for each in wirings]
                return choose(own, longer, embedding, is_shown)
        raise


def has_convolution(own: OwnModule) -> bool:
    pools = any("Pool" in type(part).__name__ for part in own.modules())
    return pools or any(each.dim() > 2 for each in own.parameters())


def with_traits(network: ModuleNetwork) -> ModuleNetwork:
    network = network.rewired(batches=traits.find_batches(network))
    requirements.gradient_adds_up(network)
    return network.rewired(
        attention=traits.use_of_attention(network),
        least_tokens=traits.least_tokens(network),
    )


def _task(network: ModuleNetwork, stated: Task | None) -> Task | None:
    if network.one_logit:
        return SINGLE_LABEL if stated else None
    activation, shown = network.wiring.outputs.activation, None
    if activation:
        shown = MULTI_LABEL if activation.endswith("sigmoid") else SINGLE_LABEL
    if stated and shown and stated is not shown:
        raise InterpError(f"The module's last step makes it {shown.name}. Pass that as `task=`.")
    if network.wiring.attention.is_per_class and not (stated or shown):
        raise InterpError(
            "The module has an attention for each output, and its logits do not show whether a "
            'text can have several labels. Pass `task="multi-label"` or `task="single-label"`.'
        )
    return stated or shown


def _notes(network: ModuleNetwork) -> Iterator[str]:
    wiring = network.wiring
    if wiring.batches.mixes_rows:
        yield wiring.nouns.fill(
            "The module mixes the {examples} of a batch, so each {example} is explained on its own."
        )
    if len(wiring.attention.axes) > 1:
        yield (
            f"The module has several attentions, {listing(wiring.attention.axes)}, and their mean "
            "is judged. Choose one with `attention=`."
        )
    if wiring.padding.is_assumed or wiring.padding.is_side_assumed:
        yield padding.assumption(wiring.padding, wiring.template.takes_sentences)
