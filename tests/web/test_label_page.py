"""A person's whole loop, in Chromium and in Firefox."""

import subprocess
import sys
import time
from contextlib import contextmanager

import pytest
import yaml
from marionette_driver import By
from marionette_driver.keys import Keys
from marionette_driver.marionette import Marionette
from playwright.sync_api import expect

from streamacc._config.config import parse_config
from streamacc._files.requests import SheetRequests
from streamacc._kafka.audits import open_requests
from streamacc._labels.audit.worklist import Reply, Worklist
from streamacc._web.labelling import LabelApp
from streamacc._web.server import serving
from tests.support.broker import HOST, free_port
from tests.support.commands import read_csv, write_csv
from tests.support.daemon import Deployment, eventually
from tests.support.programs import require

expect.set_options(timeout=60_000)


@contextmanager
def labelling(port, *arguments):
    """`streamacc label`, which is killed at the end."""
    command = [sys.executable, "-m", "streamacc", "label", "--port", str(port), *arguments]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            assert "label them at" in process.stderr.readline()
            yield f"http://127.0.0.1:{port}/"
        finally:
            process.kill()


@contextmanager
def served(requests, source):
    """The same page, from this process."""
    with serving(LabelApp(Worklist(requests), source), HOST, 0, "") as port:
        yield f"http://{HOST}:{port}/"


def served_sheet(sheet, **keys):
    return served(SheetRequests(sheet, parse_config({"defaults": keys})), sheet)


def labels_in(sheet):
    return {row["id"]: row["label"] for row in read_csv(sheet) if row["label"]}


def shown(page):
    return page.locator("#id").inner_text()


def press(page, key, progress):
    page.keyboard.press(key)
    expect(page.locator("#progress")).to_contain_text(progress)


def sheet_of(path, text, domain="spam"):
    rows = [
        {"domain": domain, "id": f"m{n}", "probability": 1, "label": "", "text": text}
        for n in range(5)
    ]
    return write_csv(path / "sheet.csv", rows)


def test_requests_appear_get_labelled_by_two_people_and_move_the_audit(broker, browser, tmp_path):
    audit = {"budget": 10**6, "context": ["text"]}
    keys = {"window": {"duration": "10m", "pane": "2s"}, "defaults": {"audit": audit}}
    outputs = {"good": [n % 2 for n in range(12)], "blind": [0] * 12, "third": [1, 1, 0] * 4}
    context = {"text": [f"truly {n % 2}" for n in range(12)]}
    with Deployment(broker, tmp_path, **keys) as deployment, browser.new_context() as tabs:
        daemon = deployment.start().ready()
        with labelling(free_port(), "-c", daemon.config_path) as url:
            pages = [tabs.new_page(), tabs.new_page()]
            for page in pages:
                page.goto(url)
                expect(page.get_by_text("Nothing is left")).to_be_visible()
            deployment.send(
                [{"domain": "d", "ids": [*range(12)], "outputs": outputs, "context": context}]
            )
            eventually(lambda: len(deployment.read(f"{deployment.name}-requests")) == 12)
            for page in pages:
                expect(page.locator("dd")).to_contain_text("truly")
            assert shown(pages[0]) != shown(pages[1])
            assert "blind" not in pages[0].content()
            press(pages[0], str(1 - int(shown(pages[0])) % 2), "1 labelled")
            press(pages[0], "u", "0 labelled")
            for done, page in enumerate(pages * 4, 1):
                press(page, page.locator("dd").inner_text()[-1], f"{done} labelled")
            press(pages[0], "s", "1 skipped")
        out = tmp_path / "open.csv"
        assert deployment.streamacc("label", "--export", out).returncode == 0
        write_csv(out, [row | {"label": row["text"][-1]} for row in read_csv(out)])
        assert "took 3 answers" in deployment.streamacc("label", "--import", out).stderr

        def audited():
            record = deployment.estimates()["d", "majority"]
            assert (record["audit"]["labels"], record["audit"].get("skipped")) == (11, 1)
            return {name: c["audited"]["error"] for name, c in record["classifiers"].items()}

        errors = eventually(audited)
    assert (errors["good"], errors["blind"]) == pytest.approx((0, 0.5), abs=0.1)


def test_neither_a_reload_nor_a_crash_loses_an_answer_or_the_place(page, tmp_path):
    sheet, port = sheet_of(tmp_path, "hello"), free_port()
    with labelling(port, sheet) as url:
        page.goto(url)
        expect(page.locator("#progress")).to_contain_text("5 left")
        first = shown(page)
        press(page, "y", "1 labelled")
        second = shown(page)
        page.reload()
        expect(page.locator("#id")).to_have_text(second)
    page.keyboard.press("n")
    expect(page.get_by_role("alert")).to_contain_text("Not saved")
    assert {row["id"]: row["label"] for row in read_csv(sheet) if row["label"]} == {first: "1"}
    with labelling(port, sheet):
        press(page, "n", "2 labelled")
        for labelled, example in (1, second), (0, first):
            press(page, "u", f"{labelled} labelled")
            assert shown(page) == example
        for skipped in range(1, 6):
            press(page, "s", f"{skipped} skipped")
        page.get_by_text("skipped ones").click()
        expect(page.locator("#progress")).to_contain_text("5 left")


@pytest.mark.parametrize("classes", [3, 30])
def test_on_a_phone_context_is_text_and_every_control_is_in_reach(browser, tmp_path, classes):
    text = "<img src=x onerror=\"document.title='run'\"> " + "long" * 1500
    names = [f"<b>{n}</b> topic" for n in range(classes)]
    (config := tmp_path / "c.yaml").write_text(yaml.safe_dump({"defaults": {"classes": names}}))
    phone = {"viewport": {"width": 360, "height": 640}, "has_touch": True, "is_mobile": True}
    sheet = sheet_of(tmp_path, text)
    with labelling(free_port(), sheet, "-c", config) as url, browser.new_context(**phone) as tabs:
        page = tabs.new_page()
        page.goto(url)
        expect(page.locator("dd")).to_have_text(text)
        assert page.locator("img, b").count() == 0
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
        for button in page.locator("footer button:visible").all():
            expect(button).to_be_in_viewport(ratio=1)
        if classes > 10:
            page.get_by_role("combobox").fill(names[2])
        page.get_by_role("button", name="Save" if classes > 10 else names[2]).tap()
        expect(page.locator("#progress")).to_contain_text("1 labelled")
    assert [row["label"] for row in read_csv(sheet) if row["label"]] == [f"'{names[2]}"]


def test_a_double_click_acts_once_and_a_finished_sheet_says_what_comes_next(page, tmp_path):
    with served_sheet(sheet := sheet_of(tmp_path, "hello")) as url:
        page.goto(url)
        expect(page.locator("#progress")).to_contain_text("5 left")
        for name, progress in [
            ("Skip", "0 labelled · 1 skipped"),
            ("Yes", "1 labelled · 1 skipped"),
            ("Undo", "0 labelled · 1 skipped"),
        ]:
            page.get_by_role("button", name=name).hover()
            page.mouse.down()
            page.mouse.up()
            expect(page.locator("#progress")).to_contain_text(progress)
            # The page has answered between the two clicks, as it does for a person.
            page.evaluate("changedAt = performance.now() + 60000")
            page.mouse.down(click_count=2)
            page.mouse.up(click_count=2)
            assert not page.evaluate("busy")
            expect(page.locator("#progress")).to_contain_text(progress)
        other = page.context.new_page()
        other.goto(url)
        expect(other.locator("#task")).to_be_visible()
        for labelled in 1, 2, 3:
            press(page, "n", f"{labelled} labelled")
        expect(page.locator("#done")).to_contain_text("open in other tabs", use_inner_text=True)
        press(other, "n", "0 left")
        expect(page.get_by_text(f"streamacc estimate FILE --gold {sheet}")).to_be_visible()
        expect(page.get_by_text("More requests")).to_have_count(0)


@pytest.mark.parametrize(
    ("keys", "pressed", "saved"),
    [
        ({"range": {"judge": [0, 3]}}, "13yn", ["1 of 3", "3 of 3", "yes", "no"]),
        ({"range": {"judge": [0, 100]}}, "10", ["yes", "no"]),
        ({"classes": list(range(-2, 3)), "ordered": True}, "103", ["1", "0", "'-2"]),
        ({"classes": list(range(1, 11)), "ordered": True}, "10", ["1", "10"]),
    ],
)
def test_a_digit_gives_the_rating_that_it_names(page, tmp_path, keys, pressed, saved):
    with served_sheet(sheet := sheet_of(tmp_path, "hello"), **keys) as url:
        page.goto(url)
        expect(page.locator("#task")).to_be_visible()
        for done, (key, label) in enumerate(zip(pressed, saved, strict=True), 1):
            example = shown(page)
            press(page, key, f"{done} labelled")
            assert labels_in(sheet)[example] == label


def test_on_kafka_the_page_outlasts_an_expiry_a_colleague_and_the_broker(broker, page, tmp_path):
    with Deployment(broker, tmp_path, defaults={"audit": {"budget": 1, "span": "1h"}}) as site:
        asked, answered = f"{site.name}-requests", f"{site.name}-answers"
        site.create_topic(asked, 1)
        site.create_topic(answered, 1)
        request = {"schema": 1, "domain": "d", "probability": 1, "outputs": {}}
        config, note = parse_config(site.config), page.locator("#note")
        with open_requests(config) as requests, served(requests, asked) as url:
            site.send([request | {"id": "old"}], asked)
            page.goto(url)
            expect(page.locator("#id")).to_have_text("old")
            site.send([request | {"id": "new"}], asked)
            site.send([request | {"id": "old"}], asked, timestamp_ms=int(time.time() - 3600) * 1000)
            eventually(lambda: list(requests.tasks()) == [("d", "new")])
            page.keyboard.press("y")
            expect(note).to_contain_text("has expired")
            assert shown(page) == "new"

            broker.freeze()
            try:
                page.keyboard.press("y")
                expect(note).to_have_text("Saving…")
                expect(page.get_by_role("alert")).to_contain_text("Not saved: Kafka at")
            finally:
                broker.thaw()
            assert shown(page) == "new"
            press(page, "s", "1 skipped")

            with open_requests(config) as theirs:
                Worklist(theirs).reply(("d", "new"), Reply("labelled", "0"))
            press(page, "u", "1 labelled")
            expect(note).to_contain_text("Someone else's answer")
        about = {"domain": "d", "id": "new"}
        sent = [answer for _, answer in site.read(answered)]
        assert sent == [about | {"skip": True}, about | {"label": "0"}]


@pytest.fixture
def firefox(tmp_path):
    """Playwright drives only its own build of Firefox."""
    port, profile = free_port(), tmp_path / "firefox"
    profile.mkdir()
    offline = '"network.dns.disabled", true'  # or it would look for its maker's services
    preferences = f'"marionette.port", {port}', offline
    (profile / "user.js").write_text("".join(f"user_pref({each});\n" for each in preferences))
    command = [require("firefox-esr"), "--headless", "--marionette", "--profile", profile]
    with subprocess.Popen(command) as process:
        try:
            driver = Marionette(port=port)
            driver.start_session(timeout=120)
            yield driver
            driver.delete_session()
        finally:
            process.kill()


def test_firefox_labels_by_keys_clicks_and_typing(firefox, tmp_path):
    def element(id_):
        return firefox.find_element(By.ID, id_)

    def after(progress):
        eventually(lambda: progress in element("progress").text)
        return element("id").text

    text = "<b>über</b>\nsecond line"
    with served_sheet(sheet := sheet_of(tmp_path, text), range={"judge": [0, 100]}) as url:
        firefox.navigate(url)
        first = after("5 left")
        assert firefox.find_element(By.TAG_NAME, "dd").text == text
        firefox.actions.sequence("key", "keys").send_keys("y").perform()
        second = after("1 labelled")
        firefox.actions.sequence("pointer", "mouse").click(element("skip")).click().perform()
        after("1 skipped · 3 left")
        firefox.refresh()
        after("1 skipped · 3 left")
        element("undo").click()
        assert after("0 skipped") == second
        element("text").send_keys("1", Keys.ENTER)
        third = after("2 labelled")
        firefox.actions.sequence("key", "keys").send_keys("10" + Keys.ENTER).perform()
        after("3 labelled")
    assert labels_in(sheet) == {first: "yes", second: "1 of 100", third: "10 of 100"}
