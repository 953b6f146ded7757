from dataclasses import replace

import pytest
from playwright.sync_api import expect

from streamacc._results import Audit, Audited, Drift, Notice
from streamacc._web.page import render_report
from tests.web.views import AWKWARD_NAMES, Daemon, estimate, figures, refusal, view

expect.set_options(timeout=30_000)

TROUBLED = estimate(
    "fraud",
    {
        "forest": figures(0.2, audited=Audited(0.21, (0.17, 0.26), 200)),
        "net": figures(0.12, drift=Drift(0.04, degraded=True, measures=("error", "recall"))),
        "rules": figures(0.1, drift=Drift(0.1, degraded=False)),
    },
    warnings=(
        Notice("dependent_classifiers", "They err together.", ("forest", "rules")),
        Notice("dependent_classifiers", "They err together.", ("net", "rules")),
    ),
    audit=Audit(labels=200, pending=3, confidence=0.9),
)


def headings(page):
    return page.locator("section h2 bdi").all_text_contents()


def test_domains_come_worst_first(page):
    shown = [
        estimate("calm", {"a": figures(0.01)}),
        estimate("noisy", {"a": figures(0.3)}),
        refusal("pair"),
        estimate("moved", warnings=(Notice("agreement_shifted", "agreement has changed"),)),
        TROUBLED,
    ]
    with Daemon([view(each) for each in shown]).served() as url:
        page.goto(url)
    assert headings(page) == ["fraud", "moved", "pair", "noisy", "calm"]
    badges = page.locator("#overview .badge").all_text_contents()
    assert badges == ["Degraded", "Agreement shifted", "Cannot tell", "No alarms", "No alarms"]
    page.get_by_role("link", name="calm").click()
    expect(page.locator("section").last).to_be_in_viewport()


def test_a_domain_shows_its_trouble_in_words_figures_and_pictures(page):
    second = refusal("fraud", method="ar", warnings=TROUBLED.warnings)
    with Daemon([view(TROUBLED, second)]).served() as url:
        page.goto(url)
    assert page.locator("section .notice").all_text_contents() == [
        "net has degraded in error and recall. Its baseline error is 4.0%.",
        "forest, rules: They err together. dependent_classifiers",
        "net, rules: They err together. dependent_classifiers",
        "By ar · No estimate: there are only two classifiers",
    ]
    rows = page.locator(".classifiers tbody tr")
    expect(rows.locator("th")).to_have_text(["net", "forest", "rules"])
    expect(rows.nth(1)).to_contain_text("21.0% 17.0%–26.0%")
    expect(page.get_by_title("net and rules agree on 79.2%")).to_have_text("79")
    expect(page.get_by_text("rests on agreement alone")).to_be_visible()

    band = page.locator("polygon").bounding_box()
    forest, net, rules = (line.bounding_box()["y"] for line in page.locator("polyline").all())
    assert band["y"] < forest < band["y"] + band["height"] < net < rules


def test_a_line_breaks_where_there_was_no_estimate(page):
    steady = view(estimate(classifiers={"bert": figures(0.1)}), minutes=4)
    history = [replace(p, errors={}) if n == 2 else p for n, p in enumerate(steady.history)]
    with Daemon([replace(steady, history=tuple(history))]).served() as url:
        page.goto(url)
    expect(page.locator("polyline")).to_have_count(2)


def test_awkward_names_stay_text_and_fit_a_phone(page):
    classifiers = dict.fromkeys(AWKWARD_NAMES, figures(0.1, drift=Drift(0.0, degraded=True)))
    shown = [
        view(estimate(n, classifiers, warnings=(Notice("x", n, (n,)),))) for n in AWKWARD_NAMES
    ]
    page.set_viewport_size({"width": 360, "height": 700})
    with Daemon(shown).served() as url:
        page.goto(url)
        assert sorted(headings(page)) == sorted(AWKWARD_NAMES)
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
        assert page.locator("main script, img").count() == 0
        for name in AWKWARD_NAMES:
            page.get_by_role("searchbox").fill(name)
            with page.expect_navigation():
                page.keyboard.press("Enter")
            assert headings(page) == [name]
            expect(page.get_by_role("searchbox")).to_have_value(name)


def test_a_thousand_domains_are_paged_and_can_be_searched(page):
    shown = [view(estimate(f"shop-{n}", {"a": figures(n / 4000)})) for n in range(1000)]
    with Daemon(shown).served() as url:
        page.goto(url)
        expect(page.get_by_text("1,000 domains")).to_be_visible()
        page.get_by_role("link", name="Next").click()
        expect(page.get_by_text("Page 2 of 40")).to_be_visible()
        assert headings(page) == [f"shop-{n}" for n in range(974, 949, -1)]
        page.goto(f"{url}/?domain=shop-42&page=nonsense")
        assert headings(page) == ["shop-42", *(f"shop-{n}" for n in range(429, 419, -1))]
        page.goto(f"{url}/?domain=bank")
        expect(page.get_by_text("No domain here has “bank”")).to_be_visible()


def test_the_page_refreshes_itself_and_says_when_it_cannot(page):
    daemon = Daemon(delay="joining the group")
    page.clock.install()
    with daemon.served() as url:
        page.goto(url)
        expect(page.get_by_text("Not ready: joining the group")).to_be_visible()
        page.get_by_role("searchbox").fill("half typed")
        daemon.shown, daemon.delay = [view(TROUBLED)], None
        page.clock.fast_forward(5000)
        expect(page.locator("h2")).to_contain_text("fraud")
        expect(page.get_by_role("searchbox")).to_have_value("half typed")
        expect(page.get_by_role("alert")).to_be_hidden()
    page.clock.fast_forward(5000)
    expect(page.get_by_role("alert")).to_contain_text("not answering")


def test_a_report_is_one_file_with_every_domain_beside_its_truth(page, tmp_path):
    views = {f"d{n}": view(estimate(f"d{n}"), minutes=0, truth={"rules": 0.234}) for n in range(30)}
    report = tmp_path / "report.html"
    report.write_text(render_report(views), encoding="utf-8")
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.goto(report.as_uri())
    assert requests == [report.as_uri()]
    assert len(headings(page)) == 30
    table = page.locator(".classifiers").first
    expect(table.locator("thead th").nth(2)).to_have_text("True error")
    expect(table.locator("tbody td").nth(1)).to_have_text("23.4%")
    bar, mark = (page.locator(f".track {part}").first.bounding_box() for part in "ib")
    assert (mark["x"] - bar["x"]) / bar["width"] == pytest.approx(0.234 / 0.2, abs=0.01)


@pytest.mark.parametrize("count", [0, 1, 200])
def test_every_classifier_has_a_row_however_many_there_are(count):
    classifiers = {f"c{n}": figures(n / 400) for n in range(count)}
    report = render_report({"wide": view(estimate("wide", classifiers))})
    assert all(f"<bdi>{name}</bdi>" in report for name in classifiers)
    assert report.count("<polyline") == min(count, 8)
