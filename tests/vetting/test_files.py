"""Labels of some of a file's examples, which are taken for a random sample."""

import pickle

import numpy as np
import pytest

import streamacc
from benchmarks.shifted import write_days
from tests.support import commands
from tests.support.kinds import SIMULATIONS, outputs
from tests.support.labelled import WAYS, Batch
from tests.support.stream import codes

BATCH = Batch.of(10_000)
QUEUE = "`truth: {flagged: {by: prod, reported: random, within: 2h}, reported: "


def gold(rows, truth):
    return {"id": np.flatnonzero(rows), "label": np.asarray(truth)[rows]}


def warning(estimate):
    return "".join(w.message for w in estimate.warnings if w.code == "labels_not_random")


@pytest.mark.parametrize(
    ("way", "advice"),
    [
        ("positives", "`truth: {reported: positives, within: 30d}`"),
        ("reviews", QUEUE + "never}`"),
        ("reviews and reports", QUEUE + "positives, within: 30d}`"),
        ("reviews and a sample", QUEUE + "random, within: 30d}`"),
        ("appeals", "No config fits"),
        ("doubtful", "No config fits"),
    ],
)
def test_selected_labels_reach_no_figure_and_the_warning_names_what_fits(way, advice):
    old = Batch.of(2000, 1)
    table = {"prod": BATCH.scores, "next": BATCH.scores**2, "land": BATCH.ids % 2}
    keys = {"champion": "prod", "segments": ["land"]}
    keys["reference"] = {"prod": old.scores, "next": old.scores**2, "truth": old.truth}
    found = streamacc.estimate(table, gold=gold(WAYS[way](BATCH), BATCH.truth), **keys)
    without = streamacc.estimate(table, **keys)
    assert advice in warning(found)
    assert (found.basis, found.audit) == (("reference",), None)
    assert (found.classifiers, found.segments) == (without.classifiers, without.segments)


def test_labels_of_one_class_are_refused_though_the_outputs_say_nothing():
    batch = Batch.of(2000, positives=0.1, skill=0)
    counts = streamacc.Counts({"prod": batch.scores}, gold=gold(batch.truth == 1, batch.truth))
    found = pickle.loads(pickle.dumps(counts)).estimate()
    assert "every label is 1" in warning(found)
    assert not found.errors


def test_so_are_labels_that_leave_out_what_was_blocked():
    found = streamacc.estimate({"prod": BATCH.scores}, gold=gold(~BATCH.flagged, BATCH.truth))
    assert "No config fits" in warning(found)


@pytest.mark.parametrize("labels", [1, 3, 10, 30, 300])
def test_random_labels_are_used_though_they_hold_no_positive(labels):
    for seed in range(5):
        batch = Batch.of(1000, seed, positives=0.002)
        rows = batch.luck.argsort() < labels
        assert not warning(streamacc.estimate({"prod": batch.scores}, gold=gold(rows, batch.truth)))


@pytest.mark.parametrize("kind", SIMULATIONS)
def test_answers_and_values_are_vetted_too(kind, tmp_path):
    columns = {name: np.array(column) for name, column in SIMULATIONS[kind](2000).items()}
    queue = columns["a"] > 40 if kind == "values" else columns["a"] != columns["b"]
    for rows, refused in (queue, True), (np.arange(2000) % 5 == 0, False):
        found = streamacc.estimate(outputs(columns), kind=kind, gold=gold(rows, columns["truth"]))
        assert ("labels" not in found.basis, "labels_not_random" in codes(found)) == (refused,) * 2
        partly = columns | {"truth": np.where(rows, columns["truth"].astype(str), "")}
        path = write_days(tmp_path / "log.csv", partly, days=1)
        assert ("not used" in shown(path, "--kind", kind)) == refused


def shown(*arguments):
    return " ".join(commands.streamacc("estimate", *arguments).out.split())


@pytest.mark.parametrize(("way", "used"), [("reviews", False), ("random", True)])
def test_a_column_with_gaps_is_the_truth_only_if_it_is_random(way, used, tmp_path):
    column = np.where(WAYS[way](BATCH), BATCH.truth.astype(str), "")
    path = write_days(tmp_path / "log.csv", {"prod": BATCH.scores, "fraud": column}, days=1)
    printed = shown(path, "--truth", "fraud")
    assert ("true error" in printed, "give them with --gold" in printed) == (used, not used)


def test_each_period_may_have_its_own_rate_of_labels(tmp_path):
    days = Batch.of(3000), Batch.of(3000, 1, positives=0.3)
    truth = [
        np.where(d.luck < r, d.truth.astype(str), "")
        for d, r in zip(days, (0.02, 0.5), strict=True)
    ]
    columns = {"prod": np.concatenate([d.scores for d in days]), "truth": np.concatenate(truth)}
    path = write_days(tmp_path / "log.csv", columns, days=2)
    assert "labels_not_random" not in shown(path, "--json", "--every", "1d")
    assert "labels_not_random" in shown(path, "--json")


@pytest.mark.parametrize(
    "truth",
    [
        None,
        {"reported": "random", "within": "1d"},
        {
            "flagged": {"by": "prod", "reported": "random", "within": "2h"},
            "reported": "positives",
            "within": "1d",
        },
    ],
)
def test_reviews_are_noticed_though_the_scores_are_low_and_the_threshold_is_forgotten(truth):
    outputs, keys = {"id": BATCH.ids, "prod": BATCH.scores / 100}, {"truth": truth} if truth else {}
    reviews = gold(WAYS["reviews and reports"](BATCH), BATCH.truth)
    found = streamacc.estimate(outputs, gold=reviews, **keys)
    assert "set `threshold`" in warning(found)
    assert not found.errors


@pytest.mark.parametrize("keys", [{}, {"truth": {"reported": "random", "within": "1d"}}])
def test_random_labels_of_low_scores_are_used(keys):
    for seed in range(5):
        batch = Batch.of(3000, seed)
        outputs = {"id": np.arange(3000), "prod": batch.scores / 100}
        found = streamacc.estimate(outputs, gold=gold(batch.luck < 0.2, batch.truth), **keys)
        assert found.basis == ("labels",)
