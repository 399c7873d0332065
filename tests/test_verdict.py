import numpy as np
import pandas as pd
import pytest
import torch

import interp
from interp.runs.verdict import judge
from tests.helpers import WORDS, model_of, plain_model

GOOD, BAD, DECOY = "w0", "w1", "w2"


def constructed(faithful):
    """A keyword decides the class. The embedding is (sentiment, is a keyword, is the decoy).

    In the faithful model a state knows only its own token, and attention seeks keywords. In the
    other, every state remembers the keyword, and attention seeks the decoy, which does nothing.
    """
    plain = plain_model(
        cell="gru", score="linear", directions="summed", embedding_size=3, hidden_size=2, outputs=1
    )
    with torch.no_grad():
        for parameter in plain.parameters():
            parameter.zero_()
        for word, vector in {GOOD: (1, 1, 0), BAD: (-1, 1, 0), DECOY: (0, 0, 1)}.items():
            plain.words.weight[WORDS.index(word)] = torch.tensor(vector)
        for side in ("", "_reverse"):
            weight, bias = (
                getattr(plain.rnn, f"{kind}_ih_l0{side}") for kind in ("weight", "bias")
            )
            bias[2:4] = -12  # The update gates forget at once.
            weight[4, 0], weight[5, 1 if faithful else 2] = 2, 2
            if not faithful:
                bias[2], weight[2, 1] = 8, -16
        plain.v.weight[0, 1], plain.fc.weight[0, 0] = 4, 3
    return model_of(plain)


def keyword_texts(count):
    random, rows = np.random.default_rng(0), []
    for index in range(count):
        words = [(BAD, GOOD)[index % 2], *[DECOY] * 4, *random.choice(WORDS[5:], 25)]
        rows.append((" ".join(random.permutation(words)), index % 2))
    return rows


@pytest.mark.parametrize(
    "faithful,level,top", [(True, "faithful", {GOOD, BAD}), (False, "unfaithful", {DECOY})]
)
def test_constructed_models(faithful, level, top, tmp_path, no_report):
    summary = interp.analyze(constructed(faithful), keyword_texts(40), tmp_path).summary
    assert summary["accuracy"]["mean"] == 1
    assert summary["verdict"]["level"] == level
    assert (summary["attention_tests"]["permutation_change"]["mean"] > 0.3) == faithful
    assert summary["words"]["most_attention"][0]["token"] in top
    assert summary["words"]["most_attribution"][0]["token"] in (GOOD, BAD)


def test_too_few_texts(tmp_path, no_report):
    assert (
        "too few texts"
        in interp.analyze(constructed(True), keyword_texts(19), tmp_path).verdict["headline"]
    )


@pytest.mark.parametrize(
    "attention,reference,noise,level",
    [
        (0.5, 0.5, 0.05, "faithful"),
        (0.25, 0.5, 0.05, "partly"),
        (0.0, 0.5, 0.05, "unfaithful"),
        (0.0, 0.0, 0.05, "inconclusive"),
        (0.1, 0.9, 2, "inconclusive"),
    ],
)
def test_the_rules(attention, reference, noise, level):
    wobble = np.resize([noise, -noise], 50)
    drops = pd.DataFrame(
        {"attention": attention + wobble, "|ig|": reference - wobble / 10, "ig": 1.0, "random": 0.0}
    )
    table = (
        drops.rename_axis("example")
        .reset_index()
        .melt("example", var_name="method", value_name="comprehensiveness")
    )
    summary = {
        "reference": "ig",
        "yardstick": "|ig|",
        "agreement": [],
        "attention_tests": {},
        "trust": {"ig": None},
        "faithfulness": [],
    }
    assert judge({"faithfulness": table}, summary, 0)["level"] == level


@pytest.mark.parametrize("shortcut", ["token", "pair"])
def test_a_planted_shortcut_is_learnt_and_found(shortcut, tmp_path):
    data = [
        (" ".join(text.split()[:6]) + f" n{index}", label)
        for index, (text, label) in enumerate(keyword_texts(800))
    ]
    options = {
        "spec": {"hidden_size": 16, "embedding_size": 12},
        "learning_rate": 0.02,
        "vocabulary_size": 32,
    }
    ranking = interp.plant("bigru-additive", data, tmp_path, shortcut=shortcut, **options)
    precision = {row["method"]: row["precision"]["mean"] for row in ranking["methods"]}
    assert ranking["accuracy_with_shortcut"] >= 0.95 and ranking["accuracy_without"] < 0.65
    assert precision["ig"] > precision["random"] + 0.25
    assert (tmp_path / "figures" / "ranking.png").exists()


def test_a_shortcut_that_was_not_learnt_ranks_nothing(tmp_path):
    with pytest.raises(interp.InterpError, match="follows the shortcut on"):
        interp.plant("bilstm-dot", keyword_texts(150), tmp_path, epochs=1, learning_rate=1e-9)
    assert "no method is ranked" in (tmp_path / "report.html").read_text()
