"""A person's whole loop, in Chromium."""

import subprocess
import sys
from contextlib import contextmanager

import pytest
import yaml
from playwright.sync_api import expect

from tests.support.broker import free_port
from tests.support.commands import read_csv, write_csv
from tests.support.daemon import Deployment, eventually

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
