"""`estimate --every`."""

import random
from datetime import UTC, datetime, timedelta, timezone

import pytest

from tests.support.commands import rows_of, streamacc, write_csv
from tests.support.simulate import simulate

MIDNIGHT = datetime(2026, 3, 1, tzinfo=UTC)
HEALTHY, BROKEN = [0.05] * 4, [0.05, 0.05, 0.05, 0.25]
DAYS = [simulate(errors, 2000, seed=day) for day, errors in enumerate([HEALTHY] * 2 + [BROKEN])]


def dated(samples, days=None):
    return [
        {
            "id": f"day{day}row{n}",
            "timestamp": (MIDNIGHT + timedelta(day + n / 2000)).isoformat(),
            **row,
        }
        for day, sample in zip(days or range(len(samples)), samples, strict=True)
        for n, row in enumerate(rows_of(sample))
    ]


@pytest.fixture
def live(tmp_path):
    return write_csv(tmp_path / "live.csv", dated(DAYS))


@pytest.fixture
def reference(tmp_path):
    return write_csv(tmp_path / "before.csv", rows_of(simulate(HEALTHY, 3000, seed=9)))


def daily(*arguments):
    return streamacc("estimate", *arguments, "--truth", "truth", "--every", "1d", "--json").records


def errors(record):
    return {name: found["error"] for name, found in record["classifiers"].items()}


def test_each_period_is_as_a_file_of_its_own_whatever_the_order_of_the_rows(tmp_path):
    rows = dated(DAYS, days=[0, 1, 5])
    shuffled = write_csv(tmp_path / "all.csv", random.Random(0).sample(rows, len(rows)))
    records = daily(shuffled)
    assert [(r["window"]["start"][:13], r["window"]["end"][:13]) for r in records] == [
        (f"2026-03-0{day}T00", f"2026-03-0{day + 1}T00") for day in (1, 2, 6)
    ]
    for number, record in enumerate(records):
        own = write_csv(tmp_path / "day.csv", rows[2000 * number :][:2000])
        (alone,) = streamacc("estimate", own, "--ignore", "truth", "--json").records
        assert record["classifiers"] == alone["classifiers"]


def test_a_long_table_of_two_domains_comes_out_in_order_of_time(tmp_path):
    rows = [
        {"domain": domain, "id": r["id"], "timestamp": r["timestamp"], "classifier": name}
        | {"output": r[name], "truth": r["truth"]}
        for domain in ("b", "a")
        for r in dated(DAYS[:2])
        for name in DAYS[0].classifiers
    ]
    records = daily(write_csv(tmp_path / "long.csv", rows))
    assert [(r["domain"], r["window"]["examples"]) for r in records] == [
        ("a", 2000),
        ("b", 2000),
    ] * 2
    assert [r["time"][:10] for r in records] == ["2026-03-02"] * 2 + ["2026-03-03"] * 2


def test_a_classifier_that_breaks_is_judged_by_the_others_from_that_period(live, reference):
    records = daily(live, "--reference", reference)
    for record, sample in zip(records, DAYS, strict=True):
        assert errors(record) == pytest.approx(sample.true_errors(), abs=0.02)
    assert [len(record["warnings"]) for record in records] == [0, 0, 1]


def test_a_period_uses_the_labels_up_to_its_end_and_no_later_one(live, reference, tmp_path):
    truth = {row["id"]: row["truth"] for row in dated(DAYS)}
    asked = streamacc("audit", live, "--reference", reference, "--budget", 150).rows

    def with_labels(label):
        sheet = write_csv(tmp_path / "sheet.csv", [r | {"label": label(r["id"])} for r in asked])
        return daily(live, "--reference", reference, "--gold", sheet)

    right = with_labels(truth.get)
    spoilt = with_labels(lambda key: truth[key] ^ key.startswith("day2"))
    assert [a["classifiers"] == b["classifiers"] for a, b in zip(right, spoilt, strict=True)] == [
        True,
        True,
        False,
    ]
    assert sum(record["audit"]["labels"] for record in right) == 150
    low, high = right[2]["classifiers"]["c03"]["interval"]
    assert low < DAYS[2].true_errors()["c03"] < high

    only_second = with_labels(lambda key: truth[key] if key.startswith("day1") else "")
    assert ["labels" in record["basis"] for record in only_second] == [False, True, True]
    assert ["audit" in record for record in only_second] == [False, True, False]


def test_the_table_has_a_row_for_each_period_and_the_report_a_chart(live, reference, tmp_path):
    report = tmp_path / "report.html"
    ran = streamacc("estimate", live, "--reference", reference, "--every", "1d", "--report", report)
    rows = [line.split() for line in ran.out.splitlines() if line.startswith(" 2026-03-")]
    assert [row[:2] for row in rows] == [[f"2026-03-0{day}", "2,000"] for day in (1, 2, 3)]
    assert rows[2][-2:] == [f"{DAYS[2].true_errors()['c03']:.1%}", "unlike_reference"]
    assert "<svg" in report.read_text()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (("--every", "daily"), "write 1d, 6h or 30m"),
        (("--every", "1d", "--ignore", "timestamp"), "periods need a timestamp column"),
        (("--every", "1d", "--labels-out", "labels.csv"), "leave out --every"),
    ],
)
def test_what_cannot_be_cut_is_refused(flags, message, live):
    ran = streamacc("estimate", live, *flags)
    assert ran.code == 2
    assert message in ran.err


def test_too_many_periods_are_refused(tmp_path):
    rows = [{"timestamp": 1_800_000_000 + second, "a": 1} for second in range(10_001)]
    ran = streamacc("estimate", write_csv(tmp_path / "long.csv", rows), "--every", "1s")
    assert "over 10,000 periods" in ran.err


SPELLINGS = {
    "zoned": lambda time: time.astimezone(timezone(timedelta(hours=-5))).isoformat(),
    "with Z": lambda time: f"{time:%Y-%m-%dT%H:%M:%S.%f}Z",
    "no zone": lambda time: f"{time:%Y-%m-%d %H:%M:%S}",
    "dates": lambda time: f"{time:%Y-%m-%d}",
    "seconds": lambda time: time.timestamp(),
    "milliseconds": lambda time: int(time.timestamp() * 1000),
    "mixed": lambda time: time.isoformat() if time.hour else time.timestamp(),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_times_fall_in_the_same_periods_however_they_are_written(spelling, tmp_path):
    times = [MIDNIGHT + timedelta(seconds=s) for s in (-1, 0, 3600, 86_399, 86_400, 86_401)]
    rows = [{"timestamp": SPELLINGS[spelling](time), "a": 1, "truth": 1} for time in times]
    records = daily(write_csv(tmp_path / "live.csv", rows))
    assert [record["window"]["examples"] for record in records] == [1, 3, 2]
    ran = streamacc("estimate", write_csv(tmp_path / "bad.csv", [*rows, {"a": 1}]), "--every", "1d")
    assert "line 8" in ran.err
