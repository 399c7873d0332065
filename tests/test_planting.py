import pytest

import interp
from interp.data.shortcuts import CUES, TextShortcut
from interp.engine.options import Options
from interp.runs.ground_truth import _recommendation, rank_methods
from tests.constructed import constructed, keyword_texts
from tests.helpers import WORDS, reading


def planted(shortcut, folder):
    data = [
        (" ".join(text.split()[:6]) + f" n{index}", label)
        for index, (text, label) in enumerate(keyword_texts(800))
    ]
    options = {
        "spec": {"hidden_size": 16, "embedding_size": 12},
        "learning_rate": 0.02,
        "vocabulary_size": 32,
    }
    return interp.plant("bigru-additive", data, folder, shortcut=shortcut, **options)


@pytest.mark.parametrize("shortcut", ["token", "pair"])
def test_a_planted_shortcut_is_learnt_and_found(shortcut, tmp_path):
    ranking = planted(shortcut, tmp_path)
    precision = {row["method"]: row["precision"]["mean"] for row in ranking["methods"]}
    assert ranking["accuracy_with_shortcut"] >= 0.95 and ranking["accuracy_without"] < 0.65
    assert precision["ig"] > precision["random"] + 0.25
    assert (tmp_path / "figures" / "ranking.png").exists()
    page = (tmp_path / "report.html").read_text("utf-8")
    assert precision[ranking["recommended"]] == max(precision.values())
    assert ranking["headline"].startswith("Use ") and ranking["headline"] in page
    assert all(f">{token}</span>" in page for token in ranking["example"]["planted"])
    assert len(ranking["example"]["planted"]) == 1 + (shortcut == "pair")


def test_a_shortcut_that_was_not_learnt_ranks_nothing(tmp_path):
    options = {"learning_rate": 1e-9, "spec": {"hidden_size": 4}, "batch_size": 500}
    for epochs, tried in ((None, 4), (5, 5)):  # The advice is followed into the same folder.
        with pytest.raises(interp.InterpError, match=f"follows the shortcut on.*above {tried}"):
            interp.plant("bilstm-dot", keyword_texts(150), tmp_path, epochs=epochs, **options)
    assert "no method is ranked" in (tmp_path / "report.html").read_text()


def test_the_ranking_by_hand():
    """The planted word is the first for one method, and the last of four for the other."""

    class Finds:
        def __init__(self, name, sign):
            self.name, self.sign, self.signed = name, sign, False

        def __call__(self, cases):
            return [[self.sign * (token in CUES) for token in each] for each in cases.tokens]

    vocabulary = interp.vocabulary([*WORDS[:2], *CUES[:2][::-1], *WORDS[4:]])
    model = reading(constructed(), vocabulary=vocabulary)
    shortcut = TextShortcut("token", model.classes, model.text.tokenizer, 50)
    texts, methods = ["w9 w10 w11"] * 30, [Finds("worst", -1), Finds("best", 1)]
    ranking = rank_methods(model, shortcut, texts, methods, Options())
    found = [
        (row["method"], row["precision"]["mean"], row["rank"]["mean"]) for row in ranking["methods"]
    ]
    assert found == [("best", 1, 1), ("worst", 0, 4)] and ranking["headline"] == "Use best."
    assert ranking["accuracy_with_shortcut"] == 1 and 0.2 < ranking["accuracy_without"] < 0.8
    example = ranking["example"]
    assert example["tokens"] == example["text"].split() and example["planted"] == [
        CUES[example["label"]]
    ]
    assert example["scores"]["best"] == [token in CUES for token in example["tokens"]]
    assert (
        "None of these" in rank_methods(model, shortcut, texts, methods[:1], Options())["headline"]
    )


def test_the_recommendation_names_what_it_cannot_rank():
    def ranked(**precisions):
        return [
            {
                "method": name,
                "precision": {"mean": mean, "low": mean - 0.04, "high": mean + 0.04, "n": 50},
            }
            for name, mean in precisions.items()
        ]

    close = _recommendation(ranked(loo=0.9, ig=0.83, attention=0.81))
    assert close["advice"].endswith(
        "too few to rank integrated gradients lower. Attention finds 81%."
    )
    tied = _recommendation(ranked(loo=0.9, attention=0.9, ig=0.5))
    assert "they are tied" in tied["headline"] and tied["advice"].endswith('"loo,attention"`).')
    assert "recommended" not in _recommendation(ranked(ig=0.74))
