"""What is explained: a number made from the logits, on a path from a baseline."""

from typing import Literal

import torch
from torch import Tensor

from interp.errors import InterpError
from interp.models.model import Model

TargetName = Literal["log-odds", "logit", "probability"]
BaselineName = Literal["pad", "zero", "unknown", "mean"]


def target_values(target: TargetName, logits: Tensor, classes: Tensor) -> Tensor:
    """[rows, classes] and a class for each row to [rows], in float64."""
    logits, column = logits.double(), classes[:, None]
    if target == "logit":
        return logits.gather(1, column)[:, 0]
    others = logits.scatter(1, column, -torch.inf).logsumexp(1)
    log_odds = logits.gather(1, column)[:, 0] - others
    # The gradient of a plain sigmoid, p (1 - p), rounds to zero on a confident text.
    return log_odds if target == "log-odds" else torch.nn.functional.logsigmoid(log_odds).exp()


def baseline_vector(model: Model, name: BaselineName) -> Tensor:
    vectors, vocabulary = model.network.vectors.detach(), model.vocabulary
    if name == "unknown" and vocabulary.unknown is None:
        raise InterpError("This vocabulary has no unknown token. Choose the baseline pad or zero.")
    if name == "mean":
        words = [index for index in range(len(vocabulary)) if index != vocabulary.pad]
        return vectors[words].double().mean(0).to(vectors.dtype)
    index = {"pad": vocabulary.pad, "unknown": vocabulary.unknown, "zero": None}[name]
    return torch.zeros_like(vectors[0]) if index is None else vectors[index]


def describe_baseline(model: Model, name: BaselineName) -> str:
    index = {"pad": model.vocabulary.pad, "unknown": model.vocabulary.unknown}.get(name)
    if index is not None:
        return f"the embedding of {model.vocabulary.tokens[index]} (id {index})"
    return "the mean embedding" if name == "mean" else "the zero vector"
