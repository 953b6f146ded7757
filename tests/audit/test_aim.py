"""An audit spends its requests on what the domain is judged by, on files and in the daemon."""

import numpy as np
import pytest

from benchmarks.recall import World
from benchmarks.sheets import Trial
from tests.support.commands import streamacc, write_csv
from tests.support.stream import Stages

BUDGET, PANES = 200, 5
COSTS = {"false_positive": 5, "false_negative": 200}
QUEUE = {"flagged": {"by": "m", "reported": "random", "within": "2h"}, "reported": "never"}


def of_file(outputs, **keys):
    """The requested rows of some outputs, and their chances."""
    rows, chances = Trial(outputs, np.ones(len(outputs["m"]), int), **keys).asked(BUDGET, seed=0)
    return np.array(rows, int), np.array(chances)


def of_daemon(outputs, **keys):
    stages = Stages(**keys, audit={"budget": BUDGET / PANES * 60})
    for rows in np.array_split(np.arange(len(outputs["m"])), PANES):
        pane = {name: column[rows].tolist() for name, column in outputs.items()}
        stages.send({"ids": rows.tolist(), "outputs": pane})
        stages.step()
    stages.step()
    rows = np.array([request.id for request in stages.requests], int)
    return rows, np.array([request.probability for request in stages.requests])


everywhere = pytest.mark.parametrize("asked", [of_file, of_daemon])


def rare(world):
    scores, truth = world.drawn(np.random.default_rng(0))
    return scores[:, 0], truth


@everywhere
@pytest.mark.parametrize(
    ("metric", "highest", "flagged", "suspected"),
    [
        ("recall", 1, 8, 25),
        ("recall", 0.018, 8, 25),
        ("precision", 0.018, 60, 0),
        ("f1", 1, 20, 20),
        ("cost", 1, 0, 25),
        ("prevalence", 0.018, 8, 25),
        ("average_precision", 1, 15, 15),
    ],
)
def test_requests_go_where_the_metric_is_decided(asked, metric, highest, flagged, suspected):
    """At random, 3 would be of flagged examples, and 10 of the next highest 5% of the scores."""
    scores, _ = rare(world := World(highest=highest))
    rows, chances = asked({"m": scores}, metric=metric, threshold=world.threshold, costs=COSTS)
    above = scores >= world.threshold
    near = ~above & (scores > np.quantile(scores[~above], 0.95))
    assert len(rows) == BUDGET
    assert above[rows].sum() >= flagged
    assert near[rows].sum() >= suspected
    assert (~above & ~near)[rows].sum() >= 80  # where confident mistakes would be
    assert (1 / chances).sum() == pytest.approx(len(scores), rel=0.1)


@everywhere
def test_scores_steer_it_even_if_none_is_flagged(asked):
    scores, _ = rare(World(highest=0.018))
    rows, _ = asked({"m": scores}, metric="average_precision")
    assert (scores[rows] > np.quantile(scores, 0.95)).sum() >= 30
    assert len(asked({"m": scores}, metric="recall")[0]) == BUDGET


@everywhere
def test_roc_auc_asks_where_a_surprise_would_reorder_the_most(asked):
    """Of even classes, that is at either end. At random, 80 would be of the outer fifths."""
    scores = np.random.default_rng(0).uniform(0.3, 0.7, 3000)
    rows, _ = asked({"m": scores}, metric="roc_auc")
    assert (np.abs(scores[rows] - 0.5) > 0.12).sum() >= 95


@everywhere
def test_a_mean_rating_is_asked_for_where_the_judges_are_far_apart(asked):
    rng = np.random.default_rng(0)
    truth, *guesses = rng.integers(1, 6, (4, 3000))
    ratings = np.where(rng.random((3, 3000)) < 0.3, guesses, truth)
    outputs, apart = dict(zip("klm", ratings, strict=True)), np.ptp(ratings, axis=0)
    rows, _ = asked(outputs, metric="mean", ordered=True, classes=[1, 2, 3, 4, 5])
    assert apart[rows].mean() > 1.15 * apart.mean()


@everywhere
@pytest.mark.parametrize("metric", ["error", "recall"])
def test_beside_a_review_queue_only_the_unflagged_are_asked_about(asked, metric):
    scores, _ = rare(World())
    rows, _ = asked({"m": scores}, metric=metric, threshold=0.3, truth=QUEUE)
    assert len(rows) == BUDGET
    assert scores[rows].max() < 0.3
    assert not len(asked({"m": 0.5 + scores[:500] / 2}, metric=metric, truth=QUEUE)[0])


def test_the_command_takes_the_metric_as_a_flag(tmp_path):
    scores, _ = rare(World())
    path = write_csv(tmp_path / "fraud.csv", [{"m": score} for score in scores])
    sheet = streamacc("audit", path, "--metric", "precision", "--budget", 50).rows
    assert sum(scores[int(row["id"])] >= 0.5 for row in sheet) >= 24


@pytest.mark.parametrize("hidden", [0, 0.5])
def test_the_interval_of_a_rare_class_s_recall_is_narrow_and_holds(hidden):
    """Release 1.1.0 left it over 0.6 wide."""
    scores, truth = rare(World(hidden=hidden))
    trial = Trial({"m": scores}, truth, metric="recall", threshold=0.3)
    found = [trial.audit(BUDGET, seed).classifiers["m"] for seed in range(30)]
    low, high = np.transpose([each.recall_interval["1"] for each in found])
    true = np.mean(scores[truth == 1] >= 0.3)
    assert np.mean((low <= true) & (true <= high)) >= 0.85
    assert np.mean(high - low) < 0.5
