import pytest

import interp
from tests.constructed import keyword_texts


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
