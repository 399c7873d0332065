"""All of the explorer's state is visible, removable and in reach of the keyboard."""

import unicodedata

import pytest

import interp
from tests.browsers import needs_browser
from tests.constructed import BAD, GOOD, MARKER, constructed, keyword_texts
from tests.helpers import reading
from tests.test_browser import listed

pytestmark = needs_browser


@pytest.fixture(scope="module")
def marked(tmp_path_factory):
    """Text 0 has its marker twice. The last texts are copies."""
    rows = keyword_texts(40, marked=0.2)
    rows[0] = (f"{rows[0][0]} {MARKER}", 1)
    model = constructed(marker_shown=False)
    return interp.analyze(model, rows + rows[1:4], tmp_path_factory.mktemp("run"), methods="ig")


def filters(page):
    return [text.removesuffix(" ✕") for text in page.locator(".filter").all_inner_texts()]


def focused(page):
    return page.evaluate("document.activeElement.dataset.id ?? document.activeElement.id")


def holding(run, word):
    return [row for row, text in enumerate(run.examples["text"]) if word in text.split()]


def test_a_links_filter_is_named_and_can_be_removed_by_keyboard(visit, marked):
    page = visit(marked.page)
    page.locator("#cues a", has_text=MARKER).first.press("Enter")
    assert focused(page) == str(listed(page)[0])
    page.fill("#search", BAD)
    assert filters(page) == [f"texts with the cue “{MARKER}”", f"search: {BAD}"]
    assert len(listed(page)) == 8
    page.locator(".filter").first.press("Enter")
    assert filters(page) == [f"search: {BAD}"] and listed(page) == holding(marked, BAD)
    assert focused(page) == "0"


def test_a_cell_of_the_matrix_lists_as_many_texts_as_it_says(visit, marked):
    page = visit(marked.page)
    for cell in page.locator("#predictions td a").all():
        cell.click()
        assert len(listed(page)) == int(cell.inner_text())
    assert filters(page) == ["labelled positive, predicted positive"]


def test_an_empty_list_gives_its_cause_and_keeps_its_controls(visit, marked):
    page = visit(marked.page, "#result=wrong")
    assert page.inner_text("#nothing") == "No text passes the filter “result: wrong”."
    assert all(map(page.is_visible, ("#left", "#right", "#result", ".filter")))
    page = visit(marked.page, f"#class=0&search={GOOD}")
    assert f"at once: predicted negative; search: {GOOD}" in page.inner_text("#nothing")
    page.fill("#search", "nowhere")
    assert "whole words" in page.inner_text("#nothing")


def test_a_missed_word_is_the_one_occurrence_that_was_missed(visit, marked):
    page = visit(marked.page)
    page.locator(".verdict a", has_text=MARKER).click()
    position = marked.table("influence")["position"][0]
    assert page.inner_text("#link") == "Text 0" and page.locator(".passage mark").count() == 2
    assert page.locator(".current").first.get_attribute("data-at") == str(position)


def test_the_chosen_word_and_the_focus_travel(visit, marked):
    page = visit(marked.page, "#text=5")
    page.locator('.passage [data-at="7"]').first.click()
    page.select_option("#right", label="adversarial attention")
    page = visit(marked.page, page.get_attribute("#link", "href"))
    assert page.locator(".current").first.get_attribute("data-at") == "7"
    page.click('#rows a[data-id="6"]')
    assert page.locator(".current").count() == 0
    page.locator('nav a[href="#trust"]').press("Enter")
    assert focused(page) == "trust"


def test_a_search_finds_whole_words_of_the_whole_text(visit, model, tmp_path):
    texts = [
        "it won't do",
        "they won it",
        unicodedata.normalize("NFD", "un café"),
        "un café noir",
        "w1 " * 1_500 + "finale",
        "👩‍👩‍👧" * 5 + " hook " + "😀" * 90,
        "l'amour cafe",
    ]
    cut = reading(model, max_tokens=5)
    page = visit(interp.analyze(cut, texts, tmp_path / "a", sample=0).page)
    searches = {"won": [1], "won't": [0], "t": [], "café": [2, 3], texts[2]: [2, 3], "cafe": [6]}
    for search, found in (searches | {"finale": [4], "amour": [6], "hook": [5]}).items():
        page.fill("#search", search)
        assert listed(page) == found, search
    assert page.locator("#rows a span").evaluate("row => row.textContent.isWellFormed()")
    assert page.inner_text("#rows a span").startswith("…👩‍👩‍👧👩")
    stems = reading(model, tokenizer=lambda text: ["w1" for _ in text.split()[:5]])
    page = visit(interp.analyze(stems, texts, tmp_path / "b", sample=0).page, "#search=finale")
    assert listed(page) == [4]
