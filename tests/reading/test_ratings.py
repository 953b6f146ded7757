"""People's ratings as true labels: cut as the judges' are, or taken as given."""

import numpy as np
import pytest
import yaml

import streamacc as library
from tests.support.commands import read_csv, streamacc, write_csv

JUDGES = "a", "b", "c"
EXAMPLES = 300


def rated(low, high):
    """People's ratings, and those of judges who are often a step off."""
    rng = np.random.default_rng(1)
    people = rng.integers(low, high + 1, EXAMPLES)
    slips = {name: rng.choice([-1, 0, 1], EXAMPLES, p=[0.2, 0.6, 0.2]) for name in JUDGES}
    return people, {name: np.clip(people + slip, low, high) for name, slip in slips.items()}


def ranged(low, high, **keys):
    return keys | {"range": {name: [low, high] for name in JUDGES} | keys.get("range", {})}


def table(path, **columns):
    rows = zip(range(EXAMPLES), *columns.values(), strict=False)
    return write_csv(path, [dict(zip(["id", *columns], row, strict=True)) for row in rows])


@pytest.fixture
def estimate(tmp_path):
    """Runs `estimate --csv` with true labels of one origin."""

    def run(origin, judges, labels, keys):
        (config := tmp_path / "c.yaml").write_text(yaml.safe_dump({"defaults": keys}))
        outputs = table(
            tmp_path / "d.csv", **judges, **{"people": labels} if origin == "--truth" else {}
        )
        given = {
            "--truth": "people",
            "--gold": table(tmp_path / "gold.csv", label=labels),
            "--reference": table(tmp_path / "reference.csv", **judges, truth=labels),
        }
        return streamacc("estimate", outputs, "-c", config, origin, given[origin], "--csv")

    return run


def figures(ran):
    return [{k: v for k, v in row.items() if k != "solve_seconds"} for row in ran.rows]


ORIGINS = pytest.mark.parametrize("origin", ["--truth", "--gold", "--reference"])


@ORIGINS
@pytest.mark.parametrize(
    ("low", "high", "keys", "cut"),
    [
        (0, 3, {}, 2),
        (1, 5, {"thresholds": dict.fromkeys(JUDGES, 4)}, 4),
        (1, 5, {"range": {"truth": [1, 5]}, "thresholds": {"a": 4, "truth": 5}}, 5),
    ],
)
def test_ratings_give_the_figures_of_the_classes_that_they_are_cut_into(
    estimate, origin, low, high, keys, cut
):
    (people, judges), keys = rated(low, high), ranged(low, high, **keys)
    words = np.where(people >= cut, "yes", "no")
    expected = figures(estimate(origin, judges, words, keys))
    assert figures(estimate(origin, judges, people, keys)) == expected
    if "truth" not in keys["range"]:
        assert figures(estimate(origin, judges, (people >= cut) * 1, keys)) == expected


def test_the_library_cuts_ratings_too():
    people, judges = rated(1, 5)
    gold = {"id": range(EXAMPLES), "label": people.astype(float)}
    found = library.estimate(judges, gold=gold, **ranged(1, 5))
    assert found.errors["a"] == pytest.approx(np.mean((judges["a"] >= 3) != (people >= 3)))


@ORIGINS
@pytest.mark.parametrize(
    ("low", "high", "keys", "labels", "cause"),
    [
        (1, 5, {}, [0, 1, 4, 5], "may be classes or ratings"),
        (0, 3, {}, [0, 1] * 49 + [1, 3], "may be classes or ratings"),
        (0, 10, {}, [0, 1, 2], "may be classes or ratings"),
        (-1, 1, {}, [0, 1, -1], "may be classes or ratings"),
        (1, 5, {}, [2, 4, 9], "'9' is not one of the classes: 0, 1, or a rating from 1 to 5"),
        (1, 5, {"range": {"truth": [1, 5]}}, [0, 1], "'0' is not one of the classes: no, yes, or"),
        (1, 5, {"thresholds": {"a": 4}}, [1, 4], "ranges or thresholds differ"),
        (1, 5, {"range": {"a": [0, 10]}}, [1, 4], "ranges or thresholds differ"),
    ],
)
def test_labels_that_could_be_read_in_two_ways_are_refused(
    estimate, origin, low, high, keys, labels, cause
):
    labels = np.resize(labels, EXAMPLES)
    ran = estimate(origin, rated(low, high)[1], labels, ranged(low, high, **keys))
    assert (ran.code, cause in ran.err) == (2, True), ran.err


def test_the_config_settles_what_the_labels_cannot(estimate):
    judges, labels = rated(0, 3)[1], np.resize([0, 1], EXAMPLES)
    for keys, prevalence in ({}, 0.5), ({"range": {"truth": [0, 3]}}, 0):
        ran = estimate("--gold", judges, labels, ranged(0, 3, **keys))
        assert float(ran.rows[0]["prevalence"]) == prevalence
        assert ("for ratings write `range: {truth: [0, 3]}`" in ran.err) is (not keys)


def test_a_sheet_knows_its_scale_and_keeps_ratings_apart_from_classes(tmp_path):
    (config := tmp_path / "c.yaml").write_text(yaml.safe_dump({"defaults": ranged(0, 3)}))
    outputs = table(tmp_path / "d.csv", **rated(0, 3)[1]), "-c", config
    rows = streamacc("audit", *outputs, "--budget", 4).rows
    sheet = write_csv(tmp_path / "sheet.csv", [rows[0] | {"label": 1}, *rows[1:]])
    answers = [row | {"label": label} for row, label in zip(rows[1:], (1, 3, "Yes"), strict=True)]
    assert streamacc("label", sheet, "--import", write_csv(tmp_path / "in.csv", answers)).code == 0
    assert [row["label"] for row in read_csv(sheet)] == ["1", "1 of 3", "3 of 3", "yes"]
    out = tmp_path / "labels.csv"
    streamacc("estimate", *outputs, "--gold", sheet, "--labels-out", out)
    labels = {row["id"]: row["label"] for row in read_csv(out)}
    assert [labels[row["id"]] for row in rows] == ["1", "0", "1", "1"]


@pytest.mark.parametrize("averaged", [False, True])
def test_ordered_ratings_are_taken_as_given_though_no_judge_gives_them(estimate, averaged):
    people, judges = rated(1, 5)
    judges = {name: np.maximum(ratings, 2) for name, ratings in judges.items()}
    judges["b"] = np.where(judges["b"] == 3, 3.5, judges["b"])
    people = np.where(people == 4, 11 / 3, people) if averaged else people
    written = [(str, float, "{:.15f}".format)[n % 3](each) for n, each in enumerate(people)]
    written = written if not averaged else people
    rows = estimate("--gold", judges, written, {"ordered": True}).rows
    expected = [np.abs(ratings - people).mean() for ratings in judges.values()]
    assert [float(row["mae"]) for row in rows] == pytest.approx(expected, abs=1e-4)
    for origin in "--truth", "--reference":
        assert (
            "classes: '1', '2', '3', '3.5'"
            in estimate(origin, judges, written, {"ordered": True}).err
        )


@ORIGINS
@pytest.mark.parametrize(
    ("label", "keys"), [(-1, {}), (99, {}), (3.5, {"classes": [1, 2, 3, 4, 5]})]
)
def test_a_code_or_an_unlisted_step_is_no_rating(estimate, origin, label, keys):
    people, judges = rated(1, 5)
    ran = estimate(origin, judges, [*people[:-1], label], {"ordered": True} | keys)
    assert (ran.code, f"'{label}' is not one of the classes" in ran.err) == (2, True), ran.err
