"""On files, every figure and every view rests on the best evidence there is."""

import re
from collections import Counter

import numpy as np
import pytest

from tests.support import kinds
from tests.support.commands import streamacc, write_csv


def table(path, **columns):
    return write_csv(path, kinds.rows({k: np.asarray(v).tolist() for k, v in columns.items()}))


def flipped(labels, share, random):
    return labels ^ (random.random(len(labels)) < share)


def filled(path, truth, *flags):
    """An audit's sheet for the file, answered from the truth."""
    rows = streamacc("audit", path, *flags).rows
    return write_csv(
        path.with_name("sheet.csv"), [r | {"label": truth[int(r["id"])]} for r in rows]
    )


def segments(record):
    return {segment["value"]: segment for segment in record["segments"]}


class Judged:
    """Three judges pass the same bad answers: few of prompt A's, and many of B's."""

    def __init__(self, folder):
        random = np.random.default_rng(0)
        self.prompt = random.choice(["A", "B"], 4000)
        self.truth = (random.random(4000) < 0.25).astype(int)
        seeming = self.truth | (random.random(4000) < np.where(self.prompt == "B", 0.45, 0.1))
        self.judges = {name: flipped(seeming, 0.04, random) for name in "abc"}
        days = [f"2026-01-0{1 + n // 2000}" for n in range(4000)]
        path = table(folder / "pass.csv", timestamp=days, prompt=self.prompt, **self.judges)
        self.file = path, "--by", "prompt"
        self.labelled = (
            *self.file,
            "--gold",
            filled(path, self.truth, *self.file[1:], "--budget", 700),
        )


@pytest.fixture(scope="module")
def judged(tmp_path_factory):
    return Judged(tmp_path_factory.mktemp("judged"))


def test_each_prompt_s_pass_rate_and_each_judge_s_precision_follow_the_labels(judged):
    (record,) = streamacc("estimate", *judged.labelled, "--json").records
    for value, segment in segments(record).items():
        truth = judged.truth[judged.prompt == value].mean()
        assert segment["prevalence"]["1"] == pytest.approx(truth, abs=0.05)
        assert segment["labels"] > 250
    precision = judged.truth[judged.judges["a"] == 1].mean()
    assert record["classifiers"]["a"]["precision"]["1"] == pytest.approx(precision, abs=0.06)
    (agreed,) = streamacc("estimate", *judged.file, "--json").records
    assert segments(agreed)["B"]["prevalence"]["1"] > 0.5
    assert agreed["classifiers"]["a"]["precision"]["1"] > 0.9


def test_listed_methods_are_all_that_is_published_but_the_views_lead_with_labels(judged, tmp_path):
    (best,) = streamacc("estimate", *judged.labelled, "--json").records
    error, listed = best["classifiers"]["a"]["error"], (*judged.labelled, "--method", "auto")
    (record,) = streamacc("estimate", *listed, "--json").records
    assert (record["method"], record["basis"]) == ("auto", ["agreement"])

    text = streamacc("estimate", *listed, "--report", report := tmp_path / "report.html").out
    assert re.search(rf"\n a +{error:.2%} ", text)
    for view in text, report.read_text(encoding="utf-8"):
        assert f"prevalence by fresh labels: {best['prevalence']['1']:.1%}" in view
        assert f"{segments(best)['B']['classifiers']['a']['precision']['1']:.1%}" in view

    rows = streamacc("estimate", *listed, "--csv").rows
    auto, calibrated = (r for r in rows if r["classifier"] == "a" and not r["segment_field"])
    assert (auto["basis"], calibrated["basis"]) == ("agreement", "agreement labels")
    assert float(calibrated["error"]) == pytest.approx(error, abs=1e-5)


def test_each_period_has_its_own_labels(judged):
    records = streamacc("estimate", *judged.labelled, "--every", "1d", "--json").records
    assert sum(record["audit"]["labels"] for record in records) == 700
    for record, wrong in zip(records, np.split(judged.judges["a"] != judged.truth, 2), strict=True):
        assert record["classifiers"]["a"]["error"] == pytest.approx(wrong.mean(), abs=0.06)


def test_with_every_label_each_period_and_segment_is_exact(tmp_path):
    part, day = np.tile(["good", "bad"], 200), np.repeat(["2026-01-01", "2026-01-02"], 200)
    truth = np.arange(400) // 2 % 2
    said = truth ^ ((part == "bad") & (day == day[-1]))
    gold = "--gold", table(tmp_path / "gold.csv", id=range(400), label=truth)
    command = "estimate", table(tmp_path / "f.csv", timestamp=day, part=part, m=said), *gold

    def errors(*flags):
        records = streamacc(*command, "--by", "part", "--json", *flags).records
        assert all(record["basis"] == ["labels"] for record in records)
        return [
            {v: s["classifiers"]["m"]["error"] for v, s in segments(r).items()} for r in records
        ]

    assert errors() == [{"good": 0, "bad": 0.5}]
    assert errors("--every", "1d") == [{"good": 0, "bad": 0}, {"good": 0, "bad": 1}]


@pytest.mark.parametrize("named", ["by flags", "for the domain alone"])
def test_a_lone_model_gets_one_record_and_each_country_its_part_of_the_reference(tmp_path, named):
    random = np.random.default_rng(1)
    country, truth = random.choice(["BR", "DE"], 3000), random.integers(2, size=3000)
    said = flipped(truth, np.where(country == "BR", 0.48, 0.16), random)
    reference = table(tmp_path / "ref.csv", country=country, m=said, truth=truth)
    flags = "--reference", reference, "--by", "country"
    if named != "by flags":
        flags = "-c", tmp_path / "config.yaml"
        flags[1].write_text("domains: {live: {reference: ref.csv, segments: [country]}}")
    live = table(tmp_path / "live.csv", country=country, m=said)
    (record,) = streamacc("estimate", live, *flags, "--json").records
    assert (record["method"], record["basis"], record["warnings"]) == (
        "calibrated",
        ["reference"],
        [],
    )
    errors = {value: s["classifiers"]["m"]["error"] for value, s in segments(record).items()}
    assert errors == pytest.approx({"BR": 0.48, "DE": 0.16}, abs=0.04)


def test_a_row_of_totals_in_a_reference_is_blamed_on_the_reference(tmp_path):
    scores = [0.1, 0.8] * 100
    reference = table(tmp_path / "ref.csv", m=[*scores, 90], truth=[0, 1] * 100 + [100])
    ran = streamacc("estimate", table(tmp_path / "live.csv", m=scores), "--reference", reference)
    assert (ran.code, "ref.csv, line 202" in ran.err) == (2, True)


def test_an_audit_by_a_field_asks_about_its_small_segments(tmp_path):
    random = np.random.default_rng(2)
    truth, land = random.integers(2, size=5000), np.repeat(["DE", "LU", "MT"], [4940, 30, 30])
    path = table(tmp_path / "f.csv", land=land, **{n: flipped(truth, 0.1, random) for n in "abc"})

    def asked(*flags):
        return Counter(land[int(row["id"])] for row in streamacc("audit", path, *flags).rows)

    spread, even = asked("--by", "land"), asked("--ignore", "land")
    assert (spread.total(), even.total()) == (200, 200)
    assert min(spread["LU"], spread["MT"]) >= 10 > even["LU"] + even["MT"]


@pytest.mark.parametrize("kind", ["classes", "answers"])
def test_known_mistakes_come_first_and_what_is_known_to_be_right_is_left_out(tmp_path, kind):
    columns = kinds.answers(300, misled=0.2)
    if kind == "classes":
        columns = {name: [int(each[-1]) % 2 for each in c] for name, c in columns.items()}
    truth, said = np.array(columns.pop("truth")), np.array(columns["b"])
    gold = table(tmp_path / "gold.csv", id=range(150), label=truth[:150], probability=[0.5] * 150)
    flags = "--kind", kind, "--gold", gold, "--classifier", "b", "--top", 300
    rows = streamacc("mistakes", table(tmp_path / "f.csv", **columns), *flags).rows
    wrong = np.flatnonzero(truth[:150] != said[:150]).tolist()
    known = [row for row in rows if int(row["id"]) < 150]
    assert [(int(row["id"]), row["chance_wrong"]) for row in known] == [
        (n, "1") for n in wrong[::-1]
    ]
    assert rows[0]["chance_wrong"] == "1" != rows[-1]["chance_wrong"]
