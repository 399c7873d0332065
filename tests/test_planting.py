import pytest

import interp
from tests.constructed import keyword_texts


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
