"""What streamacc is measured against. Each is a process of its own that prints its CPU time."""

import logging
import sys
import tempfile
import time
from datetime import timedelta
from itertools import count

_PANE = timedelta(minutes=1)


def bare_poll(bootstrap: str, topic: str, records: int) -> float:
    """kafka-python reading records and doing nothing with them."""
    from kafka import KafkaConsumer

    started = time.process_time()
    consumer = KafkaConsumer(
        topic,
        bootstrap_servers=bootstrap,
        auto_offset_reset="earliest",
        fetch_min_bytes=2**16,
        metrics_enabled=False,
    )
    while records > 0:
        records -= sum(map(len, consumer.poll(100, max_records=2000).values()))
    return time.process_time() - started


def quix_hopping(bootstrap: str, topic: str, records: int) -> float:
    """Our window: pattern counts over the last hour, advancing by the minute."""
    return _quix(bootstrap, topic, records, lambda frame: frame.hopping_window(60 * _PANE, _PANE))


def quix_tumbling(bootstrap: str, topic: str, records: int) -> float:
    """The panes alone, which is the least that Quix Streams could be asked to do."""
    return _quix(bootstrap, topic, records, lambda frame: frame.tumbling_window(_PANE))


def _quix(bootstrap: str, topic: str, records: int, windowed) -> float:
    """It keeps no changelog, and its start-up is not counted."""
    from quixstreams import Application

    def add(counts: dict, record: dict) -> dict:
        pattern = "".join(map(str, record["outputs"].values()))
        return counts | {pattern: counts.get(pattern, 0) + 1}

    def tick(_: dict) -> None:
        if (number := next(numbers)) in (1, records):
            times.append(time.process_time())
        if number == records:
            app.stop()

    logging.disable(logging.WARNING)
    numbers, times = count(1), []
    with tempfile.TemporaryDirectory() as state:
        app = Application(
            bootstrap,
            consumer_group=f"quix-{time.time_ns()}",
            auto_offset_reset="earliest",
            state_dir=state,
            use_changelog_topics=False,
        )
        window = windowed(app.dataframe(app.topic(topic)).update(tick))
        window.reduce(add, lambda record: add({}, record)).final()
        app.run()
    return times[1] - times[0]


if __name__ == "__main__":
    peer, bootstrap, topic, records = sys.argv[1:]
    print(globals()[peer](bootstrap, topic, int(records)))
