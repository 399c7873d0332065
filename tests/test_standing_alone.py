"""Every kind of page on a phone, in the dark, and on paper."""

import io
import re

import numpy as np
import pytest
from PIL import Image

import interp
from tests.browsers import PHONE, chromium_only, needs_browser
from tests.helpers import model_of, plain_model
from tests.test_planting import planted
from tests.test_report import benchmark_file

pytestmark = needs_browser
KINDS = ("run", "comparison", "explanations", "planted", "benchmarks")
LONG = "w1 w2 " * 300 + "w3"


@pytest.fixture(scope="module")
def pages(run, model, labelled, tmp_path_factory):
    folder = tmp_path_factory.mktemp("pages")
    other = model_of(plain_model(1), "other")
    second = interp.analyze(other, [*labelled, (LONG, 0)], folder / "second", sample=0)
    (folder / "one.html").write_text(interp.explain(model, LONG).to_html(), "utf-8")
    planted("token", folder / "planted")
    timings = benchmark_file(folder / "timings.json", 2)
    return {
        "run": run.page,
        "long": second.page,
        "comparison": interp.write_report(run, second, out=folder / "both").page,
        "explanations": folder / "one.html",
        "planted": folder / "planted" / "report.html",
        "benchmarks": interp.write_benchmark_report(timings, out=folder / "bench").page,
    }


def each(page, selector, expression):
    return page.locator(selector).evaluate_all(f"parts => parts.map(part => {expression})")


@pytest.mark.parametrize("kind", KINDS)
def test_a_phone_can_read_it_and_is_told_what_scrolls(visit, pages, kind):
    page = visit(pages[kind], size=PHONE)
    each(page, "details", "part.open = true")
    page.evaluate("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))")
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
    hint = "getComputedStyle(part, '::before').content.includes('Scroll')"
    assert all(each(page, ".scroll", f"part.scrollWidth <= part.clientWidth + 1 || {hint}"))
    # Type of 10 points, in a picture of 150 dots an inch.
    assert (
        min(each(page, "img", "10 / 72 * 150 * part.width / part.naturalWidth"), default=10) >= 10
    )


@pytest.mark.parametrize("kind", ["run", "comparison", "planted", "benchmarks"])
def test_each_figure_is_described(pages, kind):
    descriptions = re.findall(r'<img [^>]* alt="([^"]*)"', pages[kind].read_text("utf-8"))
    assert descriptions and all(
        len(text.split()) > 8 and "nan" not in text.split() for text in descriptions
    )


@chromium_only
@pytest.mark.parametrize("kind", KINDS)
def test_the_dark_theme_leaves_nothing_white(visit, pages, kind):
    page = visit(pages[kind])
    for scheme, is_dark in (("light", False), ("dark", True)):
        page.emulate_media(color_scheme=scheme)
        picture = np.asarray(Image.open(io.BytesIO(page.screenshot(full_page=True))).convert("L"))
        assert ((picture > 220).mean() < 0.05) == is_dark


@chromium_only
def test_paper_gets_the_shades_the_whole_text_and_every_table(visit, pages):
    page = visit(pages["long"], "#text=80", {"width": 720, "height": 900})
    page.emulate_media(media="print", color_scheme="dark")
    assert each(page, ".passage", "part.scrollHeight - part.clientHeight") == [0, 0]
    assert {*each(page, ".passage span", "getComputedStyle(part).printColorAdjust")} == {"exact"}
    assert each(page, "html", "getComputedStyle(part).backgroundColor") == ["rgb(255, 255, 255)"]
    for kind in ("run", "comparison", "benchmarks"):
        page = visit(pages[kind], size={"width": 720, "height": 900})
        assert all(each(page, "table", "part.checkVisibility() && part.offsetWidth <= 720"))


def test_printing_unfolds_the_tables_and_folds_them_again(visit, pages):
    page = visit(pages["run"])
    for event, is_open in (("beforeprint", True), ("afterprint", False)):
        page.evaluate(f"dispatchEvent(new Event('{event}'))")
        assert each(page, "details", "part.open") == [is_open] * 11
