"""An open page, while real instances hand a domain over and their broker is lost."""

import json
from itertools import count

from playwright.sync_api import expect

from streamacc._wire.framing import partition_of
from tests.support.broker import HOST, Broker
from tests.support.daemon import Deployment, eventually
from tests.support.stream import batch
from tests.web.looking import on_first_screen, refresh

SIZES = {"width": 1280, "height": 720}, {"width": 390, "height": 760}
DOMAINS = [next(f"d{n}" for n in count() if partition_of(f"d{n}", 2) == p) for p in range(2)]


def address(instance, domain):
    return f"http://{HOST}:{instance.port}/?domain={domain}"


def owned(instance):
    return [
        record["domain"] for record in json.loads(instance.get("/api/v1/estimates")[1])["estimates"]
    ]


def refreshed_until(page, selector):
    def there():
        refresh(page)
        return page.locator(selector).count()

    eventually(there)
    for size in SIZES:
        page.set_viewport_size(size)
        on_first_screen(page.locator(selector))
    return page.locator(selector)


def charted_from(page):
    return refreshed_until(page, ".plot svg").get_attribute("aria-label")


def test_a_page_tells_of_a_move_which_keeps_the_history_and_then_of_a_lost_broker(page, tmp_path):
    page.context.clock.install()
    with (
        Broker(tmp_path / "kafka") as broker,
        Deployment(broker, tmp_path, kafka={"partitions": 2}) as deployment,
    ):
        first = deployment.start().ready()
        deployment.send([batch(500, domain) for domain in DOMAINS])
        tabs, starts = dict(zip(DOMAINS, (page, page.context.new_page()), strict=True)), {}
        for domain, tab in tabs.items():
            tab.goto(address(first, domain))
            starts[domain] = charted_from(tab)

        second = deployment.start().ready()
        (moved,) = eventually(lambda: owned(second))
        tab = tabs[moved]
        expect(refreshed_until(tab, "#missing")).to_contain_text("may have moved to another")
        expect(tab.locator(".classifiers")).to_have_count(0)
        tab.goto(address(second, moved))
        assert charted_from(tab) == starts[moved]

        broker.kill()
        expect(refreshed_until(tab, "#trouble")).to_contain_text("these figures may be old")
        expect(tab.locator("main.stale .classifiers")).to_be_visible()
