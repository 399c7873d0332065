"""Explaining single texts."""

from collections.abc import Iterable
from typing import Any

import torch

from interp.engine.options import Options
from interp.errors import InterpError, settings_of
from interp.methods.protocol import Method
from interp.methods.registry import find_methods
from interp.models.model import Model, require_model
from interp.results import Explanation, Explanations
from interp.study.scoring import blocks, classify, score_texts


@torch.inference_mode(False)
def explain(
    model: Model,
    texts: str | Iterable[str],
    methods: str | Iterable[str | Method] = ("attention", "ig"),
    **options: Any,
) -> Explanations:
    """A list with the prediction and token scores of each text.

    `options` are steps, tolerance, max_nodes, baseline, target, target_class, engine, device
    and seed.
    """
    require_model(model)
    chosen, settings = find_methods(methods), settings_of(Options, options)
    texts = [texts] if isinstance(texts, str) else list(texts)
    encoded = []
    for number, text in enumerate(texts, 1):
        try:
            encoded.append(model.encode(text))
        except InterpError as error:
            raise InterpError(f"Text {number}: {error}" if len(texts) > 1 else error) from None
    backend, results = settings.backend(model), Explanations()
    for rows in blocks(range(len(texts)), texts):
        block = slice(rows[0], rows[-1] + 1)
        cases = classify(backend, settings, encoded[block])
        results += (
            Explanation(**vars(each))
            for each in score_texts(cases, texts[block], encoded[block], chosen)
        )
    return results
