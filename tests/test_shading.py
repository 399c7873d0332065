"""How a text is shaded and set, in figures and in the page of explanations."""

import re
from dataclasses import replace

import bidi
import numpy as np
import pytest

import interp
from interp.report import palette
from interp.report.figures.tokens import heat_maps, word_matrix
from interp.report.passages import Passage


def drawn(text):
    """The strings of a figure's last line from left to right, with the text cut as `words` is."""
    tokens = re.findall(r"\w+|\S", text)
    scores = {"attention": np.linspace(0.1, 1, len(tokens))}
    sides, unknown = palette.Sides(("", "")), np.zeros(len(tokens), bool)
    texts = (
        heat_maps([Passage("", text, tokens, scores, frozenset(), sides, unknown)]).axes[0].texts
    )
    line = [each for each in texts if each.get_position()[1] == texts[-1].get_position()[1]]
    return [each.get_text() for each in sorted(line, key=lambda each: each.get_position()[0])]


@pytest.mark.parametrize(
    "text,expected",
    [
        ("שלום עולם", ["עולם", "שלום"]),
        ("ציון 2/10", ["2", "/", "10", "ציון"]),
        ("ציון 3.5 רע", ["רע", "3", ".", "5", "ציון"]),
        ("סרט very bad רע", ["רע", "very", "bad", "סרט"]),
        ("say שלום עולם now", ["say", "עולם", "שלום", "now"]),
        ("فِيلْمٌ جَمِيلٌ", ["جَمِيلٌ", "فِيلْمٌ"]),
        ("👩\u200d👧 \U000e0fff x", ["👩\u200d👧", "\U000e0fff", "x"]),
    ],
)
def test_a_figure_keeps_numbers_words_and_vowel_marks_in_order(text, expected):
    assert drawn(text) == expected


@pytest.mark.parametrize("seed", range(20))
def test_mixed_directions_are_set_as_a_second_implementation_sets_them(seed):
    parts = ["שלום", "רע", "جميل", "good", "a", "12", "7", " ", " ", " ", ",", ".", "/", "-", "%"]
    text = " ".join(
        "".join(["רע", *np.random.default_rng(seed).choice(parts, 12)][seed % 2 :]).split()
    )
    shown = "".join(map(bidi.get_display, drawn(text))).replace("\u200f", "")
    assert shown == bidi.get_display(text).replace(" ", "")


@pytest.fixture(scope="module")
def one_of_each():
    found = interp.explain(interp.load("toy-bilstm"), ["sorry i hate you", "i love you"])
    assert [each.prediction for each in found] == [0, 1]
    return found


def test_with_two_classes_a_colour_keeps_its_class(one_of_each):
    for text in one_of_each:
        towards_positive = text.scores["ig"] * (1 if text.explained else -1) > 0
        assert [word.colour == palette.BLUE for word in text.passage.words("ig")] == [
            *towards_positive
        ]
        legend = {label.split()[-1]: colour for label, colour in text.passage.legend("ig")}
        assert legend == {"positive": palette.BLUE, "negative": palette.ORANGE}
    sheet = word_matrix([text.passage for text in one_of_each])
    values, negative = sheet.axes[1].collections[0].get_array(), one_of_each[0].scores["ig"]
    np.testing.assert_allclose(values[0, : len(negative)], -negative)
    assert "supports positive" in sheet.characters()


def test_the_page_of_explanations_stands_alone(model):
    named = replace(model, name="my <model>")
    results = interp.explain(named, "w1 w2 w3 w4 w5 w6 w7", steps=1, tolerance=1e-6)
    page = results.to_html().partition("<body>")[2]
    assert re.search(r"<h1>.*my &lt;model&gt;", page) and "Purple is" in page
    assert re.search(r'class="caution".*not converged', page)
    assert page.index("Top words") < page.index("estimated error")
    cells = [float(each.replace("−", "-")) for each in re.findall(r"<td>(.*?)</td>", page)]
    expected = results[0].to_frame()[["attention", "ig"]].to_numpy().ravel()
    np.testing.assert_allclose(cells, expected, rtol=0.006)
    assert 'class="caution"' not in interp.explain(model, "w1 w2").to_html()
