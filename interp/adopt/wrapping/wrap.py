"""From a live module to a model: state what the user says, and discover the rest."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from interp import limits
from interp.adopt.wrapping import padding, probes, requirements, special_tokens, traits
from interp.adopt.wrapping.arguments import Call, Template
from interp.adopt.wrapping.calling import OwnModule
from interp.adopt.wrapping.choosing import Operands, choose
from interp.adopt.wrapping.copying import own_copy, unwrapped
from interp.adopt.wrapping.examples import read_example
from interp.adopt.wrapping.lifting import as_classifier
from interp.adopt.wrapping.module_network import ModuleNetwork
from interp.adopt.wrapping.signatures import templates_for_call, templates_from_names
from interp.adopt.wrapping.wiring import Attention, Batches, Outputs, Padding, Source, Wiring
from interp.data.inputs import Input
from interp.data.tokenizers import Tokenize, split_sentences
from interp.data.vocabulary import Vocabulary
from interp.devices import CPU, seeded
from interp.errors import InterpError, listing, require_choice
from interp.models.model import Model, Sentences, class_names, require_vocabulary
from interp.models.spec import CHOICES, PadSide
from interp.models.task import MULTI_LABEL, SINGLE_LABEL, Task, task_named


@dataclass(frozen=True)
class WrapOptions:
    """The keywords of `wrap`; docs/own-model.md describes each."""

    vocabulary: Vocabulary
    tokenizer: Tokenize
    classes: Sequence[str] | None
    max_tokens: int | None
    example: Any
    vectors: Tensor | None
    inputs: Mapping[str, Sequence[str]]
    sentences: Callable[[str], Sequence[str]] | None
    task: str | None
    embedding: str | None
    call: Call | None
    logits: Source | None
    attention: Source | None
    batch_size: int | None
    pad_to: int | tuple[int, int] | None
    pad_side: PadSide | None
    lift: bool

    def __post_init__(self) -> None:
        for size in self.pad_to if isinstance(self.pad_to, tuple) else [self.pad_to or 0]:
            limits.require_range("pad_to", size, 0, limits.TEXT_TOKENS)
        require_choice("pad_side", self.pad_side or "right", CHOICES["pad_side"])
        if self.batch_size is not None:
            limits.require_range("batch_size", self.batch_size, 1, limits.BATCH_SIZE)


@torch.enable_grad()
def wrap_module(given: nn.Module, options: WrapOptions) -> Model:
    """Works on a copy, so the module's mode, gradients and hooks stay as they are."""
    module, key_prefix = unwrapped(given)
    own = own_copy(module, options.vectors)
    if options.embedding is not None:
        names = [name for name, part in module.named_modules() if isinstance(part, nn.Embedding)]
        require_choice("embedding", options.embedding, names)
    with seeded(0, CPU):
        try:
            network = _with_traits(_wired(own, options))
        except InterpError as refusal:
            raise _with_hidden_parts(refusal, module) from refusal.__cause__
        _require_own_parameters(network, module)
        trace = network.trace(None, probes.usual(network.wiring)[0])
        network.key_prefix, network.has_kinks = key_prefix, traits.has_kinks(trace.counts)
        network.has_plain_rnn = "lstm" in trace.counts or "gru" in trace.counts
        network.layers, network.frozen = (
            traits.find_layers(network),
            traits.frozen_parameters(network, module),
        )
        task = _task(network, task_named(options.task))
        classifier = as_classifier(network) if options.lift else None
    wiring, name = network.wiring, type(module).__name__
    if options.sentences and not wiring.template.takes_sentences:
        raise InterpError("The module takes plain token ids, so `sentences=` does not apply to it.")
    return Model(
        name,
        classifier or network,
        wiring.vocabulary,
        options.tokenizer,
        class_names(options.classes, max(wiring.outputs.count, 2)),
        options.max_tokens,
        {"made_by": "wrap", "source": name},
        tuple(_notes(network, options)),
        stated_task=task,
        inputs=tuple(
            Input(name, tuple(columns), holds_words=index in trace.lookup.word_inputs)
            for index, (name, columns) in enumerate(options.inputs.items())
        ),
        sentences=Sentences(options.sentences or split_sentences, *wiring.padding.cut)
        if wiring.template.takes_sentences
        else None,
        wrapped=network,
    )


def _stated(own: OwnModule, options: WrapOptions) -> Wiring:
    pad_to, size = options.pad_to, options.batch_size
    if isinstance(pad_to, tuple):
        stated = Padding(grid=pad_to, cut=pad_to)
    else:
        stated = Padding(pad_to, options.pad_side or "right") if pad_to else Padding()
    return Wiring(
        special_tokens.with_padding(options.vocabulary, own.module),
        batches=Batches(size, size) if size else Batches(),
        padding=stated,
        outputs=Outputs(options.logits),
        attention=Attention(options.attention),
        most_tokens=options.max_tokens,
        # Ones are valid as numbers and as ids.
        sample_inputs=tuple(np.ones(len(each), np.float32) for each in options.inputs.values()),
    )


def _candidates(own: OwnModule, options: WrapOptions) -> Iterator[tuple[Wiring, Tensor | None]]:
    """Each way of calling the module, with where the example is not padded under it."""
    stated, names = _stated(own, options), list(options.inputs)
    has_grid = isinstance(options.pad_to, tuple)
    if options.call or options.example is None:
        if options.call:
            templates = templates_for_call(options.call, names, has_grid or bool(options.sentences))
        else:
            templates = list(templates_from_names(own.module, names))
        for template in templates:
            if _suits(template, stated.padding):
                yield replace(stated, template=template), None
        return
    vocabulary = stated.vocabulary
    batches = read_example(own.module, options.example, names, vocabulary.pad, own.vectors)
    if vocabulary.pad is None and "pad" not in vocabulary.stated and own.vectors is None:
        found = (special_tokens.padding_in(each.words.flatten(0, -2)) for each in batches)
        vocabulary = replace(
            vocabulary, pad=next((each for each in found if each is not None), None)
        )
        batches = read_example(own.module, options.example, names, vocabulary.pad, None)
    of_its_shape = []
    for batch in filter(lambda each: _suits(each.template, stated.padding), batches):
        words, present = batch.words, batch.present
        if own.vectors is None:
            require_vocabulary(vocabulary, max(len(vocabulary), int(words.max()) + 1), 0)
            texts = [row[own].long().tolist() for row, own in zip(words, present, strict=True)]
            marked = special_tokens.with_markers(vocabulary, texts, options.tokenizer)
        side = options.pad_side or padding.side_of(present) or "right"
        wiring = replace(
            stated,
            vocabulary=marked if own.vectors is None else vocabulary,
            template=batch.template,
            padding=replace(stated.padding, side=side) if stated.padding.length else stated.padding,
            sample_inputs=tuple(each[0].numpy() for each in batch.inputs),
        )
        yield wiring, present
        grid = present.shape[-2], present.shape[-1]
        if options.pad_to is None:  # The module may read no other shape than the example's.
            fixed = Padding(grid=grid, cut=grid) if present.dim() == 3 else Padding(grid[1], side)
            of_its_shape.append((replace(wiring, padding=fixed), present))
    yield from of_its_shape


def _suits(template: Template, stated: Padding) -> bool:
    return not stated.length if template.takes_sentences else stated.cut == (None, None)


def _wired(own: OwnModule, options: WrapOptions) -> ModuleNetwork:
    candidates = list(_candidates(own, options))
    if not candidates:
        raise InterpError(
            "`pad_to=` takes a number for plain ids, and a pair for sentences of words."
        )
    require_vocabulary(
        candidates[0][0].vocabulary, len(options.vocabulary), candidates[0][0].padding.length
    )
    is_shown = options.example is not None or options.call is not None
    network = choose(own, [wiring for wiring, _ in candidates], options.embedding, is_shown)
    if options.pad_to is not None or network.wiring.padding != Padding():
        return network
    shown = next(shown for each, shown in candidates if each.template is network.wiring.template)
    settled = padding.settle(network, shown, options.pad_side)
    if replace(settled, is_assumed=False) == Padding():
        return network.rewired(padding=settled)
    again = replace(
        network.wiring, padding=settled, tables=(), attention=Attention(options.attention)
    )
    return choose(own, [again], options.embedding, is_shown)


def _with_traits(network: ModuleNetwork) -> ModuleNetwork:
    network = network.rewired(batches=traits.find_batches(network))
    wiring = network.wiring
    requirements.gradient_adds_up(network)
    return network.rewired(
        padding=replace(wiring.padding, is_read=padding.is_read(network)),
        attention=traits.use_of_attention(network),
        least_tokens=traits.least_tokens(network),
    )


def _with_hidden_parts(refusal: InterpError, module: nn.Module) -> InterpError:
    scripted = [name for name, part in module.named_children() if _has_script(part)]
    if not scripted:
        return refusal
    return InterpError(
        f"The module's {listing(scripted, 3)} is TorchScript, whose inside cannot be watched. Wrap "
        f"the model from before it was scripted or traced. From outside: {refusal}"
    )


def _has_script(module: nn.Module) -> bool:
    return any(isinstance(part, torch.jit.ScriptModule) for part in module.modules())


def _require_own_parameters(network: ModuleNetwork, original: nn.Module) -> None:
    with Operands() as operands:
        network.logits(probes.usual(network.wiring)[0])
    if used := [
        name for name, each in original.named_parameters() if id(each) in operands.parameters
    ]:
        raise InterpError(
            f"A copy of the module still uses the original's {listing(used, 2)}, through a global "
            "name or the function in `call=`. Reach the weights through `self`, or `module`."
        )


def _task(network: ModuleNetwork, stated: Task | None) -> Task | None:
    if network.one_logit:
        return stated and SINGLE_LABEL
    activation, shown = network.wiring.outputs.activation, None
    if activation:
        shown = MULTI_LABEL if activation.endswith("sigmoid") else SINGLE_LABEL
    if stated and shown and stated is not shown:
        raise InterpError(f"The module's last step makes it {shown.name}. Leave `task=` out.")
    if network.wiring.attention.is_per_class and not (stated or shown):
        raise InterpError(
            "The module has an attention for each output, and its logits do not show whether a "
            'text can have several labels. Pass `task="multi-label"` or `task="single-label"`.'
        )
    return stated or shown


def _notes(network: ModuleNetwork, options: WrapOptions) -> Iterator[str]:
    wiring = network.wiring
    if wiring.batches.most == 1 and not options.batch_size:
        yield "The module mixes the texts of a batch, so each text is explained on its own."
    if len(wiring.attention.axes) > 1:
        yield (
            f"The module has several attentions, {listing(wiring.attention.axes)}, and their mean "
            "is judged. Choose one with `attention=`."
        )
    if wiring.padding.is_assumed:
        yield padding.assumption(network)
