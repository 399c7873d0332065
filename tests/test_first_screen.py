"""The evidence beside the verdict, and the order of what follows it."""

import re

import numpy as np
import pytest

from interp.report import examples
from interp.report.pictures import _excerpt
from interp.report.view import View


def judged(run):
    return run.table("influence").query("counted").set_index("example")


def test_the_typical_text_and_the_worst_blind_spot(tampered_run):
    typical, worst = examples.first_screen(View(tampered_run.summary, tampered_run.tables))
    rows = judged(tampered_run)
    recalls = rows["recall"].drop(worst.example)
    assert abs((recalls < recalls[typical.example]).sum() - len(recalls) / 2) <= 1
    blind = rows[rows["blind_spot"] == 1]
    assert len(blind) > 1 and worst.heading == f"The worst of {len(blind)} blind spots"
    gravest = blind[blind["flips"] == blind["flips"].max()]
    assert worst.example == gravest["change"].idxmax()
    for method in ("attention", "ig"):
        words = worst.picture.shown_words(method)
        (marked,) = [word for word in words if word.is_marked]
        word = marked.text.lower()
        assert word == rows["word"][worst.example] and f"“{word}”" in worst.note
        assert len(words) == examples.FIRST_SCREEN_TOKENS < len(worst.picture.tokens)
        whole = tampered_run.tokens.query("example == @worst.example")[method].to_numpy()
        own = whole[rows["position"][worst.example]]
        assert marked.strength == pytest.approx(abs(own) / abs(whole).max(), abs=1e-3)


def test_the_examples_to_print_are_at_the_quartiles(tampered_run):
    chosen = examples.representative(View(tampered_run.summary, tampered_run.tables))
    recalls = judged(tampered_run)["recall"]
    below = [(recalls < recalls[each.example]).mean() for each in chosen]
    np.testing.assert_allclose(below, [0.25, 0.5, 0.75], atol=1.5 / len(recalls))


@pytest.mark.parametrize("peak", [0, 3, 50, 97, 99])
def test_an_excerpt_holds_the_strongest_shade_or_the_marked_word(peak):
    scores = np.random.default_rng(peak).random(100) / 50
    scores[peak] = 1
    around_the_mark = _excerpt([scores], 20, 99 - peak)
    assert peak in _excerpt([scores], 20, None) and 99 - peak in around_the_mark
    assert len(around_the_mark) == 20 and set(around_the_mark) <= set(range(100))


def test_the_sections_are_in_the_readers_order(tampered_run):
    sections = re.findall(r'<section id="(\w+)"( class="folded")?', tampered_run.page.read_text())
    assert [name for name, folded in sections if not folded][:3] == [
        "influence",
        "explorer",
        "predictions",
    ]
    assert {"agreement", "randomisation", "trust"} < {name for name, folded in sections if folded}
    assert sections[-1][0] == "terms"


def test_the_first_screen_in_a_browser(tampered_run, visit):
    page = visit(tampered_run.page)
    page.set_viewport_size({"width": 1280, "height": 900})
    for excerpt in page.locator(".excerpt").all():
        box = excerpt.bounding_box()
        assert box["y"] + box["height"] < 900

    recall, scale = tampered_run.verdict["recall"], page.locator(".scale .bar").first
    partly, dot, interval = (
        scale.locator(each).bounding_box() for each in (".partly", ".mean", ".interval")
    )

    def value_at(x):
        return 0.25 + (0.6 - 0.25) * (x - partly["x"]) / partly["width"]

    places = dot["x"] + dot["width"] / 2, interval["x"], interval["x"] + interval["width"]
    expected = [recall[key] for key in ("mean", "low", "high")]
    np.testing.assert_allclose([value_at(x) for x in places], expected, atol=0.01)

    worst = examples.first_screen(View(tampered_run.summary, tampered_run.tables))[1]
    page.get_by_text("The worst of").click()
    page.wait_for_function(f"location.hash.includes('text={worst.example}')")
    assert page.locator("#explorer").bounding_box()["y"] < 450
    assert not page.locator("#agreement table").first.is_visible()
    page.locator('nav a[href="#agreement"]').click()
    assert page.locator("#agreement table").first.is_visible()
