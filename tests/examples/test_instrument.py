import json
import runpy
import sys
import threading
from pathlib import Path

import numpy as np

from tests.faults.ledger import figures, figures_in
from tests.support.cache import output_of
from tests.support.daemon import Deployment

EXAMPLE = Path(__file__).parents[2] / "examples" / "instrument.py"


def test_what_a_service_reports_is_counted_exactly_and_comes_in_batches(broker, tmp_path):
    scores = np.random.default_rng(0).random((1200, 3), np.float32)
    with Deployment(broker, tmp_path) as deployment:
        deployment.create_topic(deployment.input)
        reporter_class = runpy.run_path(EXAMPLE)["Reporter"]
        reporter = reporter_class(deployment.input, bootstrap_servers=broker.bootstrap)
        for number, row in enumerate(scores):
            reporter.report("fraud", number, dict(zip("abc", row, strict=True)))
        reporter.close(timeout=90)
        assert len(deployment.read(deployment.input)) < 10
        output_of(sys.executable, EXAMPLE, broker.bootstrap, deployment.input)

        deployment.start()
        estimates = deployment.settled({"fraud": len(scores), "spam": 2000})
        assert figures_in(estimates["fraud"]) == figures("abc", scores >= 0.5)


def test_reporting_goes_on_while_kafka_hangs_and_only_the_latest_are_kept(monkeypatch):
    hanging, freed, sent = threading.Event(), threading.Event(), []

    class Producer:
        def __init__(self):
            hanging.set()
            freed.wait()

        def send(self, _, value):
            sent.extend(json.loads(value)["ids"])
            return self

        def get(self):
            pass

        close = get

    monkeypatch.setattr("kafka.KafkaProducer", Producer)
    reporter = runpy.run_path(EXAMPLE)["Reporter"]("topic", most_waiting=10)
    hanging.wait()
    for number in range(1000):
        reporter.report("spam", number, {"a": 1})
    freed.set()
    reporter.close()
    assert sent == [str(number) for number in range(990, 1000)]
