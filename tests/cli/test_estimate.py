import subprocess
import sys

import numpy as np
import pytest

from tests.support.commands import read_csv, rows_of, streamacc, write_csv
from tests.support.simulate import simulate

SAMPLE = simulate([0.1, 0.2, 0.3], examples=3000, seed=2)


@pytest.fixture
def spam(tmp_path):
    return write_csv(tmp_path / "spam.csv", rows_of(SAMPLE))


def errors(record):
    return {name: found["error"] for name, found in record["classifiers"].items()}


def test_a_file_gives_one_record_by_auto_named_after_its_stem(spam):
    (record,) = streamacc("estimate", spam, "--ignore", "truth", "--json").records
    assert (record["domain"], record["method"]) == ("spam", "auto")
    assert errors(record) == pytest.approx(SAMPLE.true_errors(), abs=0.03)


def test_truth_is_shown_and_never_reaches_an_estimator(spam):
    (told,) = streamacc("estimate", spam, "--truth", "truth", "--json").records
    (blind,) = streamacc("estimate", spam, "--ignore", "truth", "--json").records
    assert told["classifiers"] == blind["classifiers"]
    table = streamacc("estimate", spam, "--truth", "truth").out
    assert f"{SAMPLE.true_errors()['c02']:.2%}" in table
    assert "agreement alone" not in table  # since the true errors stand beside the estimates
    assert "agreement alone" in streamacc("estimate", spam, "--ignore", "truth").out


def test_methods_come_from_the_flags_and_else_from_the_config(spam, tmp_path):
    (config := tmp_path / "config.yaml").write_text("estimation: {methods: [ar, majority]}")

    def methods(*flags):
        ran = streamacc("estimate", spam, "--ignore", "truth", "--json", "-c", config, *flags)
        return [record["method"] for record in ran.records]

    assert methods() == ["ar", "majority"]
    assert methods("--method", "map", "--method", "ar-2") == ["map", "ar-2"]


def test_a_threshold_of_zero_makes_every_score_positive(tmp_path):
    path = write_csv(tmp_path / "f.csv", [{"a": 0.1, "b": 0.2, "c": 0.3}] * 200)
    (record,) = streamacc("estimate", path, "--threshold", "0", "--json").records
    assert {found["positive_rate"] for found in record["classifiers"].values()} == {1}


def test_the_seed_decides_a_samplers_draws(spam):
    def sampled(seed):
        flags = "--ignore", "truth", "--method", "ee", "--json", "--seed", seed
        return errors(*streamacc("estimate", spam, *flags).records)

    assert sampled(0) == sampled(0) != sampled(1)


def test_a_tiny_domain_leaves_a_healthy_one_alone(spam, tmp_path):
    tiny = write_csv(tmp_path / "tiny.csv", rows_of(SAMPLE)[:2])
    records = streamacc("estimate", tiny, spam, "--ignore", "truth", "--json").records
    assert [record["status"] for record in records] == ["ok", "insufficient_data"]


def test_names_stay_whole_and_are_not_markup(tmp_path):
    names = ["[red]a[/red]", ":smile:", "x" * 150]
    rows = [dict(zip(names, row.values(), strict=False)) for row in rows_of(SAMPLE)]
    table = streamacc("estimate", write_csv(tmp_path / "[b].csv", rows)).out
    assert all(name in table for name in [*names, "[b]"])


def test_labels_follow_the_input_and_never_hold_a_formula(tmp_path):
    rows = [
        row | {"id": f"={n}" if n == 1 else f"{n:05}", "domain": "ab"[n % 2] if n else "tiny"}
        for n, row in enumerate(rows_of(SAMPLE))
    ]
    path, out = write_csv(tmp_path / "f.csv", rows), tmp_path / "labels.csv"
    assert streamacc("estimate", path, "--ignore", "truth", "--labels-out", out).code == 0
    labels = read_csv(out)
    assert labels[0] == {"domain": "tiny", "id": "00000", "label": "", "confidence": ""}
    assert [row["id"] for row in labels[1:]] == ["'=1", *(row["id"] for row in rows[2:])]
    assert np.mean([int(row["label"]) for row in labels[1:]] == SAMPLE.truth[1:]) > 0.88


def test_the_report_is_a_page_of_the_results(spam, tmp_path):
    page = tmp_path / "report.html"
    assert streamacc("estimate", spam, "--truth", "truth", "--report", page).code == 0
    assert "c02" in page.read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--method", "best"], '"best" is not one of'),
        (["--threshold", "5"], "from 0 to 1"),
        (["--seed", "-1"], "whole number"),
        (["--truth", "Real"], "is not one of the columns: c00"),
        (["--labels-out", "SPAM"], "in use by this command"),
        (["--report", "no/such/folder.html"], "folder that exists"),
        (["SPAM"], "given twice"),
        (["no-such.csv"], "cannot read no-such.csv"),
    ],
)
def test_bad_usage_exits_with_2_and_a_message(spam, flags, message):
    ran = streamacc("estimate", spam, *(spam if flag == "SPAM" else flag for flag in flags))
    assert (ran.code, ran.out) == (2, "")
    assert message in ran.err


def test_a_mistyped_ignore_is_pointed_out(spam):
    assert "'cc00'" in streamacc("estimate", spam, "--ignore", "cc00").err
    assert streamacc("estimate", spam, "--ignore", "truth", "--ignore", "c00").err == ""


def test_a_pipe_can_be_read_twice(spam, tmp_path):
    out = tmp_path / "labels.csv"
    command = [sys.executable, "-m", "streamacc", "estimate", "-", "--labels-out", out]
    subprocess.run(command, input=spam.read_bytes(), check=True, capture_output=True)
    assert len(read_csv(out)) == 3000


def test_nell_is_estimated_within_a_point(data):
    flags = "--truth", "Real", "--threshold", "0.05", "--method", "ar"
    table = streamacc("estimate", *sorted((data / "nell").glob("*.csv")), *flags).out
    assert float(table.split("in points: ar ")[1].split()[0]) <= 0.55


def test_judges_that_use_different_words_are_refused_with_the_way_out(tmp_path):
    (path := tmp_path / "judges.csv").write_text(
        "a,b,c,d\n" + "pass,pass,right,right\nfail,fail,wrong,wrong\n" * 100
    )
    done = streamacc("estimate", path)
    assert done.code == 2
    assert "`aliases`" in done.err


def test_names_and_verdicts_that_are_probably_slips_get_a_warning(tmp_path):
    (path := tmp_path / "judges.csv").write_text("a,bert,label\n" + "x,x,x\ny,y,y\nNone,None,y\n")
    (config := tmp_path / "config.yaml").write_text(
        "{defaults: {groups: [[a, Bert]]}, domains: {jugdes: {}, unrelated: {}}}"
    )
    said = streamacc("estimate", path, "-c", config).err
    for slip in "'None' is read as a class", "'label' seems to", "is it 'bert'", "is it 'judges'":
        assert slip in said
    assert "unrelated" not in said
