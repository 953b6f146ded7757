"""Sends a service's outputs to streamacc in batches, and never makes a request wait.

Copy `Reporter` into your service. To try it: python examples/instrument.py HOST:PORT TOPIC
"""

import json
import logging
import random
import sys
import threading
from collections import defaultdict, deque

from kafka import KafkaProducer
from kafka.errors import KafkaError

log = logging.getLogger(__name__)


class Reporter:
    """Make one in each process, after any fork. With Kafka away, it drops the oldest examples."""

    def __init__(self, topic, most_waiting=100_000, **kafka_settings):
        self._topic, self._settings = topic, kafka_settings
        self._waiting = deque(maxlen=most_waiting)
        self._closing = threading.Event()
        self._producer = None
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def report(self, domain, example_id, outputs):
        """`outputs` gives each classifier's label or score, or None if it had no answer."""
        self._waiting.append((domain, str(example_id), dict(outputs)))

    def close(self, timeout=10):
        """Send what is waiting."""
        self._closing.set()
        self._thread.join(timeout)

    def _run(self):
        closing = False
        while not closing:
            closing = self._closing.wait(1)
            try:
                self._producer = self._producer or KafkaProducer(**self._settings)
                while self._waiting:
                    self._send([self._waiting.popleft() for _ in range(len(self._waiting))[:500]])
            except (KafkaError, TypeError) as error:
                log.warning("cannot report outputs: %r", error)
        if self._producer:
            self._producer.close()

    def _send(self, examples):
        batches = defaultdict(list)
        for domain, example_id, outputs in examples:
            batches[domain, *outputs].append((example_id, outputs))
        for (domain, *names), batch in batches.items():
            record = {
                "domain": domain,
                "ids": [example_id for example_id, _ in batch],
                "outputs": {name: [outputs[name] for _, outputs in batch] for name in names},
            }
            # Waiting for each batch keeps the backlog in `_waiting`, where it is bounded.
            self._producer.send(self._topic, json.dumps(record, default=_plain).encode()).get()


def _plain(value):
    """NumPy's numbers and arrays, and PyTorch's tensors."""
    if not hasattr(value, "tolist"):
        raise TypeError(f"an output cannot be a {type(value).__name__}")
    return value.tolist()


if __name__ == "__main__":
    servers, topic = sys.argv[1:]
    reporter = Reporter(topic, bootstrap_servers=servers)
    for request in range(2000):
        is_spam = random.random() < 0.3
        errors = {"bert": 0.05, "forest": 0.1, "rules": 0.2}
        outputs = {name: is_spam ^ (random.random() < error) for name, error in errors.items()}
        reporter.report("spam", f"m-{request}", outputs)
    reporter.close(timeout=60)
