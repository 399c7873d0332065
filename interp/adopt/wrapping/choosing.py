"""Chooses among the ways of calling a module, or says why none works."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby, islice

from torch import Tensor, nn

from interp import limits
from interp.adopt.tracing.operands import Operands
from interp.adopt.tracing.trace import close
from interp.adopt.wrapping import probes, requirements
from interp.adopt.wrapping.arguments import leaves
from interp.adopt.wrapping.calling import ModuleFailed, OwnModule
from interp.adopt.wrapping.discovery import discover
from interp.adopt.wrapping.module_network import ModuleNetwork
from interp.adopt.wrapping.outputs import find_outputs
from interp.adopt.wrapping.wiring import Batches, Wiring
from interp.errors import InterpError, first_line
from interp.models.text import require_vocabulary

_MOST_SIZES = 12
_LIBRARIES = ("torch.", "transformers.")


def choose(
    own: OwnModule, candidates: Sequence[Wiring], embedding: str | None, is_shown: bool
) -> ModuleNetwork:
    """The first candidate that works. `is_shown`: they come from an example, or the user's call."""
    refusals: list[InterpError] = []
    working: list[ModuleNetwork] = []
    for wiring in working_calls(own, candidates):
        first = working[0].wiring if working else wiring
        if _form_of_words(wiring) != _form_of_words(first):
            break  # Only other forms of a mask are still worth comparing.
        if refusals and wiring.padding != candidates[0].padding:
            break  # It takes any length, so a fixed one would only hide the cause.
        try:
            network = discover(own, wiring, embedding)
            requirements.sizes_are_sizes(network)
        except InterpError as refusal:
            refusals.append(refusal)
            continue
        if is_shown or not doubt_about_mask(network):
            return network
        working.append(network)
    if working:
        return min(working, key=doubt_about_mask)
    raise refusals[0] if refusals else _why_it_fails(own, candidates, is_shown)


def _form_of_words(wiring: Wiring) -> tuple:
    words = [each for each in wiring.template.arguments if each.content == "words"]
    return words, len(leaves(wiring.template.args)), wiring.template.takes_sentences, wiring.padding


def failure_of(own: OwnModule, wiring: Wiring) -> InterpError | None:
    """Why the module does not give one result for each text, when it is called this way."""
    frames = (probes.of_length(wiring, length) for length in probes.lengths(wiring))
    try:
        traces = [own.call(wiring, frame) for frame in frames]
        outputs = find_outputs(traces, wiring.batches.least, wiring.outputs)
    except InterpError as failure:
        return failure
    time = wiring.padding.length
    if time > 1 and outputs.source and outputs.count % time == 0:
        # With its axes the wrong way round, a module may take each token for a text.
        text = probes.text(wiring, probes.lengths(wiring)[0])
        text.values[0] = next(
            each for each in probes.words(wiring.vocabulary) if each != text.values[0]
        )
        other = own.call(wiring, probes.frame(wiring, [text]))
        if (other[outputs.source] != traces[0][outputs.source]).float().mean() <= 1 / time:
            return InterpError("The module gives a result for each token, and not for the text.")
    return None


def working_calls(own: OwnModule, candidates: Sequence[Wiring]) -> Iterator[Wiring]:
    """Those that work, each with the batches that the module then takes."""
    for _, group in groupby(candidates, _form_of_words):
        failures = [(wiring, failure_of(own, wiring)) for wiring in group]
        yield from (wiring for wiring, failure in failures if not failure)
        for wiring, failure in failures if all(failure for _, failure in failures) else ():
            if isinstance(failure, ModuleFailed) and wiring.batches == Batches():
                options = (replace(wiring, batches=each) for each in _other_batches(own, wiring))
                yield from islice((each for each in options if not failure_of(own, each)), 1)


def _other_batches(own: OwnModule, wiring: Wiring) -> Iterator[Batches]:
    stored = _stored_numbers(own.module)
    yield from (Batches(1, None, name) for name in stored)
    yield from (Batches(2, None, name) for name in [None, *stored])
    yield from (Batches(size, size) for size in _sizes(own, wiring))


def _stored_numbers(module: nn.Module) -> dict[str, int]:
    """The whole numbers that the user's own classes keep, one of which may be the batch size."""
    found: dict[str, int] = {}
    for part in module.modules():
        kinds = [kind for kind in type(part).__mro__ if not kind.__module__.startswith(_LIBRARIES)]
        if type(part) in kinds:
            for attributes in (*map(vars, kinds[::-1]), vars(part)):
                found |= {name: value for name, value in attributes.items() if type(value) is int}
    sizes = {name: value for name, value in found.items() if 1 < value <= limits.BATCH_SIZE}
    return dict(sorted(sizes.items(), key=lambda pair: "batch" not in pair[0].lower()))


def _sizes(own: OwnModule, wiring: Wiring) -> list[int]:
    """Sizes that the module may insist on: the last before it failed, and those that it keeps."""
    with Operands() as operands:
        failure_of(own, wiring)
    sizes = [size for size in dict.fromkeys(operands.sizes[::-1]) if 1 < size <= limits.BATCH_SIZE]
    return list(dict.fromkeys([*sizes[:_MOST_SIZES], *_stored_numbers(own.module).values()]))


def doubt_about_mask(network: ModuleNetwork) -> float:
    """A mask of the right form hides the tokens that it marks as padding, and no others."""
    contents = {each.content for each in network.wiring.template.arguments}
    if not contents & {"mask", "padding mask"} or network.is_hierarchical:
        return 0.0
    both = probes.of_length(network.wiring, probes.lengths(network.wiring)[1], rows=2)
    frame = both.rows(slice(1))
    if isinstance(mask := network.trace(None, frame).encoder_mask, Tensor):
        return 0.0 if mask.flatten().bool().equal(frame.present.flatten()) else 1.0
    marked = frame.present & (frame.present.cumsum(1) > frame.present.sum() // 2)
    is_blind = close(network.logits(frame), network.logits(both.rows(slice(1, 2))))
    hidden = network.call_plainly(frame).attention.sum(1)[frame.present] == 0
    try:
        attention = network.call_plainly(frame._replace(present=frame.present & ~marked)).attention
        is_shown = bool((attention.sum(1)[marked] > 1e-9).any())
    except InterpError:  # Not every module takes such a mask.
        is_shown = True
    return (1.0 if is_blind else 0.0) + hidden.float().mean().item() + (0.25 if is_shown else 0.0)


def _why_it_fails(own: OwnModule, candidates: Sequence[Wiring], is_shown: bool) -> InterpError:
    wiring, failure = candidates[0], failure_of(own, candidates[0])
    assert failure
    rows = [len(part.weight) for part in own.modules() if isinstance(part, nn.Embedding)]
    if rows and max(rows) < len(wiring.vocabulary):
        require_vocabulary(wiring.vocabulary, max(rows), 0)
    if not (wiring.padding.length or wiring.vocabulary.pad is None):
        for each in [each for each in candidates if not each.template.takes_sentences][:48]:
            for length in _sizes(own, each):
                padded = replace(each, padding=replace(each.padding, length=length))
                if length > 2 + each.vocabulary.markers and not failure_of(own, padded):
                    return InterpError(
                        f"The module reads only texts that are padded to {length} tokens. Pass "
                        f"`pad_to={length}` and the `pad_side=` used in training, or `example=`."
                    )
    if not isinstance(failure, ModuleFailed):
        return failure
    if not rows and own.vectors is None:
        cure = "It has no nn.Embedding: if it is fed pretrained vectors, give them with `vectors=`."
    elif is_shown:
        cure = "Say how to run it, with `call=lambda module, ids, lengths, mask: ...`."
    else:
        cure = "Give one batch as your code passes it, with `example=`."
    cause = failure.__cause__ or failure
    refusal = InterpError(
        f"The module failed on a made-up text ({first_line(cause)}), on the CPU. {cure}"
    )
    refusal.__cause__ = cause
    return refusal
