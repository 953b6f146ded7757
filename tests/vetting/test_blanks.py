"""An audit whose labeller writes some classes, and leaves another blank."""

import numpy as np
import pytest

import streamacc
from tests.support.stream import Stream, codes


def judged(classes, examples=2000, seed=0):
    rng = np.random.default_rng(seed)
    truth = rng.integers(classes, size=examples)
    wrong = rng.random((3, examples)) < 0.15
    return dict(zip("abc", ((truth + wrong) % classes).tolist(), strict=True)), truth


def on_a_sheet(outputs, labels):
    sheet = {"id": range(len(labels)), "label": labels, "probability": [0.05] * len(labels)}
    return streamacc.estimate(outputs, gold=sheet)


@pytest.mark.parametrize("whole", [0, 10])
@pytest.mark.parametrize(("classes", "blank"), [(2, 0), (2, 1), (4, 2)])
def test_a_sheet_with_one_class_left_blank_reaches_no_figure(classes, blank, whole):
    """The first rows may be filled in `whole`."""
    outputs, truth = judged(classes)
    rest = (None if label == blank else label for label in truth[whole:100])
    found = on_a_sheet(outputs, [*truth[:whole], *rest])
    (warning,) = (each for each in found.warnings if each.code == "labels_not_random")
    assert f'left blank look like "{blank}"' in warning.message
    assert found.basis == ("agreement",)


@pytest.mark.parametrize(("classes", "done"), [(2, 3), (2, 60), (12, 15)])
def test_a_labeller_may_stop_early(classes, done):
    for seed in range(30):
        outputs, truth = judged(classes, 500, seed)
        found = on_a_sheet(outputs, [*truth[:done], *[None] * (100 - done)])
        assert found.audit.labels == done


def audited():
    (outputs, truth), stream = judged(2), Stream(defaults={"audit": {"budget": 9000}})
    stream.send({"domain": "d", "ids": list(range(2000)), "outputs": outputs}).refresh(after=1)
    stream.refresh(after=59)
    return stream, stream.published.requests, truth


def test_a_labelling_tool_may_take_the_flagged_requests_first():
    stream, requests, truth = audited()
    for request in (flagged := [each for each in requests if each.outputs["a"] == 1]):
        stream.answer(domain="d", id=request.id, label=int(truth[int(request.id)]))
    assert stream.refresh()["d"].audit.labels == len(flagged)


def test_the_daemon_uses_the_labels_once_the_blanks_are_filled():
    (stream, requests, truth), found = audited(), []
    for label in 1, 0:
        for request in requests:
            if truth[int(request.id)] == label:
                stream.answer(domain="d", id=request.id, label=label)
        found.append(stream.refresh()["d"])
    assert ["labels_not_random" in codes(each) for each in found] == [True, False]
    assert found[0].basis == ("agreement",)
    assert found[1].audit.labels == len(requests)
