"""Explaining single texts."""

import warnings
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from interp import defaults, limits
from interp.api.entry import entry_point
from interp.checking.module_check import checked_backend
from interp.engine.options import BaselineName, EngineName, FillName, Options, TargetName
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
    texts: Any,
    methods: str | Iterable[str | Method] = defaults.EXPLAIN_METHODS,
    *,
    verdict: bool = False,
    rows: Sequence[int] | None = None,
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
    span: int | None = Options.span,
    fill: FillName | None = Options.fill,
) -> Explanations:
    """A list with the prediction and token scores of each text; see docs/reference.md.

    `verdict` also judges whether each text's attention map can be printed. `rows` picks some.
    For a model with further inputs, `texts` are rows: dicts or a DataFrame, with those columns.
    For a model of signals they are windows, in any form that `analyze` takes.
    """
    options = Options.among(locals())
    require_model(model)
    model = model.with_removal(span, fill)
    require_contrast(model, options, has_labels=False)
    chosen, corpus = find_methods(methods, model), model.domain.read_given(texts)
    numbers, encoded = range(len(corpus)) if rows is None else list(rows), []
    for row in () if rows is None else numbers:
        limits.require_range("Each of `rows=`", row, 0, len(corpus) - 1)

    def refusal(row: int, cause: object) -> InterpError:
        name = corpus.texts[row].capitalize() if len(corpus.items) else f"Text {row + 1}"
        return InterpError(f"{name}: {cause}" if len(corpus) > 1 else cause)

    for row in numbers:
        try:
            encoded.append(model.encode(corpus, row))
        except InterpError as error:
            raise refusal(row, error) from None
    # The user's own methods may remove units too.
    removes_units = verdict or any(each.costly or not is_built_in(each) for each in chosen)
    backend, results = checked_backend(model, options, encoded, removes_units), Explanations()
    for row, text in zip(numbers, encoded if backend.failures else (), strict=False):
        if cause := backend.failures.get(text.example.digest()):
            raise refusal(row, cause)
    for note in (*model.notes, *backend.notes):
        warnings.warn(note, stacklevel=3)
    for block in blocks(numbers, corpus):
        own, names = encoded[len(results) :][: len(block)], [corpus.texts[row] for row in block]
        results += _explanations(classify(backend, options, own), names, own, chosen, verdict)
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
        logits, channels = cases.logits[index], model.domain.channel_names
        by_channel = {"ig": cases.integrals[index].scores} if channels and "ig" in scores else {}
        yield Explanation(
            model=model.name,
            repaired=model.is_repaired,
            target=cases.backend.target_name,
            text=texts[index],
            tokens=encoded[index].tokens,
            unknown=encoded[index].unknown,
            truncated=reading.truncated,
            classes=model.classes,
            logits=logits,
            probabilities=None if model.task.has_values else model.task.probabilities(logits),
            values=logits if model.task.has_values else None,
            unit=model.task.settings().get("unit", ""),
            signal=encoded[index].example.values.copy() if channels else None,
            channels=channels,
            channel_scores={name: each.astype("float32") for name, each in by_channel.items()},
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
