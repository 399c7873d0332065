"""Explaining single texts."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from interp import defaults
from interp.api.entry import entry_point
from interp.engine.choosing import make_backend
from interp.engine.options import BaselineName, EngineName, Options, TargetName
from interp.errors import InterpError
from interp.methods.protocol import Cases, Method
from interp.methods.registry import find_methods
from interp.methods.scoring import blocks, classify, readings, run_methods
from interp.models.model import Encoded, Model, require_model
from interp.results import Explanation, Explanations


@entry_point
def explain(
    model: Model,
    texts: str | Iterable[str],
    methods: str | Iterable[str | Method] = defaults.EXPLAIN_METHODS,
    *,
    steps: int | None = Options.steps,
    tolerance: float = Options.tolerance,
    max_nodes: int = Options.max_nodes,
    baseline: BaselineName = Options.baseline,
    target: TargetName = Options.target,
    target_class: int | str | None = Options.target_class,
    engine: EngineName = Options.engine,
    device: str = Options.device,
    seed: int = Options.seed,
) -> Explanations:
    """A list with the prediction and token scores of each text; see docs/reference.md."""
    options = Options.among(locals())
    require_model(model)
    chosen = find_methods(methods)
    texts = [texts] if isinstance(texts, str) else list(texts)
    encoded = []
    for number, text in enumerate(texts, 1):
        try:
            encoded.append(model.encode(text))
        except InterpError as error:
            raise InterpError(f"Text {number}: {error}" if len(texts) > 1 else error) from None
    backend, results = make_backend(model, options), Explanations()
    for rows in blocks(range(len(texts)), texts):
        block = slice(rows[0], rows[-1] + 1)
        cases = classify(backend, options, encoded[block])
        results += _explanations(cases, texts[block], encoded[block], chosen)
    return results


def _explanations(
    cases: Cases, texts: Sequence[str], encoded: Sequence[Encoded], methods: Sequence[Method]
) -> Iterator[Explanation]:
    model, scores = cases.backend.model, run_methods(methods, cases)
    for index, reading in enumerate(readings(cases, encoded, scores)):
        logits = cases.logits[index]
        yield Explanation(
            text=texts[index],
            tokens=encoded[index].tokens,
            unknown=np.asarray(cases.ids[index] == model.vocabulary.unknown),
            truncated=reading.truncated,
            classes=model.classes,
            logits=logits,
            probabilities=model.task.probabilities(logits),
            prediction=int(logits.argmax()),
            explained=int(cases.classes[index]),
            scores={name: values[index] for name, values in scores.items()},
            signed=frozenset(method.name for method in methods if method.signed),
            padding_attention=reading.padding_attention,
            convergence=reading.convergence,
        )
