"""The loss, the search and the judging of a repair, each against an answer known by hand."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch

import interp
from interp.data.corpus import short_hashes
from interp.engine.choosing import make_backend
from interp.engine.options import Options
from interp.progress import silent
from interp.repairing.judging import Evaluator
from interp.repairing.outcome import caption, conclusion, has_helped
from interp.repairing.outcome import rows as table_rows
from interp.repairing.search import search
from interp.repairing.texts import Text
from interp.repairing.tuning import Tuner
from tests.constructed import constructed, keyword_texts
from tests.helpers import encode, model_of, plain_model, random_texts
from tests.plain import log_odds


def test_the_loss_is_its_three_terms():
    plain = plain_model(score="linear")
    model = model_of(plain)
    example = encode(model, " ".join(f"w{at}" for at in range(10))).example
    tuner = Tuner(make_backend(model, Options(device="cpu")), [example], 0)
    # The point of the path is 0.4, and of the eight least attended words the lowest two go.
    tuner.random = SimpleNamespace(random=lambda *size: np.float32([0.4]), permutation=lambda x: x)
    embedded, wanted = plain.words(torch.tensor(example.values)[None]), torch.tensor([[0.3, 0.7]])
    logits, (attention,) = plain.from_embeddings(embedded)
    predicted, point = logits.argmax().item(), 0.4 * embedded
    (gradient,) = torch.autograd.grad(log_odds(plain.from_embeddings(point)[0], predicted), point)
    sizes = (gradient * embedded).sum(2)[0].abs() ** 1.5
    misplaced = -(sizes / sizes.sum() * attention.log()).sum()
    thinned = plain.from_embeddings(embedded[:, attention.argsort()[2:].sort().values])[0]
    moved = (log_odds(thinned, predicted) - log_odds(logits, predicted)).abs()
    expected = -(wanted * logits.log_softmax(1)).sum() + 0.5 * (misplaced + 2 * moved)
    assert tuner._loss([example], wanted, 0.5).item() == pytest.approx(expected.item(), rel=1e-4)


def test_a_round_takes_its_steps_at_a_falling_rate(model):
    examples = [encode(model, text).example for text in random_texts(9)]
    tuner, rates = Tuner(make_backend(model, Options(device="cpu")), examples, 0), []
    shares = [0.0]
    for share in tuner.round(8, 0.1, 0.01):
        rates.append(tuner.optimiser.param_groups[0]["lr"])
        shares.append(share)
    np.testing.assert_allclose(rates, 0.01 * (1 - np.array(shares[:-1])))
    assert 5 <= len(rates) <= 8 and shares[-1] > 0.87
    tuned, before = tuner.snapshot().state_dict(), model.state_dict()
    assert [name for name in before if torch.equal(before[name], tuned[name])] == [
        "embedding.weight"
    ]


def judgement(recall, loss=0.0, level="partly", between=()):
    found = {"recall": {"mean": recall}, "expected_loss": loss, "changed": 0.0}
    return found | {"level": level, "between": between, "accuracy": None}


@pytest.mark.parametrize(
    "results,chosen,weights",
    [
        ([(0.8, 0)], 0, []),
        ([(0.3, 0), (0.8, 0.005)], 1, [0.1]),
        ([(0.3, 0), (0.5, 0), (0.7, 0), (0.6, 0)], 2, [0.1, 0.2, 0.4]),
        ([(0.3, 0), (0.9, 0.021), (0.4, 0), (0.3, 0)], 2, [0.1, 0.05, 0.1]),  # Too costly.
        ([(0.3, 0), (0.99, 0.015), (0.86, 0.01), (0.8, 0.01)], 2, [0.1, 0.05, 0.05]),
        ([(0.7, 0), (0.74, 0.01), (0.7, 0), (0.76, 0.01)], 3, [0.1, 0.2, 0.4]),
        ([(0.7, 0), (0.6, 0), (0.6, 0), (0.6, 0)], 0, [0.1, 0.2, 0.4]),
    ],
)
def test_the_search(results, chosen, weights):
    """`results` are the recall and the loss of the original, and then of each round."""
    tried, found = [], iter(results)

    def snapshot(rounds):
        return SimpleNamespace(rounds=rounds, task=SimpleNamespace(score_name="accuracy"))

    tuner = SimpleNamespace(
        original=SimpleNamespace(model=snapshot(0)),
        round=lambda steps, weight, rate: tried.append((weight, rate)) or [],
        snapshot=lambda: snapshot(len(tried)),
    )
    validation = SimpleNamespace(judge=lambda *_: judgement(*next(found)), backend_for=id, texts=[])
    choice = search(tuner, validation, 3, silent)
    assert choice.model.rounds == choice.rounds == chosen and choice.weight == [0, *weights][chosen]
    np.testing.assert_allclose(tried, [(each, min(0.006, 0.06 * each)) for each in weights])
    assert [line[:7] for line in choice.history] == [f"Round {n + 1}" for n in range(len(weights))]
    assert not chosen or choice.history[chosen - 1].endswith("kept.")


@pytest.mark.parametrize(
    "before,after,words",
    [
        (judgement(0.5), judgement(0.56), "better, but not surely faithful"),
        (judgement(0.5), judgement(0.54), "recall rose by less than 0.05"),
        (judgement(0.7), judgement(0.7, level="faithful"), "is now faithful"),
        (judgement(0.7), judgement(0.7, 0, "faithful", ["partly", "faithful"]), "did not help"),
        (judgement(0.7, level="faithful"), judgement(0.9, level="faithful"), "better still"),
        (judgement(0.7, level="faithful"), judgement(0.7, level="faithful"), "faithful already"),
        (judgement(0.3), judgement(0.9, 0.03, "faithful"), "cost about 3 points"),
    ],
)
def test_the_conclusion(before, after, words):
    outcome = {"before": before, "after": after, "history": [], "rounds": 1}
    outcome |= {"noun": "text", "score": "accuracy"}
    assert words in conclusion(outcome | {"helped": has_helped(before, after)})


def test_a_model_is_judged_beside_the_original():
    """The changed model calls every text positive."""
    original, changed = constructed(), constructed()
    changed.network.head.out.bias.data += 50
    rows = keyword_texts(30)
    texts = [
        Text(text, encode(original, text), label if at < 9 else None, False)
        for at, (text, label) in enumerate(rows)
    ]
    backends = [make_backend(each, Options(device="cpu")) for each in (original, changed)]
    evaluator = Evaluator(backends[0], texts, [25])
    before, after = map(evaluator.judge, backends)
    assert [before[key] for key in ("accuracy", "changed", "expected_loss")] == [1, 0, 0]
    assert [after[key] for key in ("accuracy", "labelled", "changed", "sampled")] == [
        4 / 9,
        9,
        0.5,
        25,
    ]
    negative = [
        each.probabilities[0] for each in interp.explain(original, [t for t, _ in rows[::2]])
    ]
    assert after["expected_loss"] == pytest.approx((2 * np.sum(negative) - 15) / 30)


@pytest.mark.parametrize("recall,sampled", [(2.0, 8), (0.0, 25)])
def test_the_original_is_judged_on_more_texts_only_if_the_gain_is_in_doubt(recall, sampled):
    model = constructed()
    texts = [Text(text, encode(model, text), None, False) for text, _ in keyword_texts(30)]
    evaluator = Evaluator(make_backend(model, Options(device="cpu")), texts, [4, 8, 25])
    assert evaluator.judge_original(judgement(recall) | {"sampled": 8})["sampled"] == sampled


def test_no_text_that_judges_a_repair_was_tuned_on(monkeypatch):
    seen, tuned = [], set()
    judge, drawn = Evaluator.judge, Tuner.__init__
    monkeypatch.setattr(Evaluator, "judge", lambda s, *a: seen.append(s.texts) or judge(s, *a))
    monkeypatch.setattr(
        Tuner, "__init__", lambda s, *a: tuned.update(e.digest() for e in a[1]) or drawn(s, *a)
    )
    monkeypatch.setattr("interp.repairing.search.STEPS", 20)
    rows = keyword_texts(120, fillers=8)
    repaired = interp.repair(constructed(False), rows, rounds=1, device="cpu")
    validation, test = ({text.digest() for text in each} for each in (seen[0], seen[-1]))
    assert (len(test), len(validation), len(tuned)) == (30, 22, 68)
    assert len(test | validation | tuned) == 120 and repaired.origin["repair"]["texts"] == 30
    assert np.isin(short_hashes(text for text, _ in rows), repaired.trained_on).sum() == 68


def test_the_gradient_of_a_step_is_the_mean_over_its_texts(model, monkeypatch):
    """Their lengths put them into several batches, whose losses are weighed by their sizes."""
    examples = [encode(model, text).example for text in ("w1", "w1 " * 5, "w2 " * 40)]
    tuner, seen = Tuner(make_backend(model, Options(device="cpu")), examples, 0), []
    weight = tuner.weights[0]
    tuner._loss = lambda texts, *rest: 0.25 * weight.flatten()[0]
    tuner.optimiser.step = lambda: seen.append(weight.grad.sum().item())
    assert list(tuner.round(1, 0.1, 0.01)) == [1] and seen == pytest.approx([0.25])


def test_the_loss_of_a_batch_is_the_mean_of_its_texts(model):
    example = encode(model, "w1 w2 w3 w4 w5 w6 w7").example
    tuner = Tuner(make_backend(model, Options(device="cpu")), [example], 0)
    tuner.random = SimpleNamespace(
        random=lambda n, kind: np.full(n, 0.4, kind), permutation=np.flip
    )
    one, three = (tuner._loss([example] * n, torch.tensor([[0.3, 0.7]] * n), 0.5) for n in (1, 3))
    assert three.item() == pytest.approx(one.item(), 1e-5)
    # The two most attended are spared, and the next two go.
    assert tuner._thinned(example, np.arange(7.0)).values.tolist() == [3, 4, 5, 8, 9]


def test_the_progress_and_the_history_of_a_search():
    found, told = iter([(0.3, 0), (0.9, 0.031), (0.2, 0), (0.31, 0.01)]), []
    snapshot = SimpleNamespace(task=SimpleNamespace(score_name="R²"))
    tuner = SimpleNamespace(
        original=SimpleNamespace(model=0), round=lambda *_: [0.5], snapshot=lambda: snapshot
    )
    validation = SimpleNamespace(judge=lambda *_: judgement(*next(found)), backend_for=id, texts=[])
    history = search(tuner, validation, 3, lambda task, *counts: told.append(counts)).history
    assert told == [(125, 750), (375, 750), (625, 750), (750, 750)]
    assert [line.partition("since ")[2] for line in history] == [
        "it would cost about 3.1 points of R², and 2 are allowed.",
        "the best so far is 0.30.",
        "it would cost about 1.0 points of R² for little gain over 0.30.",
    ]


@pytest.mark.parametrize(
    "trained_on,score,row",
    [
        (0, "accuracy", ["accuracy", "no labels", "91.0% of 80 texts"]),
        (None, "R²", ["R², perhaps on training texts", "no labels", "0.910 on 80 texts"]),
        (7, "accuracy", ["accuracy on training texts", "no labels", "91.0% of 80 texts"]),
    ],
)
def test_the_table_of_a_repair(trained_on, score, row):
    estimate = {"mean": 0.5, "low": 0.4, "high": 0.6, "n": 50}
    before = judgement(0.5) | {"recall": estimate, "blind_spots": estimate}
    before |= {"sampled": 50, "labelled": 80}
    outcome = {"before": before, "after": before | {"accuracy": 0.91, "changed": 0.02}}
    outcome |= {"trained_on": trained_on, "texts": 100, "noun": "text", "score": score}
    assert table_rows(outcome)[-2:] == [row, ["predictions changed", "", "2.0% of 100 texts"]]
    assert ("neither model" in caption(outcome)) == (trained_on == 0)


@pytest.mark.parametrize(
    "score,fit,asks", [("R²", None, True), ("R²", 0.8, False), ("accuracy", None, False)]
)
def test_only_a_regressor_without_labels_is_told_to_give_some(score, fit, asks):
    same = judgement(0.3) | {"accuracy": fit}
    outcome = {"before": same, "after": same, "history": [], "rounds": 0, "helped": False}
    assert ("Give labels" in conclusion(outcome | {"noun": "window", "score": score})) == asks


def test_a_measured_loss_is_told_in_points():
    before, after = (judgement(x, 0.5) | {"accuracy": y} for x, y in ((0.3, 0.95), (0.9, 0.35)))
    outcome = {"before": before, "after": after, "helped": True, "noun": "text", "score": "R²"}
    assert "cost about 60 points of R²" in conclusion(outcome)
