"""A domain's page, as someone who has been paged reads it."""

import re
import shlex
from dataclasses import replace

import pytest
from msgspec.structs import replace as changed
from playwright.sync_api import expect

from streamacc._results import Audited, Drift, Notice, Versus
from tests.web import views
from tests.web.looking import fits_sideways, listed, on_first_screen, refresh, table
from tests.web.views import AWKWARD_NAMES, Daemon, ago, estimate, figures, refusal, view


def show(page, *shown, query=""):
    with Daemon(list(shown)).served() as url:
        page.goto(f"{url}/{query}")


def test_the_first_screen_says_what_changed_from_what_since_when_and_what_to_do(screen):
    show(screen, views.incident())
    claim = on_first_screen(screen.locator(".claim"))
    expect(claim).to_have_text(
        "bert's error rose from 3.0% to 19.4%, by labels, since 11:20:00 UTC"
    )
    on_first_screen(screen.get_by_text("Raised 40 min ago. Its recall fell from 97.0% to 80.6%."))
    on_first_screen(screen.get_by_text("streamacc reset-baseline -c config.yaml fraud"))
    expect(screen.locator(".plot")).to_be_in_viewport()
    assert fits_sideways(screen)

    ticks = screen.locator(".ticks span:visible").all_text_contents()
    assert len(ticks) > 3
    assert (ticks[0], ticks[-1]) == ("06:00", "12:00")
    plot, mark = (screen.locator(part).bounding_box() for part in (".plot", ".since"))
    assert (mark["x"] - plot["x"]) / plot["width"] == pytest.approx(1 - 40 / 360, abs=0.01)


def test_the_present_leads_and_the_week_s_audit_states_its_period(screen):
    show(screen, views.incident())
    assert list(table(screen)) == ["bert", "rules", "gbdt"]
    assert list(table(screen)["bert"].items())[:2] == [
        ("Error (calibrated) by fresh labels", "19.4% 15.0–24.0%"),
        ("Precision", "80.6%"),
    ]
    assert table(screen)["bert"]["Audited error by audit, over 7 days"] == "3.4% 2.0–5.0%"
    show(screen, views.incident(), view(estimate()))
    row = screen.locator("#overview tbody tr").first
    expect(row).to_contain_text("bert's error rose from 3.0% to 19.4%, by labels")
    expect(row).not_to_contain_text("3.4%")


def test_every_figure_follows_an_audit_that_contradicts_the_estimate(screen):
    audited = Audited(0.21, (0.17, 0.26), 200, precision=0.7, recall=0.64)
    warning = Notice("audit_contradicts_estimate", "True labels rule it out.", ("bert",))
    classifiers = {"bert": figures(0.03, audited=audited)}
    show(screen, view(estimate("spam", classifiers, warnings=(warning,), audit=views.WEEK_S_AUDIT)))
    assert list(table(screen)["bert"].items()) == [
        ("Audited error by audit, over 7 days", "21.0% 17.0–26.0%"),
        ("Precision", "70.0%"),
        ("Recall", "64.0%"),
        ("Error (auto) by agreement", "3.0%"),
    ]
    on_first_screen(screen.locator(".alarm").get_by_text("Audit disagrees"))


def test_a_rise_that_the_audit_finds_worse_still_says_so(page):
    bert = figures(0.12, audited=Audited(0.25, (0.2, 0.3), 200), drift=Drift(0.02, degraded=True))
    warnings = (Notice("audit_contradicts_estimate", "", ("bert",)),)
    shown = view(estimate("ads", {"bert": bert}, warnings=warnings, audit=views.WEEK_S_AUDIT))
    show(page, shown)
    expect(page.locator("#degraded")).to_contain_text("By audit, over 7 days, its error is 25.0%.")


def test_the_chart_keeps_the_version_that_was_replaced(page):
    old, new = (view(estimate(classifiers={f"m@{n}": figures(n / 10)})) for n in (1, 2))
    show(page, replace(new, history=old.history[:30] + new.history[30:]))
    expect(page.locator(".legend bdi")).to_have_text(["m@1", "m@2"])


def test_the_chart_has_the_whole_day_on_request(page):
    with Daemon([views.incident()]).served() as url:
        page.goto(url)
        page.get_by_role("link", name="24h").click()
        expect(page.locator(".ticks")).to_contain_text("Mar 02")


def test_a_line_lies_in_its_interval_and_breaks_where_there_was_no_estimate(page):
    steady = view(estimate(classifiers={"bert": figures(0.1, interval=(0.08, 0.12))}), minutes=4)
    history = [replace(p, errors={}) if n == 2 else p for n, p in enumerate(steady.history)]
    show(page, replace(steady, history=history))
    expect(page.locator("polyline")).to_have_count(2)
    band, line = (page.locator(shape).first.bounding_box() for shape in ("polygon", "polyline"))
    assert (line["y"] + line["height"] / 2 - band["y"]) / band["height"] == pytest.approx(0.5, 0.1)


def test_a_challenger_s_verdict_is_on_the_first_screen(screen):
    contest = views.contest()
    show(screen, view(contest, refusal("churn")))
    verdict = on_first_screen(screen.locator(".versus"))
    expect(verdict).to_contain_text("next is better than the champion, prod.")
    assert table(screen)["next"]["Error (calibrated) by fresh labels"] == "20.1% 17.0–23.5%"
    expect(screen.locator("h2 .badge")).to_have_text("No alarms")
    expect(screen.get_by_text("No estimate")).to_have_count(0)

    unlabelled = Versus(champion="prod", interval=(-0.12, 0.12), verdict="undecided")
    classifiers = contest.classifiers | {"next": figures(0.2, versus=unlabelled)}
    show(screen, view(changed(contest, classifiers=classifiers)))
    expect(screen.locator(".versus")).to_contain_text("errors are within 12.0 points")


def test_a_degraded_segment_is_named_with_its_classifier(screen):
    show(screen, view(views.segmented()))
    expect(on_first_screen(screen.locator(".claim"))).to_have_text(
        "bert's error rose from 5.0% to 35.0% where country is DE, by agreement, since 11:40:00 UTC"
    )
    rows = screen.locator(".segments tbody th")
    expect(rows).to_have_text(["DE", "FR", "(no value)", "(other values)"])
    assert fits_sideways(screen)


def test_each_segment_has_its_pass_rate_labels_and_intervals_even_with_30_judges(screen):
    show(screen, view(views.prompts(judges=30)))
    expect(screen.locator(".facts")).to_contain_text("by fresh labels: 26.0% [23.0–29.0%]")
    row = screen.locator(".segments tbody tr").first
    expect(row).to_contain_text(
        re.compile(r"A\s+5,000\s+350\s+26.5% 23.5–29.5%\s+30.0% 28.0–32.0%")
    )
    row.locator("td").last.scroll_into_view_if_needed()
    expect(row.locator("th")).to_be_in_viewport()
    screen.get_by_text("Precision, recall, F1 and macro F1 for each prompt").click()
    expect(screen.locator(".details tbody tr")).to_have_count(60)
    expect(screen.locator(".details tbody td").nth(5)).to_have_text("85.0% 83.0–87.0%")
    minor = screen.locator(".classifiers").get_by_role("button", name="Macro F1")
    expect(minor).to_have_count(int(screen.viewport_size["width"] > 1000))
    assert fits_sideways(screen)


def test_agreement_on_values_and_answers_is_said_to_give_only_unshared_error(page):
    show(page, view(views.sensors()))
    assert table(page)["kerb"] == {"Unshared RMSE (auto) by agreement": "12.5"}
    expect(page.locator(".caveat")).to_contain_text("does not share")
    expect(page.locator(".level").last).to_have_text("15")
    show(page, view(estimate(kind="answers")))
    expect(page.locator(".caveat")).to_contain_text("only the error that is not shared")


def test_each_warning_is_said_once_and_an_alarm_has_its_time_and_steps(page):
    alike = Notice("dependent_classifiers", "They err together.", ("bert", "rules"))
    shifted = Notice("outputs_shifted", "The mix of scores has changed.", ("bert",), ago(12))
    second = refusal(method="ar", warnings=(alike,))
    show(page, view(estimate(warnings=(alike, shifted)), second))
    expect(page.locator(".notes .notice")).to_have_text(
        [
            "bert, rules: They err together. dependent_classifiers",
            "By ar · No estimate: there are only two classifiers unidentifiable",
        ]
    )
    expect(page.locator(".alarm")).to_contain_text("Outputs shifted for bert, since 11:48:00 UTC")
    expect(page.locator(".alarm li")).to_have_count(3)
    expect(page.get_by_title("bert and rules agree on 76.0%")).to_have_text("76 0.50")


def test_awkward_names_stay_text_everywhere_and_fit(screen):
    classifiers = dict.fromkeys(AWKWARD_NAMES, figures(0.1, drift=Drift(0.0, degraded=True)))
    shown = [
        view(changed(views.segmented(n, n), classifiers=classifiers, warnings=(Notice("x", n),)))
        for n in AWKWARD_NAMES
    ]
    with Daemon(shown).served() as url:
        screen.goto(url)
        assert sorted(listed(screen)) == sorted(AWKWARD_NAMES)
        assert fits_sideways(screen)
        for name in AWKWARD_NAMES:
            screen.get_by_role("searchbox").fill(name)
            with screen.expect_navigation():
                screen.keyboard.press("Enter")
            expect(screen.get_by_role("searchbox")).to_have_value(name)
            screen.locator("#overview tbody a").click()
            assert screen.locator("h2 bdi").text_content() == name
            commands = screen.locator("#degraded li code").all_text_contents()
            assert [shlex.split(command)[4:] for command in commands] == [
                [f"--domain={name}", f"--classifier={min(AWKWARD_NAMES)}"],
                [name],
            ]
            assert screen.locator("main script, img").count() == 0
            assert fits_sideways(screen)


def test_a_refresh_keeps_the_domain_the_order_of_its_rows_and_the_focus(screen):
    daemon = Daemon([view(estimate())])
    screen.clock.install()
    with daemon.served() as url:
        screen.goto(url)
        screen.get_by_role("button", name="Precision").focus()
        turned = {"bert": figures(0.3), "judge": figures(0.2), "rules": figures(0.1)}
        daemon.shown = [views.incident(), view(estimate("spam", turned))]
        refresh(screen)
    expect(screen.locator("h2 bdi")).to_have_text("spam")
    errors = [(name, row["Error (auto) by agreement"]) for name, row in table(screen).items()]
    assert errors == [("rules", "10.0%"), ("judge", "20.0%"), ("bert", "30.0%")]
    expect(screen.get_by_role("button", name="Precision")).to_be_focused()


def test_a_command_that_is_copied_stops_nothing_and_an_outage_shows_with_its_age(screen):
    daemon = Daemon([views.incident()])
    screen.clock.install()
    with daemon.served() as url:
        screen.goto(url)
        screen.locator(".alarm code").last.click()
        refresh(screen)
        assert screen.evaluate("getSelection().toString()").startswith("streamacc reset-baseline")
        daemon.shown = [view(estimate("fraud"))]
        refresh(screen)
        expect(screen.locator(".claim")).to_contain_text("No alarms. rules's error is the worst")
    screen.clock.set_system_time(screen.evaluate("Date.now()") / 1000 + 175)
    refresh(screen)
    expect(on_first_screen(screen.get_by_role("alert"))).to_contain_text("figures are 3 min old")
    expect(screen).to_have_title("Not answering · streamacc")


def test_old_figures_say_their_age(page):
    show(page, view(estimate(time=ago(7))))
    on_first_screen(page.get_by_text("some of these figures are 7 min old"))
