"""The list of domains."""

import random
from urllib.parse import urlsplit

from playwright.sync_api import expect

from streamacc._results import Notice
from tests.web.looking import fits_sideways, listed, on_first_screen, refresh
from tests.web.views import Daemon, estimate, figures, incident, refusal, segmented, view


def shops(count, seed=0):
    """Their errors, and so their ranks, differ with the seed."""
    errors = random.Random(seed).sample(range(count), count)
    each = (estimate(f"shop-{n}", {"a": figures(e / 9000)}) for n, e in enumerate(errors))
    return [view(shop, minutes=0) for shop in each]


def test_trouble_is_on_the_first_screen_of_300_and_can_be_filtered(screen):
    moved = estimate("moved", warnings=(Notice("agreement_shifted", "agreement has changed"),))
    noisy = estimate("noisy", {"a": figures(0.3)})
    troubled = [*map(view, (noisy, refusal("pair"), moved, segmented())), incident()]
    with Daemon(shops(295) + troubled).served() as url:
        screen.goto(url)
        assert listed(screen)[:5] == ["fraud", "reviews", "moved", "pair", "noisy"]
        badges = screen.locator("#overview .badge")
        words = ["Degraded", "Segment degraded", "Agreement shifted", "Cannot tell", "No alarms"]
        assert badges.all_text_contents()[:5] == words
        on_first_screen(badges.nth(4))
        assert fits_sideways(screen)
        screen.get_by_role("link", name="Cannot tell · 1").click()
        expect(screen.locator("#overview tbody th")).to_have_text(["pair"])


def test_a_copied_link_leads_to_the_same_domain_when_the_ranks_have_changed(page):
    daemon = Daemon(shops(300))
    with daemon.served() as url:
        page.goto(url)
        name = listed(page)[17]
        link = page.locator("#overview tbody a").nth(17).evaluate("link => link.href")
        daemon.shown = shops(300, seed=1)
        page.goto(link)
    expect(page.locator("h2 bdi")).to_have_text(name)
    assert urlsplit(link).query == f"domain={name}"


def test_nothing_moves_under_the_reader_until_they_ask(screen):
    daemon = Daemon(shops(300))
    screen.clock.install()
    with daemon.served() as url:
        screen.goto(url)
        before = listed(screen)
        link = screen.locator("#overview tbody a").nth(150)
        link.focus()
        place = link.bounding_box()
        daemon.shown = shops(300, seed=1)
        refresh(screen)
        assert (listed(screen), link.bounding_box()) == (before, place)
        expect(link).to_be_focused()
        expect(screen.locator("#reordered")).to_be_hidden()

        daemon.shown = [incident("shop-7"), *shops(300)[8:], view(estimate("new"))]
        refresh(screen)
        assert listed(screen) == [*before, "new"]
        expect(screen.locator(".gone")).to_have_count(7)
        on_first_screen(screen.get_by_role("button", name="Sort it again")).click()
        expect(screen.locator("#overview tbody th").first).to_have_text("shop-7")


def test_paging_shows_every_domain_once_however_the_ranks_change(page):
    daemon, seen = Daemon(shops(1100)), []
    with daemon.served() as url:
        page.goto(url)
        expect(page.get_by_text("The worst 500 of 1,100")).to_be_visible()
        for seed, words in enumerate(["See them all, by name", "Next", "Next"]):
            daemon.shown = shops(1100, seed + 1)
            with page.expect_navigation():
                page.locator("#pages").get_by_text(words).click()
            seen += listed(page)
    assert seen == sorted(f"shop-{n}" for n in range(1100))


def test_a_search_ignores_accents_case_and_outer_spaces_and_long_names_are_whole(screen):
    names = [f"détection-de-fraude-sur-les-paiements-par-carte-{end}" for end in ("eu", "us")]
    with Daemon([view(estimate(name)) for name in (*names, "spam")]).served() as url:
        screen.goto(url)
        screen.get_by_role("searchbox").fill("Detection ")
        with screen.expect_navigation():
            screen.keyboard.press("Enter")
        assert listed(screen) == names
        cut = "cells => cells.some(cell => cell.scrollWidth > cell.clientWidth)"
        assert not screen.locator("#overview tbody th").evaluate_all(cut)
        screen.goto(f"{url}/?domain=fraude&page=nonsense")
        assert listed(screen) == names
        screen.goto(f"{url}/?q=bank")
        expect(screen.get_by_text("No domain here has “bank”")).to_be_visible()


def test_the_first_domain_appears_by_itself_and_typing_is_kept(page):
    daemon = Daemon(delay="joining the group")
    page.clock.install()
    with daemon.served() as url:
        page.goto(url)
        expect(page.get_by_text("Not ready: joining the group")).to_be_visible()
        page.get_by_role("searchbox").fill("half typed")
        daemon.shown, daemon.delay = [incident()], None
        refresh(page)
        daemon.shown = [incident(), incident("other")]
        refresh(page)
    expect(page.locator("h2 bdi")).to_have_text("fraud")
    expect(page.get_by_role("searchbox")).to_have_value("half typed")
    expect(page.locator("#trouble, #lost:visible")).to_have_count(0)
