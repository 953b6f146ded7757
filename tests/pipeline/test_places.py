"""Under limits.domains, those with outputs come first."""

import json

import pytest

from streamacc._counting.run import Run
from streamacc._records.record import Incoming
from tests.support.stream import Stream, batch


def label(stream, domain, id_):
    value = json.dumps({"domain": domain, "id": id_, "label": id_ % 2}).encode()
    stream.pipeline.read_label(Incoming("labels", 0, 0, stream.now * 1000, value), stream.now)


@pytest.mark.parametrize("strays", [10, 30])
def test_stray_labels_and_answers_keep_out_neither_a_domain_nor_its_labels(strays):
    defaults = {"truth": {"reported": "random", "within": "1m"}}
    stream = Stream(kafka={"truth_topics": ["truth"]}, defaults=defaults, limits={"domains": 10})
    for n in range(strays):
        label(stream, f"stray-{n}", 1)
        stream.answer(domain=f"astray-{n}", id=1, label=1)
    stream.refresh(10)
    assert stream.send(batch(200, ids=[*range(200)])).examples(10) == {"spam": 200}
    for n in range(50):
        label(stream, "spam", n)
    estimate = stream.refresh(180)["spam"]
    assert estimate.audit.labels == 50
    assert "incomplete_window" not in {warning.code for warning in estimate.warnings}


def test_strays_do_not_keep_out_the_labels_of_a_domain_that_another_instance_counts():
    defaults = {"truth": {"reported": "random", "within": "1m"}}
    stream = Stream(kafka={"truth_topics": ["truth"]}, defaults=defaults, limits={"domains": 10})
    run = Run(stream.config, "labels only", established=(established := set()))
    established.add("spam")
    for domain in *(f"stray-{n}" for n in range(12)), "spam":
        value = json.dumps({"domain": domain, "id": 1, "label": 1}).encode()
        run.read_label(Incoming("truth", 0, 0, stream.now * 1000, value), stream.now)
    assert run.flush(stream.now).rejected == {"too_many_domains": 2}
