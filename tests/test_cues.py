"""Cues, from scores that are given by hand."""

import pandas as pd
import pytest

import interp
from tests.helpers import WORDS, reading

pytestmark = pytest.mark.usefixtures("no_report")


def cues_of(model, texts, pushes, folder, **options):
    """`pushes` has each word's score for the class `positive`."""

    class Pushes:
        name, signed, costly = "pushes", True, False

        def __call__(self, cases):
            return [[pushes.get(token, 0) for token in tokens] for tokens in cases.tokens]

    options = {"methods": [Pushes()], "sample": 0, "target_class": "positive"} | options
    run = interp.analyze(model, texts, folder, **options)
    return run.cues.set_index("phrase"), run


def among_others(*phrases, count=3):
    """Each phrase so often, between words that differ from text to text."""
    return [f"w{at + 10} {phrase} w{at + 20}" for phrase in phrases for at in range(count)]


def test_strength_and_side(model, tmp_path):
    texts = [*among_others("w1 w9 w1", "w2"), *among_others("w3", "odd", count=2), "w9", "odd w2"]
    pushes = {"w1": 2, "w2": -1, "w3": 9, "odd": 9}
    cues, run = cues_of(model, [(text, 1) for text in texts], pushes, tmp_path)
    # w3 is too rare, and odd is unknown. The phrase stands for its word, which it always holds.
    assert cues["class"].to_dict() == {"w1 w9 w1": "positive", "w2": "negative"}
    assert cues["attribution"].tolist() == [12, 4] and cues["texts"].tolist() == [3, 4]
    doubt = 10 + len(texts) / 200
    assert cues["strength"].tolist() == pytest.approx([12 / (3 + doubt), 4 / (4 + doubt)], 1e-5)
    assert list(cues["examples"]["w2"]) == [3, 4, 5, 11]
    right, holds = run.examples["correct"], run.examples.index.isin([3, 4, 5, 11])
    expected = right[holds].mean(), right[~holds].mean()
    assert (*cues.loc["w2", ["accuracy", "accuracy_elsewhere"]],) == pytest.approx(expected, 1e-5)


@pytest.mark.parametrize(
    "alone,push,expected",
    [
        (3, 0, {"w1 w2"}),  # Half of w2's occurrences are in the phrase.
        (4, 0, {"w1"}),
        (4, 1, {"w1 w2", "w2"}),  # It gives a quarter of the phrase's push.
        (4, 0.9, {"w1", "w2"}),
    ],
)
def test_an_end_word_must_belong_to_its_phrase(alone, push, expected, model, tmp_path):
    texts = among_others("w1 w2") + among_others("w2", count=alone)
    assert set(cues_of(model, texts, {"w1": 3, "w2": push}, tmp_path)[0].index) == expected


def test_a_word_stays_if_it_often_stands_outside_its_phrase(model, tmp_path):
    texts = among_others("w1 w2") + among_others("w1", count=2)
    assert set(cues_of(model, texts, {"w1": 1, "w2": 1}, tmp_path)[0].index) == {"w1 w2", "w1"}


def test_no_phrase_spans_two_texts_or_ends_in_a_mark(model, tmp_path):
    marked = reading(model, vocabulary=interp.vocabulary([*WORDS[:-1], "!"]))
    texts = [f"w2 w{at} w1" for at in range(10, 16)] + among_others("w3 !")
    pushes = {"w1": 1, "w2": 1, "w3": 1, "!": 1}
    assert set(cues_of(marked, texts, pushes, tmp_path)[0].index) == {"w1", "w2", "w3", "!"}


def test_the_summary_has_the_strongest_of_the_table(model, tmp_path):
    texts = [f"w{word} odd{at}" for word in range(14) for at in range(3)]
    texts = [text + " x" * at for at, text in enumerate(texts)]
    cues, run = cues_of(model, texts, {f"w{word}": word + 1 for word in range(14)}, tmp_path)
    assert cues.index.tolist() == [f"w{word}" for word in range(13, -1, -1)]
    shown = pd.DataFrame(run.summary["cues"]["strongest"])
    assert shown["phrase"].tolist() == cues.index[:10].tolist()


def test_the_cues_of_a_model_of_characters_have_no_spaces(model, tmp_path):
    letters = interp.vocabulary([*WORDS[:2], *"abcdefghijklmnopqrstuvwxyz01"])
    spelled = reading(model, vocabulary=letters, tokenizer=list)
    cues, _ = cues_of(spelled, ["cabd", "eabf", "gabh", "ba"], {"a": 1, "b": 1}, tmp_path)
    assert cues.index.tolist() == ["ab"] and cues["texts"].tolist() == [3]


def test_the_pieces_of_a_long_phrase_give_way_to_it(model, tmp_path):
    pushes = {"w1": 1, "w2": 1, "w3": 1}
    cues, _ = cues_of(model, among_others("w1 w2 w3"), pushes, tmp_path)
    assert cues.index.tolist() == ["w1 w2 w3"]
