"""Drift in an audited domain, where `calibrated` leads and learns from each label that comes."""

import pytest

from benchmarks.drift import WARNINGS, alarms, worsened
from tests.support.simulate import simulate
from tests.support.stream import Stream, batch_of

EXAMPLES = 1000  # in a pane


class Audited:
    """Its requests are answered from the truth. Its classifiers err together as `shared` says."""

    def __init__(self, shared):
        audit = {"budget": 3000}
        self.stream = Stream(window={"duration": "2m", "pane": "1m"}, defaults={"audit": audit})
        self.shared, self.truth, self.unanswered = shared, [], []

    def run(self, panes, change=lambda data: data, answering=True):
        return [self._pane(change, answering) for _ in range(panes)]

    def _pane(self, change, answering):
        first, stream = len(self.truth), self.stream
        errors = [0.1, 0.12, 0.15, 0.1]
        data = simulate(errors, EXAMPLES, seed=first, prevalence=0.3, shared=self.shared)
        self.truth += data.truth.tolist()
        stream.send(batch_of(change(data), ids=list(range(first, first + EXAMPLES))))
        while answering and self.unanswered:
            asked = self.unanswered.pop()
            stream.answer(domain=asked.domain, id=asked.id, label=self.truth[int(asked.id)])
        record = stream.refresh(60)[data.name]
        self.unanswered += stream.published.requests
        return record


def raised(records):
    return alarms(records) & {*WARNINGS, *records[0].classifiers}


@pytest.mark.parametrize("shared", [0, 0.6])
def test_labels_raise_no_alarm_and_a_broken_classifier_is_still_named(shared):
    """Where errors are shared, the first labels move the estimates far, though nothing changed."""
    audited = Audited(shared)
    before = audited.run(6, answering=False)
    after = audited.run(8)
    assert (before[-1].method, before[-1].basis) == ("calibrated", ("agreement",))
    assert "labels" in after[0].basis
    assert all(figures.drift for figures in before[-1].classifiers.values())
    assert not raised(before + after)

    broken = audited.run(4, lambda data: worsened(data, [2], 0.2))
    assert raised(broken) == {"c02"}
    assert all(record.classifiers["c02"].drift.degraded for record in broken[1:])
    assert not raised(audited.run(4)[2:])
