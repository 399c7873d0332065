"""Tests that try other attention on frozen states. p is the predicted outcome's probability."""

from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from torch import Tensor

from interp.engine.frozen import Frozen
from interp.measures.adversary import find_adversaries
from interp.measures.protocol import Block, Measure, Rows, Setup, Totals
from interp.measures.tables import Tables
from interp.methods.protocol import Cases
from interp.stats.intervals import estimates

PERMUTATIONS = 100
ERASURES = 1_000  # A longer text loses its weights in this many steps, which keeps the time linear.
_WEIGHTS_AT_ONCE = 2**18


class AttentionTests(Measure):
    name, title, costly = "attention_tests", "Attention tests", True
    about = (
        "Does the model need these particular weights? The RNN's states are held fixed while the "
        "weights change."
    )

    def obstacle(self, setup: Setup) -> str | None:
        return setup.model.network.attention_obstacle

    def rows(self, block: Block) -> Rows:
        cases = block.cases
        records: list[dict[str, float]] = []
        adversarial = []
        for frozen in cases.frozen():
            indices = range(len(records), len(records) + len(frozen))
            found = find_adversaries(frozen, [cases.random(at, "adversarial") for at in indices])
            for index, text, jsd, change, weights in zip(
                indices, frozen.each(), *found, strict=True
            ):
                results = _try_others(cases, index, text)
                records.append(results | {"adversarial_jsd": jsd, "adversarial_change": change})
                own = cases.attention[index]
                adversarial.append(weights[: len(own)] * own.sum())
        tokens = pd.DataFrame({"adversarial": np.concatenate(adversarial).astype(np.float32)})
        return {"examples": pd.DataFrame(records), "tokens": tokens}

    def summarise(self, tables: Tables, setup: Setup) -> Totals:
        texts = tables.analysed[tables.analysed["sampled"]]
        # Leaving out the texts that never flip would compare the two orders on different texts.
        erased = texts[["erasure", "erasure_random"]].fillna(1)
        tests = texts[["permutation_change", "adversarial_jsd", "uniform_change"]].assign(
            **erased,
            erasure_minus_random=erased["erasure"] - erased["erasure_random"],
            uniform_flips=texts["uniform_prediction"] != texts["outcome"],
            uniform_accuracy=texts["uniform_prediction"] == texts["true_outcome"],
            sample_accuracy=texts["outcome"] == texts["true_outcome"],
        )
        return Totals({self.name: estimates(tests, setup.options.seed)})


def _try_others(cases: Cases, index: int, text: Frozen) -> dict[str, float]:
    random = cases.random(index, "attention tests")
    by_attention = np.argsort(cases.places(index, cases.attention[index]))
    change, prediction = uniform_swap(text)
    return {
        "permutation_change": permutation(text, random),
        "erasure": erasure(text, by_attention),
        "erasure_random": erasure(text, random.permutation(by_attention)),
        "uniform_change": change,
        "uniform_prediction": prediction,
    }


def _original(text: Frozen) -> tuple[float, int]:
    """p, and the predicted outcome."""
    p, predicted = text.outcomes(text.attention[:, None])[0, 0].max(0)
    return p.item(), int(predicted)


def _outcomes(
    text: Frozen, trials: NDArray, weights: Callable[[Tensor], Tensor]
) -> Iterator[Tensor]:
    """[trials, outcomes], in pieces. `weights` makes [trials, hops, tokens] of some trials."""
    for piece in torch.from_numpy(trials).split(1 + _WEIGHTS_AT_ONCE // text.attention.numel()):
        yield text.outcomes(weights(piece)[None])[0]


def permutation(text: Frozen, random: np.random.Generator) -> float:
    """The median change in p when one text's weights are shuffled (Jain and Wallace 2019)."""
    (p, predicted), weights = _original(text), text.attention[0]
    orders = random.permuted(np.tile(np.arange(weights.shape[1]), (PERMUTATIONS, 1)), axis=1)
    outcomes = _outcomes(text, orders, lambda some: weights[:, some].transpose(0, 1))
    return float(np.median((torch.cat([*outcomes])[:, predicted] - p).abs().numpy()))


def uniform_swap(text: Frozen) -> tuple[float, int]:
    """The change in p, and the outcome, with equal weights in place of the trained ones."""
    p, predicted = _original(text)
    even = torch.full_like(text.attention, 1 / text.attention.shape[2])
    outcomes = text.outcomes(even[:, None])[0, 0]
    return abs(outcomes[predicted].item() - p), int(outcomes.argmax())


def erasure(text: Frozen, order: NDArray) -> float:
    """The share of weights zeroed, in `order`, at the first flip (Serrano and Smith 2019).

    NaN if the prediction holds until one token is left.
    """
    _, predicted = _original(text)
    turn = torch.from_numpy(np.argsort(order))
    counts = np.unique(np.linspace(0, len(order) - 1, min(len(order), ERASURES)).round())

    def remaining(erased: Tensor) -> Tensor:
        weights = text.attention * (turn >= erased[:, None, None])
        return weights / weights.sum(2, keepdim=True)

    tried = 0
    for outcomes in _outcomes(text, counts, remaining):
        if len(flips := (outcomes.argmax(1) != predicted).nonzero()):
            return counts[tried + int(flips[0])] / len(order)
        tried += len(outcomes)
    return np.nan
