"""Checks a back end against a user's module itself, called plainly on the user's own texts.

Whatever is faster than that call is a shortcut: a built-in architecture in the module's place, the
kernels, a GPU, a batch. Where one differs on any text, the whole job does without it.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np
import torch

from interp.adopt.wrapping.module_network import SHARING, TOLERANCE, ModuleNetwork
from interp.checking.padding_check import check_padding, padding_of
from interp.data.example import Example
from interp.devices import CPU
from interp.engine.backend import Backend, PathPoints
from interp.engine.choosing import backend_on, make_backend
from interp.engine.fused.workers import in_parallel
from interp.engine.options import Options
from interp.errors import InterpError, first_line
from interp.models.domain import Encoded
from interp.models.model import Model
from interp.models.network import Output
from interp.progress import Progress, silent
from interp.records import ModuleCheck

BLOCK, BATCHED = 250, 8
PATH_POINTS, PATH_TOLERANCE = np.array([0.15, 0.5, 0.85], np.float32), 5e-4

Results = list[tuple[Example, Output]]


class _Differs(Exception):
    """Says on what."""


def checked_backend(
    model: Model,
    options: Options,
    texts: Iterable[Encoded],
    removes_units: bool = True,
    progress: Progress = silent,
) -> Backend:
    """The fastest back end that gives the module's own results on these texts."""
    module = model.wrapped
    if not (module or padding_of(model).is_assumed):
        return make_backend(model, options)
    different, is_any_cut = {}, False
    for text in texts:
        different[text.example.digest()] = text.example
        is_any_cut |= text.truncated > 0
    if not isinstance(module, ModuleNetwork):  # A checkpoint, which was checked when it was saved.
        backend = make_backend(model, options)
        backend.notes += tuple(check_padding(model, list(different.values()), is_any_cut))
        return backend
    own, failures = _own_results(model, module, list(different.values()), progress)
    readable = [text for text, _ in own]
    notes = check_padding(model, readable, is_any_cut)
    shortened = model.domain.removal_trials(readable, module.least_tokens) if removes_units else []
    altered, failed_altered = _own_results(model, module, shortened, silent)
    for backend, shortcut in _backends(model, module, options):
        try:
            if failed_altered and backend.model.classifier:
                raise _Differs("an altered input, which the module cannot read")
            difference = _compare(backend, module, own + altered)
            if own and not backend.model.classifier and backend.model.wiring.batches.most != 1:
                _compare_batches(backend, module, own + altered)
            _compare_paths(backend, module, readable)
        except (_Differs, InterpError) as error:
            where = error if isinstance(error, _Differs) else f"an input ({first_line(error)})"
            notes.append(f"{shortcut} differed from the module on {where}, and was not used.")
            continue
        backend.notes, backend.failures = (*backend.notes, *notes), failures
        backend.module_check = ModuleCheck(
            texts=len(own),
            shortened=len(altered),
            difference=difference,
            ran_as="a built-in architecture" if backend.model.classifier else "the module itself",
            wiring=backend.model.wiring.lines(),
        )
        return backend
    raise InterpError(
        "The module gives other results when it is called again, or with its input in our "
        f"hands, so none can be reported. {notes[-1]} Check it for random numbers and kept state."
    )


def _backends(
    model: Model, module: ModuleNetwork, options: Options
) -> Iterator[tuple[Backend, str]]:
    """Ever plainer, each with the shortcut that the next one does without."""
    if model.classifier:
        yield make_backend(model, options), "The faster, built-in form of this architecture"
    model, plain = replace(model, network=module), replace(options, engine="captum")
    backend = make_backend(model, options)
    if backend.name != "captum" or backend.model.device != CPU:
        yield backend, f"The {backend.name} engine on {backend.model.device.type}"
        backend = backend_on(CPU, model, plain)
    yield backend, "A batch of several inputs"
    alone = module.rewired(batches=replace(module.wiring.batches, most=1, mix_lengths=False))
    yield (
        backend_on(CPU, replace(model, network=alone, wrapped=alone), plain),
        "A call for one input",
    )


def _own_results(
    model: Model, module: ModuleNetwork, texts: Sequence[Example], progress: Progress
) -> tuple[Results, dict[bytes, str]]:
    """Its results, and why it fails on the other texts. Texts of one length share a call."""
    alike: dict[Hashable, list[Example]] = defaultdict(list)
    for text in texts:
        alike[len(text), module.batch_key(text)].append(text)
    groups = [
        each[at : at + SHARING] for each in alike.values() for at in range(0, len(each), SHARING)
    ]

    def call(group: list[Example]) -> list[Output | str]:
        batch = model.batch(group)
        together = module.call_plainly_together(batch.frame(CPU)) if len(group) > 1 else None
        if together is None:
            return [_own_result(model, module, text) for text in group]
        attention = together.attention[..., batch.scored[0]]
        return list(map(Output, together.logits.split(1), attention.split(1), strict=True))

    found: dict[Example, Output | str] = {}
    for start in range(0, len(groups), BLOCK):
        block = groups[start : start + BLOCK]
        progress("Checking against the module", len(found), len(texts))
        for group, results in zip(
            block, in_parallel(call, block, torch.get_num_threads()), strict=True
        ):
            found.update(zip(group, results, strict=True))
        progress("Checking against the module", len(found), len(texts))
    failures = {text.digest(): each for text, each in found.items() if isinstance(each, str)}
    return [(text, each) for text in texts if isinstance(each := found[text], Output)], failures


def _own_result(model: Model, module: ModuleNetwork, text: Example) -> Output | str:
    batch = model.batch([text])
    try:
        logits, attention = module.call_plainly(batch.frame(CPU))
    except InterpError as failure:
        return str(failure)
    return Output(logits, attention[..., batch.scored[0]])


def _compare(backend: Backend, module: ModuleNetwork, results: Results) -> float:
    """The largest difference. The back end keeps its results, since the job needs them next."""
    largest = 0.0
    for start in range(0, len(results), BLOCK):
        texts, expected = zip(*results[start : start + BLOCK], strict=True)
        for text, own, logits, weights in zip(
            texts, expected, *backend.forward(texts), strict=True
        ):
            ours = Output(torch.from_numpy(logits)[None], torch.from_numpy(weights.T)[None])
            backend.checked[text.digest()] = logits, weights
            largest = max(largest, _difference(backend.model, module, text, ours, own))
    return largest


def _compare_batches(backend: Backend, module: ModuleNetwork, results: Results) -> None:
    """Texts of all lengths, each beside another of its length, as deletions and paths are run."""
    by_length = sorted(results, key=lambda pair: len(pair[0]))
    chosen = [
        by_length[at] for at in np.unique(np.linspace(0, len(results) - 1, BATCHED, dtype=int))
    ]
    others = [text.with_values(text.values[::-1]) for text, _ in chosen]
    logits = torch.from_numpy(backend.logits([*others, *(text for text, _ in chosen)]))
    for (text, own), ours in zip(chosen, logits[len(others) :], strict=True):
        weights = torch.from_numpy(backend.checked[text.digest()][1].T)[None]
        _difference(backend.model, module, text, Output(ours[None], weights), own)


def _difference(
    model: Model, module: ModuleNetwork, text: Example, ours: Output, own: Output
) -> float:
    """Raises if it is more than rounding, also when the module is called on this text alone."""
    if (difference := ours.distance(own)) <= TOLERANCE:
        return difference
    if isinstance(alone := _own_result(model, module, text), Output):
        difference = ours.distance(alone)
        if difference <= TOLERANCE or difference <= module.rounding(model.batch([text]).frame(CPU)):
            return difference
    what = f"a {{example}} of {len(text):,} {'{positions}' if len(text) > 1 else '{position}'}"
    raise _Differs(model.domain.nouns.fill(what))


def _compare_paths(backend: Backend, module: ModuleNetwork, texts: Sequence[Example]) -> None:
    """Integrated gradients read vectors that are no word's. One point may lie on a spike."""
    for text in sorted(texts, key=len)[:1]:
        targets = backend.targets(np.zeros(len(PATH_POINTS), np.int64))
        batch, own = backend.model.batch([text]), np.empty(len(PATH_POINTS))
        for at, alpha in enumerate(PATH_POINTS[:, None]):
            vectors = PathPoints(batch, alpha, targets).embedded(module, backend.baseline)
            with torch.no_grad():
                own[at] = targets[at](module.run(vectors, batch.frame(CPU))).item()
        ours, _ = backend.gradients([text] * len(own), targets, PATH_POINTS)
        if np.median(np.abs(ours - own) / (1 + np.abs(own))) > PATH_TOLERANCE:
            raise _Differs("the path from the baseline to an input")
