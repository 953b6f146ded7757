"""Late labels, in the daemon and in a log, against what `truth` says of them."""

import numpy as np
import pytest

import streamacc
from tests.support.labelled import WAYS, Batch
from tests.support.stream import Stages, codes

RANDOM, POSITIVES = ({"reported": each, "within": "2m"} for each in ("random", "positives"))
NEVER = {"reported": "never"}
QUEUE = "`truth: {flagged: {by: prod, reported: random, within: 2h}, reported: "


def queue(reviews, rest):
    return {"flagged": {"by": "prod", **reviews}, **rest}


def played(stages, batch, way):
    stages.send(batch.record)
    stages.label(batch.labels(way))
    return stages.step()


def in_the_daemon(truth, way):
    stages = Stages(truth=truth)
    played(stages, Batch.of(8000), way)
    return stages.step(180)


def in_a_log(truth, way):
    batch = Batch.of(8000)
    rows = WAYS[way](batch)
    gold = {"id": np.flatnonzero(rows), "label": batch.truth[rows]}
    return streamacc.estimate({"prod": batch.scores}, gold=gold, truth=truth)


def warning(estimate):
    return "".join(w.message for w in estimate.warnings if w.code == "labels_not_random")


everywhere = pytest.mark.parametrize("estimate", [in_the_daemon, in_a_log])


@everywhere
@pytest.mark.parametrize(
    ("truth", "way", "advice"),
    [
        (RANDOM, "positives", "`truth: {reported: positives, within: 30d}`"),
        (RANDOM, "reviews", QUEUE + "never}`"),
        (RANDOM, "reviews and reports", QUEUE + "positives, within: 30d}`"),
        (RANDOM, "reviews and a sample", QUEUE + "random, within: 30d}`"),
        (RANDOM, "doubtful", "No config fits"),
        (POSITIVES, "reviews", QUEUE + "never}`"),
        (POSITIVES, "reviews and reports", QUEUE + "positives, within: 30d}`"),
        (POSITIVES, "random", "`truth.reported: random`"),
        (POSITIVES, "confirmed reviews", "reported: positives, within: 2h}, reported: never}`"),
        (queue(RANDOM, NEVER), "confirmed reviews", "`truth.flagged.reported: positives`"),
        (queue(POSITIVES, NEVER), "half of the reviews", "`truth.flagged.reported: random`"),
    ],
)
def test_they_give_no_figure_and_the_warning_names_what_fits(estimate, truth, way, advice):
    found = estimate(truth, way)
    assert advice in warning(found)
    prod = found.classifiers["prod"]
    assert (prod.error, prod.precision, prod.audited, found.audit.labels) == (None, None, None, 0)


@everywhere
@pytest.mark.parametrize(
    ("rest", "way", "advice"),
    [
        (RANDOM, "reviews and reports", "`truth.reported: positives`"),
        (POSITIVES, "reviews and a sample", "`truth.reported: random`"),
        (NEVER, "reviews and reports", "`truth.reported: positives`"),
    ],
)
def test_sound_reviews_give_precision_whatever_the_other_labels_are(estimate, rest, way, advice):
    found, batch = estimate(queue(RANDOM, rest), way), Batch.of(8000)
    assert advice in warning(found)
    prod = found.classifiers["prod"]
    assert prod.precision["1"] == pytest.approx(batch.truth[batch.flagged].mean())
    assert (prod.error, prod.recall, prod.audited) == (None, None, None)


@everywhere
@pytest.mark.parametrize(
    ("truth", "way"),
    [
        (RANDOM, "random"),
        (POSITIVES, "positives"),
        (POSITIVES, "all"),
        (POSITIVES, "positives and a sample"),
        (queue(RANDOM, POSITIVES), "reviews and reports"),
        (queue(RANDOM, RANDOM), "reviews and a sample"),
        (queue(POSITIVES, POSITIVES), "positives"),
    ],
)
def test_labels_that_are_what_it_says_give_the_error(estimate, truth, way):
    found, batch = estimate(truth, way), Batch.of(8000)
    assert not warning(found)
    error = (batch.flagged != batch.truth).mean()
    assert found.errors["prod"] == pytest.approx(error, abs=0.006)


def test_not_even_the_first_labels_of_one_class_give_a_figure():
    """Half of the examples are positive, so these look much like a random sample."""
    stages = Stages(truth=RANDOM)
    for seed in range(25):
        found = played(stages, Batch.of(16, seed, positives=0.5, skill=3.5), "positives")
        assert not found.errors
    assert "`truth: {reported: positives, within: 30d}`" in warning(found)


@pytest.mark.parametrize(("way", "warned"), [("reviews", True), ("all", False)])
def test_a_queue_is_noticed_before_within_has_passed(way, warned):
    assert bool(warning(played(Stages(truth=POSITIVES), Batch.of(2000), way))) == warned


def test_a_model_that_misses_nothing_is_believed():
    batch = Batch.of(8000, positives=0.1, skill=7)
    gold = {"id": np.flatnonzero(batch.truth), "label": batch.truth[batch.truth == 1]}
    found = streamacc.estimate({"prod": batch.scores}, gold=gold, truth=POSITIVES)
    assert found.classifiers["prod"].recall["1"] == pytest.approx(1)


@pytest.mark.parametrize("truth", [POSITIVES, RANDOM])
def test_a_report_that_is_withdrawn_is_still_a_report(truth):
    stages, batch = Stages(truth=truth), Batch.of(8000)
    played(stages, batch, "positives")
    stages.label((id_, 0) for id_, _ in batch.labels("positives")[:40])
    found = stages.step(180)
    assert ("labels" in found.basis) == (truth is POSITIVES)
    assert ("every label is 1" in warning(found)) == (truth is RANDOM)


@pytest.mark.parametrize(
    ("truth", "sound", "faulty"),
    [
        (RANDOM, "random", "reviews"),
        (POSITIVES, "positives", "random"),
        (queue(RANDOM, POSITIVES), "reviews and reports", "positives"),
    ],
)
def test_a_feed_that_goes_wrong_is_left_out_until_it_is_mended(truth, sound, faulty):
    stages, seeds = Stages(truth=truth), iter(range(100))

    def after_minutes(count, way):
        for _ in range(count):
            batch = Batch.of(1000, next(seeds), positives=0.1)
            found = played(stages, batch._replace(scores=batch.scores.round()), way)
        return found

    assert "labels_not_random" not in codes(before := after_minutes(4, sound))
    assert "labels_not_random" in codes(after_minutes(7, faulty))
    stages.restart()
    assert "labels_not_random" in codes(found := stages.step())
    assert not found.errors
    assert "labels_not_random" not in codes(found := after_minutes(6, sound))
    assert found.errors["prod"] == pytest.approx(before.errors["prod"], abs=0.015)


@pytest.mark.parametrize("truth", [RANDOM, POSITIVES, queue(RANDOM, NEVER)])
def test_the_warning_is_back_after_a_window_with_no_traffic(truth):
    stages = Stages(truth=truth)
    played(stages, Batch.of(3000), "reviews and reports")
    stages.step(900)
    stages.restart()
    stages.step()
    assert warning(played(stages, Batch.of(10, 1), "reviews and reports"))


def test_labels_count_once_the_config_is_mended():
    stages, batch = Stages(truth=RANDOM), Batch.of(8000)
    played(stages, batch, "positives")
    stages.step(180)
    assert warning(played(stages, Batch.of(100, 1), "positives"))
    stages.config = Stages(truth=POSITIVES).config
    stages.restart()
    found = stages.step()
    assert not warning(found)
    assert found.classifiers["prod"].audited.error == pytest.approx(
        (batch.flagged != batch.truth).mean(), abs=0.005
    )
