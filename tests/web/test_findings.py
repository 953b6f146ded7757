"""A report names the segments and periods that went bad, and says how little a few labels show."""

import re

import numpy as np
import pytest
from playwright.sync_api import expect
from scipy.stats import binomtest

from tests.support.commands import streamacc, write_columns
from tests.web.looking import fits_sideways, on_first_screen

EXAMPLES = 16_000
RANDOM = np.random.default_rng(0)
TRUTH, DAY = RANDOM.integers(2, size=EXAMPLES), 1 + RANDOM.integers(20, size=EXAMPLES)
COUNTRY = np.char.add("c", RANDOM.integers(10, 50, size=EXAMPLES).astype(str))
LAND = RANDOM.choice(["BR", "DE", "US"], EXAMPLES)
TIME = np.array([f"2026-03-{day:02}T10:00:00Z" for day in DAY])
LUCK = RANDOM.random((3, EXAMPLES))
BAD_DAYS, NOWHERE = (DAY >= 5) & (DAY <= 8), DAY < 0


def models(struck):
    """bert is wrong four times in ten on the examples that are struck."""
    errors = {"bert": np.where(struck, 0.4, 0.05), "gbdt": 0.08, "rules": 0.12}
    return {name: TRUTH ^ (LUCK[n] < error) for n, (name, error) in enumerate(errors.items())}


@pytest.fixture
def estimate(tmp_path):
    """Gives what it printed, and the report's address."""

    def run(columns, *flags):
        report = tmp_path / "report.html"
        ran = streamacc(
            "estimate", write_columns(tmp_path / "f.csv", **columns), "--report", report, *flags
        )
        assert ran.code == 0, ran.err
        return ran, report.as_uri()

    return run


def test_one_bad_country_of_forty_is_named_and_comes_first(page, estimate):
    ran, report = estimate(models(COUNTRY == "c46") | {"country": COUNTRY}, "--by", "country")
    page.goto(report)
    words = on_first_screen(page.locator(".of-segments")).inner_text().strip()
    assert re.fullmatch(r"bert's error is [34]\d.\d% where country is c46, against [45].*", words)
    assert words in ran.out
    expect(page.locator(".segments tbody th").first).to_have_text("c46")
    expect(page.locator(".field figcaption")).to_contain_text("Scroll the table for all 40")


def test_segments_have_their_true_figures_also_where_agreement_is_fooled(page, estimate):
    fooled = (LAND == "BR") & (np.random.default_rng(1).random(EXAMPLES) < 0.35)
    outputs = {name: said ^ fooled for name, said in models(NOWHERE).items()}
    ran, report = estimate(outputs | {"truth": TRUTH, "land": LAND}, "--by", "land", "--csv")
    rows = [row for row in ran.rows if row["segment_value"]]
    assert len(rows) == 9
    for row in rows:
        own = row["segment_value"] == LAND
        said, truth = outputs[row["classifier"]][own], TRUTH[own]
        true = np.mean(said != truth), said[truth == 1].mean(), truth.mean()
        found = [float(row[f"true_{name}"]) for name in ("error", "recall", "prevalence")]
        assert found == pytest.approx(true, abs=1e-5)
    page.goto(report)
    error = f"{np.mean((outputs['bert'] != TRUTH)[LAND == 'BR']):.1%}"
    expect(page.locator(".segments td.bad").first).to_have_text(error)
    expect(page.locator(".of-segments")).to_contain_text(f"true error is {error} where land is BR")


def test_segments_of_real_values_have_their_true_rmse(estimate):
    truth, *noise = np.random.default_rng(2).normal(size=(4, 900))
    values = {name: truth + noise[n] + 3 * (LAND[:900] == "BR") for n, name in enumerate("abc")}
    flags = "--by", "land", "--kind", "values", "--csv"
    ran, _ = estimate(values | {"truth": truth, "land": LAND[:900]}, *flags)
    (row,) = (row for row in ran.rows if (row["classifier"], row["segment_value"]) == ("a", "BR"))
    squares = (values["a"] - truth)[LAND[:900] == "BR"] ** 2
    assert float(row["true_rmse"]) == pytest.approx(np.sqrt(squares.mean()), rel=1e-4)


def test_bad_days_are_named_with_their_values_and_warnings_and_drawn_on_their_days(page, estimate):
    kept = (DAY < 20) | (np.arange(EXAMPLES) % 200 == 0)
    columns = models(BAD_DAYS) | {"timestamp": TIME}
    ran, report = estimate({name: each[kept] for name, each in columns.items()}, "--every", "1d")
    page.goto(report)
    claim = on_first_screen(page.locator(".claim")).inner_text()
    days = re.findall(r"([\d.]+)% on 2026-03-(\d+)", claim)
    assert [int(day) for _, day in days] == [5, 6, 7, 8]
    assert [float(value) for value, _ in days] == pytest.approx([40] * 4, abs=6)
    assert claim in ran.out
    expect(page.locator(".facts")).to_contain_text(
        f"20 periods, 2026-03-01 to 2026-03-20 · {kept.sum():,} examples"
    )
    expect(page.locator(".period-note").last).to_contain_text("On 2026-03-20: No estimate")
    points = page.locator("polyline").first.get_attribute("points").split()
    rise = next(x for x, y in (point.split(",") for point in points) if float(y) < 50)
    expect(page.locator(".ticks span", has_text="Mar 05")).to_have_attribute(
        "style", f"left:{rise}%"
    )


@pytest.mark.parametrize(
    ("struck", "words"),
    [
        (BAD_DAYS & (LAND == "BR"), r"bert's error where land is BR was \S+ on 2026-03-05, "),
        (BAD_DAYS, r"bert's error was \S+ on 2026-03-05, "),
        (NOWHERE, r"Over all periods,\s+bert looks best"),
    ],
    ids=["there", "everywhere", "nowhere"],
)
def test_periods_by_segment_say_when_and_where_once(page, estimate, struck, words):
    columns = models(struck) | {"timestamp": TIME, "land": LAND}
    page.set_viewport_size({"width": 390, "height": 720})
    page.goto(estimate(columns, "--every", "1d", "--by", "land")[1])
    expect(on_first_screen(page.locator(".claim"))).to_contain_text(re.compile(words))
    expect(page.locator(".notice.bad p")).to_have_count(int(struck.any()))
    assert fits_sideways(page)


@pytest.mark.parametrize("metric", ["error", "recall", "kappa"])
@pytest.mark.parametrize("truth", ["--truth", "--ignore"])
def test_noise_among_small_segments_and_rare_positives_names_nothing(estimate, metric, truth):
    rare = (np.random.default_rng(3).random(4000) < 0.05).astype(int)
    outputs = {name: rare ^ (LUCK[n, :4000] < 0.1 + n / 20) for n, name in enumerate("abc")}
    columns = outputs | {"truth": rare, "country": COUNTRY[:4000]}
    ran, _ = estimate(columns, "--by", "country", "--metric", metric, truth, "truth")
    assert "c49" in ran.out
    assert "in the median" not in ran.out


def test_ten_true_labels_are_counted_and_doubted_and_a_tie_has_no_winner(page, estimate):
    outputs = {name: said[:419].copy() for name, said in models(NOWHERE).items()}
    for name, mistakes in ("bert", 1), ("gbdt", 1), ("rules", 3):
        outputs[name][:10] = TRUTH[:10] ^ (np.arange(10) < mistakes)
    truth = np.where(np.arange(419) < 10, TRUTH[:419].astype(str), "")
    page.goto(estimate(outputs | {"truth": truth})[1])
    claim = page.locator(".claim").inner_text()
    said = re.fullmatch(r"bert and gbdt tie: 10.0% error \((.*)–(.*)%\), by 10 true labels", claim)
    wilson = 100 * np.array(binomtest(1, 10).proportion_ci(0.9, "wilson"))
    assert list(map(float, said.groups())) == pytest.approx(wilson, abs=0.5)
    expect(page.locator(".answer")).to_contain_text("Only 10 of the 419 examples have a true label")


@pytest.mark.parametrize("flags", [(), ("--method", "auto")])
def test_a_decided_challenger_is_the_one_answer(page, estimate, tmp_path, flags):
    ids = np.arange(800)
    gold = write_columns(tmp_path / "g.csv", id=ids, label=TRUTH[ids], probability=0 * ids + 0.05)
    outputs = {name: models(NOWHERE)[name] for name in ("bert", "rules")}
    page.goto(estimate(outputs, "--champion", "rules", "--gold", gold, *flags)[1])
    expect(on_first_screen(page.locator(".claim"))).to_have_text("Promote bert in place of rules")
    expect(page.locator("main .notice")).to_have_count(1)
