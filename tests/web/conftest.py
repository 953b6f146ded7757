import pytest
from playwright.sync_api import sync_playwright

from tests.support.programs import require


@pytest.fixture(scope="module")
def browser():
    chromium = require("chromium")
    with sync_playwright() as playwright:
        flags = ["--disable-gpu", "--disable-quic"]
        yield playwright.chromium.launch(executable_path=chromium, args=flags)


@pytest.fixture
def page(browser):
    """A tab, in which any uncaught error fails the test."""
    errors = []
    with browser.new_context() as context:
        context.on("weberror", lambda failure: errors.append(failure.error))
        yield context.new_page()
    assert not errors


@pytest.fixture(params=[(1280, 720), (390, 720)], ids=["laptop", "phone"])
def screen(request, page):
    """That tab, at each size in turn."""
    width, height = request.param
    page.set_viewport_size({"width": width, "height": height})
    return page
