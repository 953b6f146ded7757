"""A record that is too large for Kafka gives up its detail, the least useful first."""

import msgspec

from streamacc._kafka import publisher
from streamacc._results import Estimate
from tests.support.stream import Stream, batch, codes


def test_figures_by_class_go_from_the_segments_and_then_from_the_domain(monkeypatch):
    stream = Stream(defaults={"segments": ["tier"]})
    whole = stream.send(batch(1000, segments={"tier": ["a", "b"] * 500})).refresh(1)["spam"]
    records = []
    for _ in range(3):
        value = publisher.encoded(whole)
        records.append(msgspec.json.decode(value, type=Estimate))
        monkeypatch.setattr(publisher, "_LARGEST_RECORD", len(value) - 1)

    assert ["detail_omitted" in codes(record) for record in records] == [False, True, True]
    assert [bool(r.segments[0].classifiers["c00"].recall) for r in records] == [True, False, False]
    assert [bool(r.classifiers["c00"].recall) for r in records] == [True, True, False]
    assert [bool(record.pairs) for record in records] == [True, True, False]
    assert len({record.segments[0].classifiers["c00"].error for record in records}) == 1
