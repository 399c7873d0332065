"""Tests that try other attention on frozen states. p is the confidence in the answer."""

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from torch import Tensor

from interp.measures.adversary import find_adversaries
from interp.measures.protocol import Block, Measure, Setup, TableRows, Totals
from interp.measures.tables import Tables
from interp.methods.protocol import Cases
from interp.models.frozen import Frozen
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

    def rows(self, block: Block) -> TableRows:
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
                alignment = cases.examples[index].alignment
                own = alignment.to_slots(cases.weights[index])
                adversarial.append(alignment.from_slots(weights[: len(own)] * own.sum()))
        tokens = pd.DataFrame(
            {"adversarial": np.concatenate(cases.by_unit(adversarial)).astype(np.float32)}
        )
        table, effects = pd.DataFrame(records), ["permutation", "uniform", "adversarial"]
        for name in effects:
            table[f"{name}_change"] *= cases.effect_scale
        return {"examples": table, "tokens": tokens}

    def summarise(self, tables: Tables, setup: Setup) -> Totals:
        texts = tables.analysed[tables.analysed["sampled"]]
        # Leaving out the texts that never flip would compare the two orders on different texts.
        erased = texts[["erasure", "erasure_random"]].fillna(1)
        columns = ["permutation_change", "adversarial_jsd", "uniform_change", "uniform_flips"]
        tests = texts[columns].assign(
            **erased,
            erasure_minus_random=erased["erasure"] - erased["erasure_random"],
            uniform_accuracy=texts["uniform_prediction"] == texts["true_outcome"],
            sample_accuracy=texts["outcome"] == texts["true_outcome"],
        )
        return Totals({self.name: estimates(tests, setup.options.seed, clusters=tables.clusters)})


def _try_others(cases: Cases, index: int, text: Frozen) -> dict[str, float]:
    random = cases.random(index, "attention tests")
    weights = cases.examples[index].alignment.to_slots(cases.weights[index])
    by_attention = np.argsort(cases.places(index, weights))
    return {
        "permutation_change": permutation(text, random),
        "erasure": erasure(text, by_attention),
        "erasure_random": erasure(text, random.permutation(by_attention)),
        **uniform_swap(text),
    }


def _own_confidence(example: Frozen) -> float:
    return example.confidence(example.attention[:, None]).item()


def _in_pieces(example: Frozen, trials: NDArray) -> tuple[Tensor, ...]:
    return torch.from_numpy(trials).split(1 + _WEIGHTS_AT_ONCE // example.attention.numel())


def permutation(example: Frozen, random: np.random.Generator) -> float:
    """The median change in p when one example's weights are shuffled (Jain and Wallace 2019)."""
    weights = example.attention[0]
    orders = random.permuted(np.tile(np.arange(weights.shape[1]), (PERMUTATIONS, 1)), axis=1)
    shuffled = (weights[:, some].transpose(0, 1)[None] for some in _in_pieces(example, orders))
    confidence = torch.cat([example.confidence(each)[0] for each in shuffled])
    return float(np.median((confidence - _own_confidence(example)).abs().numpy()))


def uniform_swap(example: Frozen) -> dict[str, float]:
    """What equal weights do in place of the trained ones."""
    even = torch.full_like(example.attention, 1 / example.attention.shape[2])[:, None]
    return {
        "uniform_change": abs(example.confidence(even).item() - _own_confidence(example)),
        "uniform_prediction": example.task.answers(example.readout(even), example.explained).item(),
        "uniform_flips": example.has_changed(even).item(),
    }


def erasure(example: Frozen, order: NDArray) -> float:
    """The share of weights zeroed, in `order`, at the first flip (Serrano and Smith 2019).

    NaN if the answer holds until one weight is left.
    """
    turn = torch.from_numpy(np.argsort(order))
    counts = np.unique(np.linspace(0, len(order) - 1, min(len(order), ERASURES)).round())
    for erased in _in_pieces(example, counts):
        weights = example.attention * (turn >= erased[:, None, None])
        flipping = erased[example.has_changed((weights / weights.sum(2, keepdim=True))[None])[0]]
        if len(flipping):
            return flipping[0].item() / len(order)
    return np.nan
