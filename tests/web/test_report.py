"""The report on files, as someone who must pick a model reads it."""

import csv
import re
from dataclasses import replace

import numpy as np
import pytest
from playwright.sync_api import expect
from sklearn.metrics import f1_score

from streamacc._results import Audit, Audited
from streamacc._views.page.report import render_report
from tests.support.commands import streamacc, write_csv
from tests.web.looking import fits_sideways, on_first_screen, table
from tests.web.views import estimate, figures, view

EXAMPLES = 1500


def report_on(folder, columns, *flags):
    source, report = folder / "outputs.csv", folder / "report.html"
    with source.open("w", newline="") as file:
        csv.writer(file).writerows([columns, *zip(*columns.values(), strict=True)])
    streamacc("estimate", source, "--report", report, *flags)
    return report.as_uri()


def flipped(labels, share, random):
    return labels ^ (random.random(len(labels)) < share)


@pytest.fixture(scope="module")
def judges():
    """Four judges are fooled by the same 40%, so the good one looks like the odd one out."""
    random = np.random.default_rng(0)
    truth = random.integers(2, size=EXAMPLES)
    fooled = flipped(truth, 0.4, random)
    herd = {f"herd-{n}": flipped(fooled, 0.03 * n, random) for n in (1, 2, 3, 4)}
    return {"truth": truth, "good": flipped(truth, 0.1, random), **herd}


def test_true_errors_lead_and_the_report_says_how_far_off_the_estimate_is(screen, judges, tmp_path):
    screen.goto(report_on(tmp_path, judges, "--truth", "truth"))
    right, said = judges["good"] == judges["truth"], judges["good"] == 1
    answer = on_first_screen(screen.locator(".answer"))
    expect(answer).to_contain_text(
        f"good is best: {1 - right.mean():.1%} error, by the true labels"
    )
    expect(answer).to_contain_text("would have picked herd-1, which truly ranks")
    name, row = next(iter(table(screen).items()))
    assert (name, next(iter(row))) == ("good", "True error")
    assert row["True precision"] == f"{right[said].mean():.1%}"
    assert row["True recall"] == f"{right[judges['truth'] == 1].mean():.1%}"
    assert row["True macro F1"] == f"{f1_score(judges['truth'], said, average='macro'):.1%}"
    assert fits_sideways(screen)


def test_without_the_truth_the_order_is_in_doubt_and_nothing_is_green(screen, judges, tmp_path):
    screen.goto(report_on(tmp_path, judges, "--ignore", "truth"))
    expect(on_first_screen(screen.locator(".answer"))).to_contain_text("order itself may be wrong")
    expect(screen.locator("main .good")).to_have_count(0)


@pytest.fixture(scope="module")
def wide(tmp_path_factory):
    """Forty models in two families, which alternate by name; more pairs than a record holds."""
    random = np.random.default_rng(1)
    truth = random.integers(2, size=400)
    families = [flipped(truth, 0.15, random) for _ in range(2)]
    models = {f"m{n:02}": flipped(families[n % 2], 0.02 + n / 500, random) for n in range(40)}
    flags = "--truth", "truth", "--method", "majority"
    return report_on(tmp_path_factory.mktemp("wide"), {"truth": truth, **models}, *flags)


def test_many_models_come_best_first_and_sort_and_their_families_show(screen, wide):
    def column(heading):
        return [float(row[heading].rstrip("%")) for row in table(screen).values()]

    screen.goto(wide)
    assert len(column("True error")) == 40
    assert column("True error") == sorted(column("True error"))
    on_first_screen(screen.locator(".classifiers tbody th").first)
    for descending in False, True:
        screen.get_by_role("button", name="True precision").click()
        assert column("True precision") == sorted(column("True precision"), reverse=descending)

    families = [int(name[1:]) % 2 for name in screen.locator(".large li").all_text_contents()]
    assert families in ([0] * 20 + [1] * 20, [1] * 20 + [0] * 20)
    cells = screen.locator(".large path").evaluate_all("all => all.map(p => p.getAttribute('d'))")
    assert "".join(cells).count("M") == 40 * 40
    assert fits_sideways(screen)


@pytest.mark.parametrize("flags", [(), ("--truth", "gold")], ids=["estimated", "true"])
def test_classes_confusion_and_warnings_about_the_input_are_there(screen, flags, tmp_path):
    random, classes = np.random.default_rng(2), np.array(["ant", "bee", "cat", "dog"])
    truth = random.integers(4, size=EXAMPLES)
    noisy = {
        name: np.where(random.random(EXAMPLES) < 0.2, random.integers(4, size=EXAMPLES), truth)
        for name in "abc"
    }
    noisy["a"][(truth == 2) & (random.random(EXAMPLES) < 0.4)] = 3
    columns = {name: classes[labels] for name, labels in {"gold": truth, **noisy}.items()}
    screen.goto(report_on(tmp_path, columns, *flags))
    expect(on_first_screen(screen.locator(".facts"))).to_contain_text("by agreement: ant = 2")
    expect(screen.get_by_text("seems to hold true labels")).to_have_count(0 if flags else 1)
    matrix = screen.locator(".confusion figure", has=screen.get_by_text("a", exact=True))
    cats = list(map(float, matrix.locator("tr").nth(3).locator("td").all_text_contents()))
    true = [100 * np.mean(noisy["a"][truth == 2] == output) for output in range(4)]
    assert cats == pytest.approx(true, abs=0.5 if flags else 4)
    assert fits_sideways(screen)


def test_with_every_label_the_confusion_is_the_true_one(page, judges, tmp_path):
    labels = [{"id": n, "label": label} for n, label in enumerate(judges["truth"])]
    gold = write_csv(tmp_path / "gold.csv", labels)
    page.goto(report_on(tmp_path, judges, "--ignore", "truth", "--gold", gold))
    expect(page.locator(".answer")).to_contain_text("good is best")
    matrix = page.locator(".confusion figure", has=page.get_by_text("good", exact=True))
    recall = 100 * judges["good"][judges["truth"] == 1].mean()
    expect(matrix.locator("td").last).to_have_text(f"{recall:.0f}")


def test_one_model_without_evidence_is_told_how_to_get_a_number(screen, judges, tmp_path):
    screen.goto(report_on(tmp_path, {"good": judges["good"]}))
    expect(on_first_screen(screen.locator(".notice"))).to_contain_text("--reference")


def opened(page, folder, views):
    (report := folder / "report.html").write_text(render_report(views), encoding="utf-8")
    page.goto(report.as_uri())


@pytest.mark.parametrize(("low", "words"), [(0.11, "overlaps that of b"), (0.13, "a is best")])
def test_labels_settle_the_order_only_once_the_intervals_part(page, tmp_path, low, words):
    classifiers = {
        "a": figures(0.3, audited=Audited(0.1, (0.08, 0.12), 100)),
        "b": figures(0.01, audited=Audited(0.15, (low, 0.2), 100)),
    }
    audited = estimate(classifiers=classifiers, audit=Audit(100, 0, 0.9))
    opened(page, tmp_path, {"spam": view(audited, minutes=0)})
    expect(page.locator(".answer")).to_contain_text(words)


def test_periods_are_charted_beside_their_truth(page, tmp_path):
    shown = view(estimate())
    history = [replace(point, truth={"bert": 0.4}) for point in shown.history]
    opened(page, tmp_path, {"spam": replace(shown, history=history)})
    on_first_screen(page.locator(".plot"))
    expect(page.locator("polyline")).to_have_count(4)
    expect(page.locator("polyline.truth")).to_have_attribute("points", re.compile(r" 100.0,0$"))


def test_a_report_is_one_file_with_every_domain_beside_its_truth(page, tmp_path):
    views = {f"d{n}": view(estimate(f"d{n}"), minutes=0, truth={"rules": 0.234}) for n in range(30)}
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    opened(page, tmp_path, views)
    assert requests == [page.url]
    assert table(page)["rules"]["True error"] == "23.4%"
    track = page.locator(".track", has=page.locator("b")).first
    bar, ring = (track.locator(part).bounding_box() for part in "ib")
    estimated = (ring["x"] + ring["width"] / 2 - bar["x"]) / bar["width"]
    assert estimated == pytest.approx(0.2 / 0.234, abs=0.01)
    page.get_by_role("link", name="d29").click()
    on_first_screen(page.get_by_role("heading", name="d29"))


@pytest.mark.parametrize("count", [0, 1, 200])
def test_every_classifier_has_a_row_however_many_there_are(count):
    classifiers = {f"c{n}": figures(n / 400) for n in range(count)}
    report = render_report({"wide": view(estimate("wide", classifiers))})
    assert all(f"<bdi>{name}</bdi>" in report for name in classifiers)
    assert report.count("<polyline") == min(count, 8)
