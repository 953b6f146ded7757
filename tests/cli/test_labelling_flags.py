"""`--champion`, `--context`, skipped rows of a sheet, and `mistakes`."""

import numpy as np
import pytest

from streamacc._files.sheets import unmarked
from tests.support.commands import rows_of, streamacc, write_csv
from tests.support.simulate import simulate

SAMPLE = simulate([0.15, 0.04, 0.1], examples=2000, seed=1)
TEXTS = ["=1+1", 'two\nlines, "quoted"', "007", "'tis", "", "plain words"]
ROWS = [row | {"id": n, "text": TEXTS[n % 6]} for n, row in enumerate(rows_of(SAMPLE))]
READING = ["--ignore", "truth", "--context", "text"]


@pytest.fixture
def spam(tmp_path):
    return write_csv(tmp_path / "spam.csv", ROWS)


def filled_sheet(spam, *flags):
    rows = streamacc("audit", spam, *READING, "--budget", 100, *flags).rows
    return [row | {"label": SAMPLE.truth[int(row["id"])]} for row in rows]


def estimated(spam, rows, *flags):
    gold = write_csv(spam.with_name("gold.csv"), rows)
    return streamacc("estimate", spam, *READING, "--gold", gold, "--json", *flags)


def test_a_sheet_decides_a_promotion(spam):
    champion = "--champion", "c00"
    (record,) = estimated(spam, filled_sheet(spam, *champion), *champion).records
    errors, versus = SAMPLE.true_errors(), record["classifiers"]["c01"]["versus"]
    assert (versus["champion"], versus["verdict"]) == ("c00", "better")
    assert versus["difference"] == pytest.approx(errors["c01"] - errors["c00"], abs=0.04)
    assert "versus" not in record["classifiers"]["c00"]


def test_with_no_sheet_the_difference_is_only_bounded(spam):
    (record,) = streamacc("estimate", spam, *READING, "--champion", "c00", "--json").records
    versus = record["classifiers"]["c01"]["versus"]
    disagreement = np.mean([row["c00"] != row["c01"] for row in ROWS])
    assert versus["interval"] == pytest.approx([-disagreement, disagreement])
    assert "difference" not in versus


@pytest.mark.parametrize(
    "command", [["audit", "--champion"], ["estimate", "--champion"], ["mistakes", "--classifier"]]
)
def test_a_mistyped_classifier_is_refused(spam, command):
    ran = streamacc(*command, "c0", spam, *READING)
    assert (ran.code, '"c0" is not one of the classifiers: c00, c01, c02' in ran.err) == (2, True)


def test_a_sheet_shows_each_examples_context_as_text(spam):
    rows = filled_sheet(spam)
    assert list(rows[0]) == ["domain", "id", "probability", "label", "text"]
    assert all(unmarked(row["text"]) == TEXTS[int(row["id"]) % 6] for row in rows)
    assert {"'=1+1", "'007", "plain words", ""} <= {row["text"] for row in rows}


def test_context_that_is_missing_or_would_clash_is_named(spam):
    assert "found no such column" in streamacc("audit", spam, *READING, "--context", "url").err
    assert 'its own column "Label"' in streamacc("audit", spam, "--context", "Label").err


def test_skipped_rows_are_counted_unless_they_have_a_label(spam):
    rows = [row | {"skipped": ""} for row in filled_sheet(spam)]
    rows[0]["skipped"] = "yes"
    for row in rows[1:31]:
        row.update(label="", skipped="Yes")
    rows[31]["label"] = ""
    (record,) = estimated(spam, rows).records
    assert [record["audit"][key] for key in ("labels", "skipped", "pending")] == [69, 30, 1]
    assert "many_skips" in [warning["code"] for warning in record["warnings"]]
    rows[31]["skipped"] = "later"
    assert 'skipped is "later"' in estimated(spam, rows).err


def test_the_examples_to_look_at_are_mistakes(spam):
    rows = streamacc("mistakes", spam, *READING, "--classifier", "c00", "--top", 50).rows
    examples = [ROWS[int(row["id"])] for row in rows]
    assert np.mean([example["c00"] != example["truth"] for example in examples]) > 0.9
    assert len(rows) == 50
    for row, example in zip(rows, examples, strict=True):
        assert (int(row["output"]), int(row["likely"])) == (example["c00"], 1 - example["c00"])
        assert unmarked(row["text"]) == example["text"]
    chances = [float(row["chance_wrong"]) for row in rows]
    assert chances == sorted(chances, reverse=True)


def test_with_no_estimate_the_scores_rank_the_mistakes(tmp_path):
    scores = {"sure": (0.99, 0.9), "opposed": (0.6, 0.01), "doubtful": (0.4, 0.4)}
    rows = [{"id": id_, "a": a, "b": b} for id_, (a, b) in scores.items()]
    ran = streamacc("mistakes", write_csv(tmp_path / "two.csv", rows), "--classifier", "a")
    assert [row["id"] for row in ran.rows] == ["opposed", "doubtful", "sure"]
    assert "own scores" in ran.err


def test_a_lone_bare_label_has_no_likelier_mistake(tmp_path):
    path = write_csv(tmp_path / "one.csv", [{"a": 1}, {"a": 0}])
    assert "nothing speaks against" in streamacc("mistakes", path, "--classifier", "a").err
