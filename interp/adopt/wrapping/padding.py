"""How texts are padded for a module: as stated, as its example is, or not at all."""

from dataclasses import replace

from torch import Tensor

from interp.adopt.tracing.trace import close
from interp.adopt.wrapping import probes
from interp.adopt.wrapping.module_network import ModuleNetwork
from interp.adopt.wrapping.wiring import Padding
from interp.errors import InterpError
from interp.models.spec import PadSide


def side_of(present: Tensor) -> PadSide | None:
    """On which side a batch is padded, if it is."""
    if present.all():
        return None
    return "right" if present[..., 0].sum() >= present[..., -1].sum() else "left"


def _matters(network: ModuleNetwork, **more: object) -> bool:
    """Whether more padding changes the output. A module that fails on it never had any."""
    wiring = network.wiring
    padded = network.rewired(padding=replace(wiring.padding, **more))  # type: ignore[arg-type]
    for length in probes.lengths(wiring):
        texts = [probes.text(wiring, length)]
        try:
            logits = padded.logits(probes.frame(padded.wiring, texts))
        except InterpError:
            continue
        if not close(logits, network.logits(probes.frame(wiring, texts))):
            return True
    return False


def other_side(padding: Padding) -> PadSide:
    return "left" if padding.side == "right" else "right"


def side_matters(network: ModuleNetwork) -> bool:
    return _matters(network, side=other_side(network.wiring.padding))


def settle(network: ModuleNetwork, shown: Tensor | None, side: PadSide | None) -> Padding:
    """For a module that takes any length. `shown` is False where the user's example is padded."""
    wiring = network.wiring
    if wiring.template.takes_sentences:
        return _settle_grid(network, shown)
    side = side or (None if shown is None else side_of(shown)) or "right"
    roomy = probes.lengths(wiring)[-1] + wiring.vocabulary.markers + 5
    if wiring.vocabulary.pad is None or not _matters(network, length=roomy, side=side):
        return Padding()
    if shown is None or shown.all():
        return Padding(side=side, is_assumed=True)
    # A batch that is padded to its longest text has one full row, or rows of nearly one length.
    lengths, time = shown.sum(1), shown.shape[1]
    full = int((lengths == time).sum())
    return Padding(time, side, is_assumed=full == 1 or bool(full and lengths.min() >= 0.8 * time))


def _settle_grid(network: ModuleNetwork, shown: Tensor | None) -> Padding:
    """A grid that the example never fills is fixed. One that it fills may be just large enough."""
    matters = [_matters(network, grid=grid) for grid in ((9, 1), (1, 9))]
    if shown is None:
        return Padding(is_assumed=any(matters))
    grid: list[int] = [1, 1]
    cut: list[int | None] = [None, None]
    for axis, lines in enumerate((shown.any(-1), shown[shown.any(-1)])):
        if matters[axis] and not lines.all():
            grid[axis] = lines.shape[1]
            cut[axis] = None if lines.all(1).any() else lines.shape[1]
    is_open = any(matter and not most for matter, most in zip(matters, cut, strict=True))
    return Padding(grid=(grid[0], grid[1]), cut=(cut[0], cut[1]), is_assumed=is_open)


def is_read(network: ModuleNetwork) -> bool:
    """Whether another vector in the padding's place changes the output."""
    wiring, pad = network.wiring, network.wiring.vocabulary.pad
    if pad is None:
        return False
    text = probes.text(wiring, probes.lengths(wiring)[0])
    if not (wiring.padding.length or wiring.template.takes_sentences):
        wiring = replace(wiring, padding=Padding(len(text) + wiring.vocabulary.markers + 5))
    padded, frame = network.rewired(padding=wiring.padding), probes.frame(wiring, [text])
    tables = [
        each
        for each in network.state_dict().values()
        if each.shape[:-1] == network.vectors.shape[:1]
    ]
    originals = [table[pad].clone() for table in tables]
    try:
        before = padded.logits(frame)
        for table in tables:
            table[pad] += 1
        return not close(padded.logits(frame), before)
    except InterpError:
        return False
    finally:
        for table, original in zip(tables, originals, strict=True):
            table[pad] = original


def assumption(padding: Padding, takes_sentences: bool) -> str:
    """What was assumed, and how to state it instead."""
    if padding.is_side_assumed:
        return (
            f"Texts are padded and cut on the {padding.side}, as is usual for such a model. Pass "
            '`pad_side="left"` or `pad_side="right"`, as in training.'
        )
    if takes_sentences:
        return (
            "Padding changes the module's output, and its size in training is unknown. Pass "
            "`pad_to=(sentences, words)`, or `pad_to=0` to pad a text only to its longest sentence."
        )
    if padding.length:
        return (
            f"The example is padded to {padding.length} tokens, the length of its longest text. If "
            f"every batch is, pass `pad_to={padding.length}`; if each is padded to its own longest "
            "text, pass `pad_to=0`."
        )
    return (
        "Padding changes the module's output, and texts are explained without any. If it was "
        "trained on a fixed length, pass `pad_to=` or a padded batch as `example=`. If it was not, "
        "pass `pad_to=0`."
    )
