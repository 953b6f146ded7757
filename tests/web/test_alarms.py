"""Each fault is said once, with its place and its start, wherever people look."""

from dataclasses import replace
from datetime import UTC, datetime

import pytest
from msgspec.structs import replace as changed
from playwright.sync_api import expect

from streamacc._estimating.board import Board
from streamacc._results import (
    Breach,
    Change,
    Drift,
    Notice,
    Segment,
    SegmentEstimate,
    SegmentName,
    Versus,
)
from streamacc._views import verdicts
from streamacc._views.conditions import alarms, condition_of, notes
from streamacc._views.page.charts import HistoryChart
from streamacc._views.page.status import render_status
from streamacc._views.terminal import render, stdout_console
from tests.support.production import Model, Production
from tests.web import views
from tests.web.looking import fits_sideways, on_first_screen, refresh
from tests.web.views import Daemon, ago, estimate, figures, metrics, view

LANDS = {f"L{n}": 2073 for n in range(9)} | {"BR": 2076}
IN_BRAZIL = "prod's recall fell from 74.0% to 37.0% where land is BR, by labels, since 11:14:00 UTC"


def fallen(recall):
    change = Change("recall", 0.74, recall, "1")
    return recall and Drift(0.1, True, ("recall",), ago(46), "labels", (change,))


def fraud(whole=None, fields=(), **recalls):
    """With the recall of each place in which prod is degraded."""

    def segment(land):
        own = SegmentEstimate(
            **metrics(1 - recalls.get(land, 0.74)), drift=fallen(recalls.get(land))
        )
        return Segment("land", land, LANDS[land], {"gbdt": SegmentEstimate(error=0.2), "prod": own})

    classifiers = {"gbdt": figures(0.2), "prod": figures(0.3, drift=fallen(whole))}
    segments = tuple(map(segment, LANDS))
    return view(
        estimate("fraud", classifiers, segments=segments, **views.BY_LABELS, **dict(fields))
    )


def said(shown):
    """Each fault's claim and details."""
    faults = (fault for alarm in alarms(shown) for fault in alarm.faults)
    return [["".join(each) for each in (fault.claim, *fault.details)] for fault in faults]


def missed(value, land=None):
    where = land and SegmentName("land", land)
    what = {"metric": "recall", "classifier": "prod", "class_name": "1", "bound": "min"}
    return Breach(**what, segment=where, value=value, limit=0.72, since=ago(30), basis="labels")


def test_a_country_that_moves_the_whole_domain_is_named_everywhere(screen, capsys):
    shown = fraud(0.7, BR=0.37)
    with Daemon([shown, view(estimate())]).served() as url:
        screen.goto(url)
        expect(on_first_screen(screen.locator("#answer"))).to_contain_text(f"In fraud: {IN_BRAZIL}")
        expect(on_first_screen(screen.locator(".fault"))).to_have_text(IN_BRAZIL)
        expect(screen).to_have_title("1 in alarm: fraud · streamacc")
        on_first_screen(screen.locator("#overview").get_by_text("rules").locator("visible=true"))
        assert fits_sideways(screen)
        screen.locator("#answer a").click()
        expect(on_first_screen(screen.locator(".claim"))).to_have_text(IN_BRAZIL)
    expect(screen).to_have_title(f"fraud · Degraded · {IN_BRAZIL} · streamacc")
    expect(screen.locator(".alarm")).to_contain_text("Overall, its recall fell from 74.0% to 70.0%")
    cell = screen.locator(".segments td.bad")
    expect(cell).to_contain_text("37.0%")
    box = cell.bounding_box()
    assert box["x"] + box["width"] < screen.viewport_size["width"]
    assert box["y"] < 1.1 * screen.viewport_size["height"]
    stdout_console().print(render({"fraud": shown}))
    assert capsys.readouterr().out.count(IN_BRAZIL) == 1


@pytest.mark.parametrize("named", [1, 5, 10])
def test_a_fault_that_is_everywhere_blames_no_segment_that_shows_it(named):
    shown = fraud(0.4, **{land: 0.36 + n / 100 for n, land in enumerate(list(LANDS)[:named])})
    assert said(shown) == [
        ["prod's recall fell from 74.0% to 40.0%, by labels, since 11:14:00 UTC"]
    ]


def test_each_degraded_classifier_has_one_claim_and_the_gravest_is_first():
    record = fraud(BR=0.37, L3=0.5).leading
    both = changed(
        record, classifiers=record.classifiers | {"gbdt": figures(0.2, drift=fallen(0.6))}
    )
    assert said(view(both)) == [
        [IN_BRAZIL, "Also, its recall fell from 74.0% to 50.0% where land is L3"],
        ["gbdt's recall fell from 74.0% to 60.0%, by labels, since 11:14:00 UTC"],
    ]


def test_what_a_fault_brings_with_it_is_no_second_alarm():
    warnings = Notice("outputs_shifted", "…"), Notice("labels_contradict_reference", "…")
    fields = {"warnings": warnings, "breaches": (missed(0.37, "BR"),)}
    shown = fraud(fields=fields, BR=0.37)
    assert said(shown) == [[IN_BRAZIL, "Its objective, a minimum of 72.0%, is missed too"]]
    assert (len(alarms(shown)), notes(shown)) == (1, [])
    assert len(alarms(fraud(fields=fields))) == 3


def test_a_missed_objective_is_said_once_with_where_it_is_worst():
    shown = fraud(fields={"breaches": (missed(0.69), missed(0.7, "L1"), missed(0.37, "BR"))})
    assert condition_of(shown) == "breached"
    assert said(shown) == [
        [
            "prod's recall is 69.0%, below its minimum of 72.0%, by labels, since 11:30:00 UTC",
            "It is worst where land is BR, at 37.0%",
        ]
    ]


def test_a_setting_with_no_effect_is_said_and_is_no_alarm(page):
    unused = Notice("unused_setting", "drift.pinned has no effect here.")
    with Daemon([view(estimate(warnings=(unused,)))]).served() as url:
        page.goto(url)
    expect(page.locator(".claim")).to_contain_text("No alarms, but a setting has no effect")
    on_first_screen(page.get_by_text(unused.message))
    expect(page).to_have_title("spam · Setting unused · streamacc")


def test_a_domain_that_leaves_the_filter_says_why(page):
    daemon = Daemon([views.incident(name) for name in "abc"])
    page.clock.install()
    with daemon.served() as url:
        page.goto(f"{url}/?status=degraded")
        daemon.shown = [view(estimate("a")), view(views.segmented("b"))]
        refresh(page)
    expect(page.locator("#overview tr:not(.gone) .badge")).to_have_text(
        ["Recovered", "Segment degraded"]
    )
    cell = page.locator(".gone td").first
    assert cell.evaluate("td => getComputedStyle(td, '::before').content") == '"No longer listed"'


def test_a_domain_whose_traffic_stops_keeps_its_alarm_and_its_chart(page):
    production = Production(model := Model.scoring(), hourly=1000, steps=2)
    production.run(3)
    production.model = model.mistaking(0.6, among=(1,))
    production.run(2)
    for _ in range(4):
        production.now += 1800
        production.pipeline.refresh(production.now)
    present, silent = production.pipeline.views(), production.pipeline.silent()
    assert not present
    now = datetime.fromtimestamp(production.now, UTC)
    page.set_content(render_status(present, silent, None, {"domain": "fraud"}, now))
    expect(page.locator(".claim").first).to_contain_text("Its traffic has stopped")
    expect(page.locator("#degraded")).to_contain_text("m's recall fell from")
    on_first_screen(page.locator(".history"))
    assert "Before it stopped, <bdi>m</bdi>" in render_status(present, silent, None, {}, now)


def test_a_silent_domain_is_forgotten_after_a_day_or_when_it_moves():
    board = Board()
    for domain, hours in ("old", 25), ("recent", 23), ("moved", 23):
        board.post(view(estimate(domain, time=ago(60 * hours))))
        board.withdraw(domain)
    board.post(view(views.refusal("stray")))
    board.withdraw("stray")
    board.remove(["moved"])
    assert list(board.silent()) == ["recent"]


def test_a_restore_does_not_say_that_a_domain_is_elsewhere():
    text = render_status({}, {}, "restoring", {"domain": "fraud"}, views.NOW)
    assert "cannot be shown until this instance is ready" in text
    assert "not on this instance" not in text


def test_no_classifier_loses_its_colour_to_one_that_joins():
    def colours(shown):
        return HistoryChart.of(shown, list(shown.leading.classifiers), shown.history).colours

    before = view(estimate())
    for name in "abcdefghijklmnop":
        after = view(estimate(classifiers={name: figures(0.5)} | before.leading.classifiers))
        found = colours(replace(after, history=before.history[:30] + after.history[30:]))
        assert found.items() > colours(before).items()
        assert len(set(found.values())) == 4


def test_each_of_several_challengers_has_its_verdict_in_words_on_a_phone_too(screen):
    record = views.contest()
    early = {"difference": -0.066, "interval": (-0.098, -0.024), "labels_needed": 40}
    versus = Versus(champion="prod", verdict="undecided", **early)
    classifiers = record.classifiers | {"other": figures(0.21, versus=versus)}
    peer = changed(record, method="ar")
    with Daemon([view(changed(record, classifiers=classifiers), peer)]).served() as url:
        screen.goto(url)
    expect(screen.locator(".claim")).to_have_text("Promote next in place of prod")
    words = on_first_screen(screen.locator(".versus").last)
    expect(words).to_contain_text("6.6 points lower so far")
    expect(words).to_contain_text("About 40 more labels would decide it")
    on_first_screen(screen.locator(".classifiers").get_by_text("undecided"))


@pytest.mark.parametrize(
    ("record", "words"),
    [
        (views.contest(verdict="undecided"), "Keep prod for now: no challenger is yet shown to"),
        (views.contest(verdict="worse"), "Keep prod: no challenger is as good"),
        (views.contest(verdict="equivalent"), "Either will do: next is as good as prod"),
        (views.compared(views.prompts(), verdict="higher"), "prompt B is ahead of A in prevalence"),
        (views.compared(views.prompts(), verdict="lower"), "prompt A is ahead in prevalence"),
        (views.compared(views.prompts()), "No prompt is yet shown to be ahead of A"),
    ],
)
def test_the_verdicts_come_to_one_decision(record, words):
    assert "".join(verdicts.decision(record)).startswith(words)


@pytest.mark.parametrize("name", ["prod", "next"])
def test_the_decision_says_when_either_side_is_degraded(name):
    record = views.contest()
    broken = {name: changed(record.classifiers[name], drift=fallen(0.4))}
    words = "".join(verdicts.decision(changed(record, classifiers=record.classifiers | broken)))
    assert "degraded" in words
    assert "Promote" not in words
