"""An owner that reads a counts topic from its start, and publishes every domain.

Release 1.1.0 runs this file too, so it imports only what both have.
"""

import gc
import json
import sys
import tempfile
import time
from pathlib import Path

import psutil
from kafka import TopicPartition
from kafka.consumer.fetcher import Fetcher
from kafka.record import MemoryRecords

from streamacc import Estimate
from streamacc._kafka import estimating
from streamacc._kafka.clients import reader, workarounds

_POLL = 2000
_PARTITION = TopicPartition("counts", 0)


class Fetched:
    """Stands for a consumer whose broker has sent these bytes. The client unpacks them as ever."""

    def __init__(self, batches: bytes):
        workarounds.install()
        self.unread = Fetcher.PartitionRecords(0, _PARTITION, MemoryRecords(batches))

    def poll(self) -> dict:
        return {_PARTITION: reader.dated(self.unread.take(_POLL))}


def restarted(stream, topic: Fetched) -> dict:
    """The CPU seconds of restoring, and of the first refresh; and the bytes that they keep."""
    resident, started = psutil.Process().memory_info().rss, time.process_time()
    stage, owner = (
        estimating.EstimatingStage(stream.config, None, None, None),
        stream.pipeline._owner,
    )
    if hasattr(estimating, "Expiry"):
        stage._expiries = {0: estimating.Expiry(stream.config, 0)}
    while topic.unread:
        stage._read(topic, owner, {})
        owner.absorb(stream.now)
    restored = time.process_time()
    examples = sum(stream.examples().values())
    for estimate in stream.published.estimates.values():
        Estimate.to_json(estimate)
    seconds = time.process_time() - started
    kept = psutil.Process().memory_info().rss - resident
    return {
        "seconds": seconds,
        "restoring": restored - started,
        "bytes": kept,
        "examples": examples,
    }


if __name__ == "__main__":
    sys.path.append(str(Path(__file__).parent))
    from refresh_work import Work, with_reference

    gc.set_threshold(20_000)  # the daemon of either seldom collects
    with tempfile.TemporaryDirectory() as folder:
        work = with_reference(Work, folder, 1, methods=["auto"])
        work.fill()  # so that all is loaded
        fetched = Fetched(Path(sys.argv[1]).read_bytes())
        print(
            json.dumps(restarted(with_reference(Work, folder, 0, methods=["auto"]).stream, fetched))
        )
