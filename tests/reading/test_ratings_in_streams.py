"""People's ratings in the daemon: as an audit's answers, unasked, and as late labels."""

import numpy as np
import pytest

from tests.reading.test_ratings import EXAMPLES, ranged, rated
from tests.support.stream import Stages, codes

ORDERED = {"ordered": True, "classes": [1, 2, 3, 4, 5]}


def requested(stages, judges, labels):
    for request in stages.requests:
        stages.answer(id=request.id, label=labels[int(request.id)])


def volunteered(stages, judges, labels):
    for row, label in enumerate(labels):
        outputs = {name: int(ratings[row]) for name, ratings in judges.items()}
        stages.answer(id=row, label=label, outputs=outputs)


def late(stages, judges, labels):
    stages.label(enumerate(labels))


KEYS = {
    requested: {"audit": {"budget": 100 * EXAMPLES}},
    volunteered: {"audit": {"random_labels": True}},
    late: {"truth": {"reported": "random", "within": "3m"}},
}
pytestmark = pytest.mark.parametrize("origin", KEYS)


def labelled(origin, judges, labels, keys):
    """With a label sent for every example, and time for it to count."""
    stages = Stages(**KEYS[origin], **keys)
    outputs = {name: ratings.tolist() for name, ratings in judges.items()}
    stages.send({"ids": list(range(EXAMPLES)), "outputs": outputs})
    stages.step()
    stages.step()
    origin(stages, judges, labels)
    stages.step()
    return stages


def errors(judges, cut, positive):
    found = {name: np.mean((ratings >= cut) != positive) for name, ratings in judges.items()}
    return pytest.approx(found, abs=1e-5)


@pytest.mark.parametrize(("low", "high", "cut"), [(0, 3, 2), (1, 5, 3)])
def test_ratings_are_cut_as_the_judges_are_and_classes_stay_classes(origin, low, high, cut):
    people, judges = rated(low, high)
    forms = int, str, lambda n: f"{n} of {high}", lambda n: "yes" if n >= cut else "no"
    mixed = [forms[row % 4](rating) for row, rating in enumerate(people.tolist())]
    for labels in mixed, (1 * (people >= cut)).tolist():
        record = labelled(origin, judges, labels, ranged(low, high)).step()
        assert record.errors == errors(judges, cut, people >= cut)


@pytest.mark.parametrize(
    ("keys", "cause"),
    [({}, "may be classes or ratings"), ({"thresholds": {"a": 1.8}}, "thresholds differ")],
)
def test_labels_in_doubt_are_left_out_until_the_config_settles_them(origin, keys, cause):
    people, judges = rated(0, 3)
    people = np.where(np.arange(EXAMPLES) < 5, 3, people.clip(max=1))
    stages = labelled(origin, judges, people.tolist(), ranged(0, 3, **keys))
    record = stages.step()
    assert ("labels" in record.basis, record.audit.labels) == (False, 0)
    (warning,) = (each for each in record.warnings if each.code != "no_labels")
    assert (warning.code, cause in warning.message) == ("unusable_labels", True)

    thresholds = keys.get("thresholds", {}) | {"truth": 2}
    settled = ranged(0, 3, range={"truth": [0, 3]}, thresholds=thresholds)
    stages.config = Stages(**KEYS[origin], **settled).config
    stages.restart()
    record = stages.step()
    assert record.errors == errors(judges, 2, people >= 2)
    assert "unusable_labels" not in codes(record)


def test_ordered_ratings_are_taken_as_given(origin):
    people, judges = rated(1, 5)
    labels = [(int, float, str)[row % 3](rating) for row, rating in enumerate(people.tolist())]
    record = labelled(origin, judges, labels, ORDERED).step()
    assert record.mean == pytest.approx(people.mean(), abs=1e-5)
    assert record.classifiers["a"].mae == pytest.approx(abs(judges["a"] - people).mean(), abs=1e-5)


@pytest.mark.parametrize(("keys", "label"), [(ORDERED, 3.5), (ranged(1, 5), 9)])
def test_a_label_that_is_off_the_scale_is_rejected(origin, keys, label):
    stages = labelled(origin, rated(1, 5)[1], [label] * EXAMPLES, keys)
    assert stages.rejected == {"invalid_output": EXAMPLES}
