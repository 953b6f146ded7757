"""What a reader can see in a browser's tab."""

from playwright.sync_api import expect

from tests.support.daemon import eventually

expect.set_options(timeout=30_000)


def on_first_screen(locator):
    expect(locator).to_be_in_viewport(ratio=0.99)
    return locator


def fits_sideways(page):
    return page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"]


def listed(page):
    return page.locator("#overview tbody th").all_text_contents()


def table(page):
    """The first table of classifiers: their cells by heading, in the order shown."""
    rows = (
        page.locator(".classifiers")
        .first.locator("tr")
        .evaluate_all(
            """rows => rows.map(row => [...row.querySelectorAll("th, .number")]
            .map(cell => cell.textContent.trim().replace(/\\s+/g, " ")))"""
        )
    )
    (_, *headings), *rows = rows
    return {name: dict(zip(headings, cells, strict=True)) for name, *cells in rows}


def refresh(page):
    """Lets the page refresh once. Its clock must have been installed before it was opened."""
    page.evaluate("""() => {
        const schedule = window.setTimeout;
        window.refreshed = false;
        window.setTimeout = (task, delay) => {
            if (task === refresh) [window.refreshed, window.setTimeout] = [true, schedule];
            return schedule(task, delay);
        };
    }""")
    page.clock.fast_forward(5000)
    eventually(lambda: page.evaluate("window.refreshed"), patience=30)
