"""What is explained: a number made from the logits, on a path from a baseline."""

import torch
from numpy.typing import NDArray
from torch import Tensor

from interp.engine.options import BaselineName, TargetName
from interp.errors import InterpError
from interp.models.model import Model


class Target:
    def __init__(self, model: Model, name: TargetName) -> None:
        self.task = model.task
        # A single logit is the log-odds of class 1; its negative is that of class 0.
        self.name = "log-odds" if name == "logit" and model.network.one_logit else name

    @staticmethod
    def codes(explained: NDArray, against: NDArray, count: int) -> NDArray:
        """Each pair of `count` classes as one number, which a back end takes in a class's place."""
        return explained + count * (against + 1)

    def __call__(self, logits: Tensor, classes: Tensor) -> Tensor:
        """[rows, classes] and a class or a code for each row to [rows], in float64."""
        logits, count = logits.double(), logits.shape[1]
        explained, against = classes % count, classes // count - 1
        own = logits.gather(1, explained[:, None])[:, 0]
        if (against >= 0).any():
            log_odds = own - logits.gather(1, against[:, None])[:, 0]
        else:
            log_odds = own if self.name == "logit" else self.task.log_odds(logits, explained)
        if self.name != "probability":
            return log_odds
        # The gradient of a plain sigmoid, p (1 - p), rounds to zero on a confident text.
        return torch.nn.functional.logsigmoid(log_odds).exp()

    def values(self, logits: NDArray, explained: int | NDArray) -> NDArray:
        """The same for arrays, with one class for all rows or one for each."""
        classes = torch.as_tensor(explained).expand(len(logits))
        return self(torch.from_numpy(logits), classes).numpy()


def choose_baseline(model: Model, name: BaselineName) -> BaselineName:
    """A row that the model never reads keeps its random start, and stands for nothing."""
    if name != "auto":
        return name
    return "pad" if model.reads_padding else "zero"


def baseline_vector(model: Model, name: BaselineName) -> Tensor:
    name = choose_baseline(model, name)
    vectors, vocabulary = model.network.vectors.detach(), model.vocabulary
    if name == "unknown" and vocabulary.unknown is None:
        raise InterpError("This vocabulary has no unknown token. Choose the baseline pad or zero.")
    if name == "mean":
        words = [index for index in range(len(vocabulary)) if index != vocabulary.pad]
        return vectors[words].double().mean(0).to(vectors.dtype)
    index = {"pad": vocabulary.pad, "unknown": vocabulary.unknown, "zero": None}[name]
    return torch.zeros_like(vectors[0]) if index is None else vectors[index]


def describe_baseline(model: Model, name: BaselineName) -> str:
    name = choose_baseline(model, name)
    index = {"pad": model.vocabulary.pad, "unknown": model.vocabulary.unknown}.get(name)
    if index is not None:
        return f"the embedding of {model.vocabulary.tokens[index]} (id {index})"
    return "the mean embedding" if name == "mean" else "the zero vector"
