"""Drives the pages in headless Chromium."""

import shutil
from dataclasses import replace

import pytest

import interp
from tests.helpers import model_of, plain_model

CHROMIUM = (
    shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
)
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="Chromium is not installed")

AS_TYPED = [
    "w1 </script><script>alert(1)</script>",
    "<img src=x onerror=alert(1)> &amp; <unk>",
    "{{ 7*7 }} {% raw %} ${x}",
    "w2 😀 👩‍👩‍👧",
    "مرحبا بالعالم w3 שלום",
]


@pytest.fixture(scope="module")
def browser():
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=CHROMIUM,
            args=["--disable-background-networking", "--disable-component-update"],
        )


@pytest.fixture
def visit(browser):
    """Fails the test on any console message, dialog or request."""
    page, trouble = browser.new_page(), []
    for event in ("console", "pageerror", "dialog"):
        page.on(event, lambda what: trouble.append(what))
    page.on(
        "request",
        lambda request: request.url.startswith(("file:", "data:")) or trouble.append(request),
    )

    def visit(path, link=""):
        page.goto("about:blank")
        page.goto(path.as_uri() + link)
        page.wait_for_selector("#explorer[data-ready]")
        return page

    yield visit
    page.close()
    assert not trouble


def listed(page):
    return [int(row.get_attribute("data-id")) for row in page.locator("#rows a").all()]


def test_search_filter_and_sort(visit, run):
    page, texts = visit(run.page), run.examples
    page.click("#more")
    assert listed(page) == list(range(80))
    page.fill("#search", "W17")
    assert listed(page) == texts.index[texts["text"].str.contains("w17")].tolist()
    page.fill("#search", "nowhere")
    assert page.is_visible("#nothing")
    page.fill("#search", "")
    page.select_option("#class", label="positive")
    page.select_option("#result", "correct")
    page.select_option("#sort", label="longest")
    chosen = texts.query("prediction == 1 and label == 1")
    assert (
        listed(page) == chosen.sort_values("length", ascending=False, kind="stable").index.tolist()
    )
    page.click("#mistakes")
    assert listed(page)[0] == texts.query("prediction != label")["confidence"].idxmax()
    page.click("#disagreements")
    taus = run.tables.pair("attention", "ig")["kendall"]
    assert taus[listed(page)[0]] == pytest.approx(taus.min())


def test_methods_values_and_links(visit, run):
    example = int(run.examples.query("sampled and length > 3")["example"].iloc[1])
    tokens, page = run.tables.tokens_of([example]), visit(run.page)
    page.click(f'#rows a[data-id="{example}"]')
    page.select_option("#left", label="adversarial attention")
    page.select_option("#right", label="leave-one-out")
    page = visit(run.page, page.get_attribute("#link", "href"))
    assert page.inner_text("#link") == f"Text {example}"
    for side, column in enumerate(["adversarial", "loo"]):
        shown = [
            float(word.get_attribute("title"))
            for word in page.locator(".passage").nth(side).locator("span").all()
        ]
        assert shown == pytest.approx(tokens[column].tolist(), rel=0.01, abs=1e-6)
    assert "supports positive" in page.locator(".legend").nth(1).inner_text()
    page.locator(".passage").first.focus()
    page.keyboard.press("ArrowRight")
    assert page.inner_text("#readout").startswith(tokens["token"][1] + " · adversarial attention")
    page.locator(".passage span").nth(2).hover()
    assert page.inner_text("#readout").startswith(tokens["token"][2] + " ·")


def test_texts_and_names_show_as_typed(visit, model, tmp_path):
    name = "<i>{{name}}</i>"
    runs = [
        interp.analyze(
            replace(each, name=name + each.name, classes=("</script>", "$a$")),
            AS_TYPED,
            tmp_path / each.name,
            methods="ig",
        )
        for each in (model, model_of(plain_model(1), "other"))
    ]
    for path in (runs[0].page, interp.write_report(*runs, out=tmp_path / "both").page):
        for number, text in enumerate(AS_TYPED):
            page = visit(path, f"#text={number}")
            assert page.locator(".passage").all_text_contents() == [text, text]
        assert name in page.inner_text("body") and "</script>" in page.inner_text("#class")


def test_a_phone_needs_no_sideways_scrolling_of_the_page(visit, run):
    page = visit(run.page)
    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_a_cue_and_a_confusion_open_their_texts(visit, run):
    page, texts = visit(run.page), run.examples
    page.click("#cues a >> nth=0")
    page.wait_for_selector("#count a")
    phrase = page.inner_text("#cues a >> nth=0")
    holders = texts[~texts["copy"] & texts["text"].str.contains(rf"\b{phrase}\b")]
    assert listed(page) == holders.index.tolist()
    page.click("#count a")
    page.click("#predictions a[href='#label=0&predicted=1']")
    page.wait_for_selector("#count a")
    assert listed(page) == texts.query("label == 0 and prediction == 1").index.tolist()
