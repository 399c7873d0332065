"""A domain, a task and a network that the package has never heard of get the whole analysis.

An input is a series of 24 steps with two channels, and a unit is a beat of two steps. The value
to predict is the sum of channel 0, which is nearly all in one spike. Channel 1 marks another beat.
"""

import re
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import nn

import interp
from interp.data.alignment import Alignment
from interp.data.corpus import Corpus
from interp.data.example import Example
from interp.methods.registry import METHODS
from interp.models.batch import Batch
from interp.models.classification import MULTI_LABEL
from interp.models.domain import Baseline, Domain, Encoded
from interp.models.network import Network, Output
from interp.models.task import Task
from interp.records import Nouns
from tests import habits
from tests.contracts import check_model
from tests.helpers import TEXTS, model_of, plain_model, random_choices

STEPS, BEATS = 24, Alignment(np.arange(24) // 2)


class Beats(Domain):
    nouns = Nouns("recording", "beat", "silencing")

    def read(self, data, usual_split):
        names = [f"recording {row}" for row in range(len(data.source))]
        return Corpus("recordings", names, [None] * len(names), items=data.source)

    def encode(self, corpus, row, network):
        names = [f"b{beat}" for beat in range(STEPS // 2)]
        return Encoded(names, Example(corpus.items[row], alignment=BEATS), np.zeros(12, bool))

    def batch(self, examples, network):
        everywhere = np.ones((len(examples), STEPS), bool)
        return Batch(np.stack([each.values for each in examples]), everywhere, everywhere)

    def baseline(self, name, network):
        return Baseline("zero", "silence", torch.zeros(2))

    def without(self, example, removed):
        return example.with_values(example.values * ~BEATS.to_positions(removed)[:, None])

    def settings(self, network):
        return {}


class Value(Task):
    name, confidence_name = "value", "closeness"

    def describe_logits(self, count):
        return "a value"

    def margin(self, logits, explained, against=None):
        return logits[:, 0]

    def answers(self, logits, explained):
        return logits[..., 0]

    def confidence(self, logits, explained, answers):
        return -(logits[..., 0] - answers.view(-1, *[1] * (logits.dim() - 2))).abs()

    def has_changed(self, logits, explained, answers):
        return self.confidence(logits, explained, answers) < -1

    def differ(self, first, second):
        return np.abs(first - second)[:, 0] > 1

    def probabilities(self, logits):
        return logits.astype(float)

    def predictions(self, logits):
        return (0,)

    def truths(self, corpus, classes, spellings):
        return corpus.labels

    def true_answer(self, truth, explained):
        return None

    def is_right(self, logits, truth):
        return None

    def loss(self, logits, wanted):
        return nn.functional.mse_loss(logits, wanted)

    def expected_loss(self, original, changed):
        return float(np.abs(original - changed)[0] > 1)


class Summing(Network):
    """Every state holds the sum, so the attention can be anywhere. It looks at one channel."""

    architecture = "a sum"

    def __init__(self, watched):
        super().__init__()
        self.score, self.gain = nn.Parameter(2 * torch.eye(2)[watched]), nn.Parameter(torch.ones(1))

    def stages(self):
        return {"head": ["gain"], "attention": ["score"]}

    def attend(self, embedded, frame):
        weights = (embedded @ self.score).softmax(1)[:, None]
        return Output(self.gain * weights.sum(2) * embedded[..., :1].sum(1), weights)

    def run(self, embedded, frame, hold=False):
        return self.attend(embedded, frame).logits

    def fix_states(self, frame):
        logits, weights = (each.detach() for each in self(frame))

        class Fixed:
            is_per_output = False

            def logits(self, trials):
                return trials.sum(2) * logits

        Fixed.weights = weights[0].double()
        return Fixed()


def summing(watched):
    return interp.Model("sum", Summing(watched), Beats(), ("load",), stated_task=Value())


def recordings(count):
    random = np.random.default_rng(0)
    series = (0.02 * random.normal(size=(count, STEPS, 2))).astype(np.float32)
    for each in series:
        each[2 * random.permutation(STEPS // 2)[:2], [0, 1]] = random.uniform(3, 5, 2)
    return series


def test_every_method_scores_the_beats():
    series = recordings(2)
    for each, values in zip(interp.explain(summing(0), series, METHODS), series, strict=True):
        own = values[:, 0].reshape(-1, 2).sum(1)  # The model is a sum, so this is each beat's part.
        for name in ("ig", "loo", "grad-x-input", "kernel-shap", "gradient-shap"):
            np.testing.assert_allclose(each.scores[name], own, atol=1e-4, err_msg=name)
        weights = np.exp(2 * values[:, 0]).reshape(-1, 2).sum(1)
        np.testing.assert_allclose(each.scores["attention"], weights / weights.sum(), atol=1e-6)
        np.testing.assert_allclose(each.scores["grad-norm"], 2**0.5, atol=1e-4)
        assert {len(scores) for scores in each.scores.values()} == {12}


@pytest.mark.parametrize("watched,level", [(0, "faithful"), (1, "unfaithful")])
def test_the_measures_and_the_verdict(watched, level, tmp_path):
    run = interp.analyze(summing(watched), recordings(40), tmp_path)
    assert run.verdict["level"] == level and not run.verdict["borderline"]
    assert run.summary["not_run"] == {} and run.page.exists()
    assert run.summary["trust"]["captum_check"]["difference"] < 1e-4
    assert run.summary["attention_tests"]["permutation_change"]["mean"] < 1e-5
    flips = run.faithfulness.groupby("method")["tokens_to_flip"].mean()
    assert flips["ig"] == pytest.approx(1 / 12) and (flips["attention"] < 0.1) == (not watched)
    said = [run.verdict[key] for key in ("headline", "sentences", "advice")]
    said += [run.cautions, [*run.summary["measures"].values()]]
    assert not re.findall(r"\b(words?|texts?|tokens?|delet\w+|probability)\b", str(said), re.I)


def test_repair():
    outcome = interp.repair(summing(1), recordings(200), rounds=3).origin["repair"]
    assert outcome["before"]["level"] == "unfaithful" and outcome["after"]["level"] == "faithful"


MODELS = {
    "beats": lambda: summing(0),
    **{f"spec {n}": lambda n=n: model_of(plain_model(n, **random_choices(n))) for n in range(6)},
    "multi-label": lambda: replace(model_of(plain_model(outputs=3)), stated_task=MULTI_LABEL),
    **{
        kind.__name__: lambda kind=kind: habits.wrapped(habits.built(kind), lift=False)
        for kind in (habits.Plain, habits.AttentionPerLabel, habits.Document, habits.MultiHead)
    },
}


@pytest.mark.parametrize("name", MODELS)
def test_the_contracts_hold(name):
    check_model(MODELS[name](), interp.Data(recordings(4) if name == "beats" else TEXTS))


class ErasesInPlace(Beats):
    def without(self, example, removed):
        example.values[BEATS.to_positions(removed)] = 0
        return example


class NeverChanges(Value):
    def has_changed(self, logits, explained, answers):
        return torch.zeros(logits.shape[:-1], dtype=torch.bool)


class MixesRows(Summing):
    def run(self, embedded, frame, hold=False):
        return super().run(embedded, frame).mean(0).expand(len(embedded), 1)


@pytest.mark.parametrize(
    "fault",
    [{"domain": ErasesInPlace()}, {"stated_task": NeverChanges()}, {"network": MixesRows(0)}],
)
def test_the_contracts_catch_a_faulty_part(fault):
    with pytest.raises(AssertionError):
        check_model(replace(summing(0), **fault), interp.Data(recordings(4)))
