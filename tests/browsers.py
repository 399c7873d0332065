"""Fixtures that drive pages in headless Chromium or, with INTERP_TEST_BROWSER=firefox, Firefox."""

import os
import shutil

import pytest

IS_FIREFOX = os.environ.get("INTERP_TEST_BROWSER") == "firefox"
NAMES = (
    ("firefox", "firefox-esr") if IS_FIREFOX else ("chromium", "chromium-browser", "google-chrome")
)
PROGRAM = next(filter(None, map(shutil.which, NAMES)), None)
LAPTOP, PHONE = {"width": 1280, "height": 720}, {"width": 360, "height": 700}

needs_browser = pytest.mark.skipif(not PROGRAM, reason=f"{NAMES[0]} is not installed")
chromium_only = pytest.mark.skipif(IS_FIREFOX, reason="Playwright cannot do this in Firefox")


@pytest.fixture(scope="module")
def browser():
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        if IS_FIREFOX:
            yield playwright.firefox.launch(channel="moz-firefox", executable_path=PROGRAM)
        else:
            quiet = ["--disable-background-networking", "--disable-component-update"]
            yield playwright.chromium.launch(executable_path=PROGRAM, args=quiet)


@pytest.fixture
def visit(browser):
    """Fails the test on any console message, dialog or request."""
    page, trouble = browser.new_page(), []
    page.set_default_timeout(10_000)
    for event in ("console", "pageerror", "dialog"):
        page.on(event, lambda what: trouble.append(what))
    page.on(
        "request",
        lambda request: request.url.startswith(("file:", "data:")) or trouble.append(request),
    )

    def visit(path, link="", size=LAPTOP):
        page.goto("about:blank")
        page.set_viewport_size(size)
        page.goto(path.as_uri() + link)
        return ready(page)

    yield visit
    page.close()
    assert not trouble


def ready(page):
    page.wait_for_selector("#explorer:not([data-ready])", state="detached")
    return page


def is_on_screen(page, selector):
    """Whether its first line is in the window, with nothing over it."""
    return page.locator(selector).first.evaluate(
        """(part) => {
            const box = part.getClientRects()[0];
            return part.contains(document.elementFromPoint(box.left + 3, box.top + 8));
        }"""
    )
