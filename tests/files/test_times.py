"""Times as files hold them, and the periods that they fall in."""

from datetime import UTC, datetime

import pytest

from streamacc import ConfigError
from streamacc._config.config import parse_config
from tests.support.commands import streamacc, write_csv


@pytest.fixture
def cut(tmp_path):
    def ran(times, every):
        path = write_csv(tmp_path / "f.csv", [{"timestamp": time, "a": 1} for time in times])
        return streamacc("estimate", path, "--every", every, "--json")

    return ran


def starts(ran):
    return [datetime.fromisoformat(record["window"]["start"]) for record in ran.records]


@pytest.mark.parametrize(
    "time",
    [
        "2025-09-12 12:00:00 UTC",
        "2025-09-12 14:00:00.000 +0200",
        "2025-09-12 14:00:00 +0200 (CEST)",
        "2025/09/12 12:00",
        "12 Sep 2025 12:00",
        "September 12, 2025 12:00 PM",
        "Fri, 12 Sep 2025 12:00:00 GMT",
        "Fri Sep 12 2025 14:00:00 GMT+0200",
        "2025091212",
        "202509121200",
        "20250912120000",
        "45912.5",
        "45912,5",
        "1757678400000000000",
    ],
)
def test_one_time_in_many_forms(cut, time):
    assert starts(cut([time], "1h")) == [datetime(2025, 9, 12, 12, tzinfo=UTC)]


@pytest.mark.parametrize("day", ["20250913", "20250913.0", "13/09/2025", "9/13/2025", "45913"])
def test_one_day_in_many_forms(cut, day):
    assert starts(cut([day], "1d")) == [datetime(2025, 9, 13, tzinfo=UTC)]


@pytest.mark.parametrize(
    ("time", "cause"),
    [
        ("12/09/2025 00:00", "either way round"),
        ("1.2.2025", "either way round"),
        ("25/09/13", "2026-01-05"),
        ("10:30", "with its year"),
        ("Sep 12", "with its year"),
        ("2025-09-12 10:00 CST", "UTC or an offset"),
        ("2025", "from 1980 on"),
        ("20251332", "from 1980 on"),
    ],
)
def test_a_time_that_could_be_several_is_refused(cut, time, cause):
    ran = cut(["2025-09-12", time], "1d")
    assert ran.code == 2
    assert "line 3" in ran.err
    assert cause in ran.err


@pytest.mark.parametrize(
    ("every", "expected"),
    [
        ("1M", ["2024-12-01", "2025-01-01", "2025-02-01", "2025-03-01"]),
        ("3mo", ["2024-10-01", "2025-01-01"]),
        ("1y", ["2024-01-01", "2025-01-01"]),
        ("1w", ["2024-12-30", "2025-02-24", "2025-03-03"]),
    ],
)
def test_months_and_weeks_are_the_calendars(cut, every, expected):
    times = "2024-12-31T23:59:59", "2025-01-01", "2025-02-28", "2025-03-02T23:59:59", "2025-03-03"
    assert [str(start.date()) for start in starts(cut(times, every))] == expected


def test_a_month_in_the_config_is_not_taken_for_a_minute():
    with pytest.raises(ConfigError, match='"1M" is not a duration'):
        parse_config({"defaults": {"window": {"duration": "1M"}}})
