"""A trial on three brokers, which times how soon estimates are fresh again after each fault."""

import json
import math
import threading
import time
from bisect import bisect
from contextlib import closing, suppress
from datetime import datetime
from typing import NamedTuple

from streamacc._config.sections import KafkaSettings
from streamacc._kafka.clients.reader import LogReader
from tests.faults.traffic import DOMAINS
from tests.faults.trial import PATIENCE, Trial
from tests.support.daemon import eventually, is_whole, merged

_COMMIT_SECONDS = 2  # the default
# An estimate made this long after a fault is whole only if counting has gone on since.
_GRACE_SECONDS = 3 * _COMMIT_SECONDS + 5


class Recovery(NamedTuple):
    """In seconds from the fault; infinite if we gave up waiting."""

    estimates: float  # until a reader has a whole one for each domain
    producer: float  # until a plain producer has written to the input


class FailoverTrial(Trial):
    """The daemons reach the brokers through links; the traffic and the checks go direct."""

    session_seconds = 6

    def __init__(self, cluster, folder, seed=0, rate=200, **sections):
        kafka = {"bootstrap_servers": cluster.linked, "commit_interval": f"{_COMMIT_SECONDS}s"}
        super().__init__(cluster, folder, seed, rate, **merged({"kafka": kafka}, sections))
        self._arrivals = []
        self._over = threading.Event()

    def __exit__(self, *failure):
        self._over.set()
        for broker in self.broker.brokers.values():
            broker.thaw()
        super().__exit__(*failure)

    def begin(self, instances=1):
        super().begin(instances)
        threading.Thread(target=self._watch, daemon=True).start()

    def published(self, domains=DOMAINS):
        """As they arrived, so that compaction hides none."""
        return [estimate for _, estimate in self._arrivals if estimate["domain"] in domains]

    def _watch(self):
        kafka = KafkaSettings(tuple(self.broker.bootstrap.split(",")))
        with closing(LogReader(kafka, self.output, [0])) as reader:
            while not self._over.is_set():
                for record in reader.arrived(wait_ms=500):
                    if record.value:
                        self._arrivals.append((time.time(), json.loads(record.value)))

    def _recovery(self, struck):
        since = bisect(self._arrivals, struck, key=lambda arrival: arrival[0])

        def fresh():
            first = {}
            for arrived, estimate in self._arrivals[since:]:
                made = datetime.fromisoformat(estimate["time"]).timestamp()
                is_fresh = made > struck + _GRACE_SECONDS and is_whole(estimate)
                if is_fresh and estimate["domain"] in DOMAINS:
                    first.setdefault(estimate["domain"], arrived)
            return len(first) == len(DOMAINS) and max(first.values())

        estimates = math.inf
        with suppress(AssertionError):
            estimates = eventually(fresh)
        producer = eventually(lambda: self.traffic.ledger.first_written_after(struck), PATIENCE)
        return Recovery(estimates - struck, producer - struck)

    def _while_away(self, topic, partition, strike, mend):
        """The broker that leads this partition stays away until estimates are fresh again."""
        self.working()
        broker = self.broker.brokers[self.broker.leader(topic, partition)]
        getattr(broker, strike)()
        recovery = self._recovery(time.time())
        getattr(broker, mend)()
        self.broker.wait_until_replicated()
        return recovery

    # The faults. Both of Kafka's own topics have one partition, whose leader is the coordinator.

    def kill_leader(self):
        return self._while_away(self.input, 1, "kill", "start")

    def freeze_leader(self):
        return self._while_away(self.input, 1, "freeze", "thaw")

    def kill_group_coordinator(self):
        return self._while_away("__consumer_offsets", 0, "kill", "start")

    def freeze_group_coordinator(self):
        return self._while_away("__consumer_offsets", 0, "freeze", "thaw")

    def kill_transaction_coordinator(self):
        return self._while_away("__transaction_state", 0, "kill", "start")

    def freeze_transaction_coordinator(self):
        return self._while_away("__transaction_state", 0, "freeze", "thaw")

    def rolling_restart(self):
        """Gives the slowest recovery of the three."""
        recoveries = []
        for broker in self.broker.brokers.values():
            struck = time.time()
            broker.stop()
            broker.start()
            recoveries.append(self._recovery(struck))
            self.broker.wait_until_replicated()
        return max(recoveries)

    def stall_broker(self):
        """Too briefly for the cluster to replace it."""
        broker = self.random.choice(list(self.broker.brokers.values()))
        broker.freeze()
        time.sleep(1 + self.random.random())
        broker.thaw()

    def cut_links(self):
        time.sleep(2 * self.random.random())
        for link in self.broker.links.values():
            link.cut()

    def silence_link(self):
        self.working()
        self.random.choice(list(self.broker.links.values())).silence()
        return self._recovery(time.time())
