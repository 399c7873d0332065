"""Explaining single texts."""

import warnings
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import pandas as pd

from interp import defaults
from interp.api.entry import entry_point
from interp.checking.module_check import checked_backend
from interp.data.sources import Data
from interp.engine.options import BaselineName, EngineName, Options, TargetName
from interp.errors import InterpError
from interp.measures.influence import influence_rows, text_verdicts
from interp.methods.contrast import require_contrast
from interp.methods.protocol import Cases, Method
from interp.methods.registry import find_methods, is_built_in
from interp.methods.scoring import blocks, classify, readings, run_methods
from interp.models.domain import Encoded
from interp.models.model import Model, require_model
from interp.results import Explanation, Explanations


@entry_point
def explain(
    model: Model,
    texts: str | Iterable[Any] | pd.DataFrame | Data,
    methods: str | Iterable[str | Method] = defaults.EXPLAIN_METHODS,
    *,
    verdict: bool = False,
    steps: int | None = Options.steps,
    tolerance: float = Options.tolerance,
    max_nodes: int = Options.max_nodes,
    baseline: BaselineName = Options.baseline,
    target: TargetName = Options.target,
    target_class: int | str | None = Options.target_class,
    against: int | str | None = Options.against,
    engine: EngineName = Options.engine,
    device: str = Options.device,
    seed: int = Options.seed,
) -> Explanations:
    """A list with the prediction and token scores of each text; see docs/reference.md.

    `verdict` also judges whether each text's attention map can be printed.
    For a model with further inputs, `texts` are rows: dicts or a DataFrame, with those columns.
    """
    options = Options.among(locals())
    require_model(model)
    require_contrast(model, options, has_labels=False)
    chosen, corpus = find_methods(methods, model), model.domain.read_given(texts)
    texts, encoded = corpus.texts, []

    def refusal(row: int, cause: object) -> InterpError:
        return InterpError(f"Text {row + 1}: {cause}" if len(texts) > 1 else cause)

    for row in range(len(corpus)):
        try:
            encoded.append(model.encode(corpus, row))
        except InterpError as error:
            raise refusal(row, error) from None
    # The user's own methods may remove units too.
    removes_units = verdict or any(each.costly or not is_built_in(each) for each in chosen)
    backend, results = checked_backend(model, options, encoded, removes_units), Explanations()
    for row, text in enumerate(encoded if backend.failures else ()):
        if cause := backend.failures.get(text.example.digest()):
            raise refusal(row, cause)
    for note in (*model.notes, *backend.notes):
        warnings.warn(note, stacklevel=3)
    for rows in blocks(range(len(texts)), texts):
        block = slice(rows[0], rows[-1] + 1)
        cases = classify(backend, options, encoded[block])
        results += _explanations(cases, texts[block], encoded[block], chosen, verdict)
    return results


def _explanations(
    cases: Cases,
    texts: Sequence[str],
    encoded: Sequence[Encoded],
    methods: Sequence[Method],
    judged: bool,
) -> Iterator[Explanation]:
    model, scores = cases.backend.model, run_methods(methods, cases)
    rivals = cases.targets.against
    verdicts = text_verdicts(influence_rows(cases)) if judged else None
    for index, reading in enumerate(readings(cases, encoded, scores)):
        logits = cases.logits[index]
        yield Explanation(
            model=model.name,
            target=cases.backend.target_name,
            text=texts[index],
            tokens=encoded[index].tokens,
            unknown=encoded[index].unknown,
            truncated=reading.truncated,
            classes=model.classes,
            logits=logits,
            probabilities=model.task.probabilities(logits),
            predictions=model.task.predictions(logits),
            task=model.task.name,
            outputs=model.outputs_read_as,
            notes=(*model.notes, *cases.backend.notes),
            explained=int(cases.classes[index]),
            against=None if rivals is None else int(rivals[index]),
            scores={name: values[index] for name, values in scores.items()},
            signed=frozenset(method.name for method in methods if method.signed),
            padding_attention=reading.padding_attention,
            convergence=reading.convergence,
            sentences=cases.levels[index].sentence if model.network.is_hierarchical else None,
            verdict=verdicts[index] if verdicts else None,
            nouns=model.domain.nouns,
        )
