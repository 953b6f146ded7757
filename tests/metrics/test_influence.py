"""An example's influence is what adding it to a large table does to a metric."""

import numpy as np
import pytest

from streamacc._methods.confusion import confusion
from streamacc._methods.influence import Slopes, ranking_influence
from streamacc._metrics import METRIC_NAMED, METRICS, Ranking, Scale

SAID = np.array([[0, 0], [0, 1], [1, -1], [1, 1], [-1, 0]])
TRUTHS = np.array([[90, 3], [7, 4], [2, 5], [1, 9], [6, 1]]) * 1e4
SCALES = Scale(), Scale(values=(1.0, 4.0)), Scale(costs=(200.0, 5.0))
CASES = [(m, s) for m in METRICS for s in SCALES if isinstance(confusion(SAID, TRUTHS, s), m.reads)]


@pytest.mark.parametrize(("metric", "scale"), CASES, ids=[metric.name for metric, _ in CASES])
def test_of_classes(metric, scale):
    def figure(truths):
        figures = metric.of(confusion(SAID, truths, scale))
        return np.broadcast_to(figures[..., 1] if metric.by_class else figures, 2)[1]

    moves = [figure(TRUTHS + one.reshape(5, 2)) - figure(TRUTHS) for one in np.eye(10)]
    found = Slopes(metric, confusion(SAID, TRUTHS, scale)).influence(1, SAID[:, 1])
    assert found.ravel() == pytest.approx(moves, rel=1e-3, abs=1e-12)


@pytest.mark.parametrize("metric", [m for m in METRICS if m.reads is Ranking], ids=lambda m: m.name)
def test_of_scores(metric):
    def figure(truths):
        return metric.of(Ranking(truths.sum(axis=1), truths[:, 1]))

    moves = [figure(TRUTHS + one.reshape(5, 2)) - figure(TRUTHS) for one in np.eye(10)]
    found = ranking_influence(metric, TRUTHS.sum(axis=1), TRUTHS[:, 1])
    assert found.ravel() == pytest.approx(moves, rel=1e-3, abs=1e-12)


def test_each_classifier_may_be_taken_for_a_class_of_its_own_however_many_there_are():
    rng, classes, labels = np.random.default_rng(0), 150, np.array([3, 149])
    table = confusion(rng.integers(classes, size=(2000, 2)), rng.random((2000, classes)))
    said = np.arange(classes)
    found = Slopes(METRIC_NAMED["recall"], table, labels).influence(np.arange(2)[:, None], said)
    for column, label in enumerate(labels):
        support, expected = table.support[column, label], np.zeros((classes, classes))
        expected[:, label] = ((said == label) - table.hits[column, label] / support) / support
        assert found[column] == pytest.approx(expected, rel=1e-3, abs=1e-9)
