"""A deployment under load, the faults that can befall it, and the verdict on what it published."""

import random
import signal
import sys
import time
from contextlib import closing
from pathlib import Path

from kafka import KafkaAdminClient, OffsetAndMetadata, TopicPartition
from kafka.admin import ConfigResource, OffsetSpec
from kafka.errors import NoError

from tests.faults import labelled
from tests.faults.ledger import figures_in
from tests.faults.segments import expired_markers
from tests.faults.traffic import CLASSIFIERS, DOMAINS, POISON, SOUND, Traffic
from tests.support.daemon import Deployment, eventually, is_whole, merged

PATIENCE = 400
FLOOD = 300
_CONFIG = {
    "kafka": {"client": {"metadata_max_age_ms": 1000}},
    "defaults": {
        "classifiers": list(CLASSIFIERS),
        "join": {"timeout": "10m"},
        "window": {"duration": "6h"},
    },
    "domains": {domain: {} for domain in DOMAINS} | labelled.SETTINGS,
    "limits": {"domains": 12, "record_bytes": 500_000},
}


def launcher(*sabotage):
    return (sys.executable, str(Path(__file__).with_name("launcher.py")), *sabotage)


def spring(instances, moment, how=signal.SIGKILL):
    """Wait until an instance signals itself at that moment, and give all that did."""
    traps = {instance: instance.config_path.with_suffix(f".{moment}") for instance in instances}
    for trap in traps.values():
        trap.write_text(str(int(how)))
    eventually(lambda: not all(trap.exists() for trap in traps.values()), PATIENCE)
    sprung = []
    for instance, trap in traps.items():
        try:
            trap.unlink()
        except FileNotFoundError:
            sprung.append(instance)
    return sprung


def admin(deployment):
    return closing(KafkaAdminClient(bootstrap_servers=deployment.broker.bootstrap.split(",")))


def configure(deployment, topic, settings):
    with admin(deployment) as client:
        change = ConfigResource("topic", topic, settings)
        assert client.alter_configs([change])["topic"][topic] == "OK"


class Trial(Deployment):
    session_seconds = 3

    def __init__(self, broker, folder, seed=0, rate=2000, sabotage=(), **sections):
        session = {"kafka": {"client": {"session_timeout_ms": self.session_seconds * 1000}}}
        super().__init__(broker, folder, **merged(merged(_CONFIG, session), sections))
        self.random = random.Random(seed)
        self.config["kafka"]["truth_topics"] = [f"{self.name}-truth"]
        self.traffic = Traffic(self, seed, rate)
        self.labelled = labelled.LabelledTraffic(self, seed)
        self.sabotage = sabotage
        self.live = []
        self._growing = True
        self.create_topic(self.input)
        self.create_topic(self.labelled.topic, partitions=labelled.PARTITIONS)

    def __exit__(self, *failure):
        try:
            self.traffic.stop()
        finally:
            super().__exit__(*failure)

    def suffer(self, *faults):
        for fault in faults:
            getattr(self, fault)()
            self.working()

    def begin(self, instances=1):
        self.traffic.start()
        for _ in range(instances):
            self.add_instance()
        self.working()

    def working(self):
        """Wait for every instance to be at work, and for one to commit more examples."""

        def committed():
            return sum(instance.metric("streamacc_examples_total") for instance in self.live)

        for instance in self.live:
            instance.ready(PATIENCE)
        before = committed()
        eventually(lambda: committed() > before, PATIENCE)

    def verdict(self):
        """Stop the input, wait for exact windows, and give the number of estimates checked."""
        self.traffic.stop()
        ledger = self.traffic.ledger
        expected = {domain: ledger.figures(domain) for domain in DOMAINS}
        # Fresh estimates, so that a count that is about to be doubled does not pass.
        for _ in range(2):
            seen = len(self.published())
            checked = eventually(lambda seen=seen: self._exact(expected, seen), PATIENCE)
        eventually(self._labels_are_exact, PATIENCE)
        eventually(self.shown_once, PATIENCE)
        eventually(self._has_no_lag, PATIENCE)
        return checked

    def shown_once(self):
        """Whether each domain is in the metrics of one instance, and of no other."""
        series = (
            s for instance in self.live for s in instance.samples("streamacc_window_examples")
        )
        shown = [s.labels["domain"] for s in series if s.labels["domain"] in DOMAINS]
        assert sorted(shown) == sorted(DOMAINS), shown
        return True

    def _has_no_lag(self):
        """By the group's committed offsets, which are what lag alerts and autoscalers read."""
        partitions = [TopicPartition(self.input, p) for p in range(self.traffic.partitions)]
        with admin(self) as client:
            ends = client.list_partition_offsets(dict.fromkeys(partitions, OffsetSpec.LATEST))
            committed = client.list_group_offsets(self.name)[self.name]
        lag = [ends[p].offset - committed[p].offset for p in partitions]
        assert not any(lag), lag
        return True

    def published(self, domains=DOMAINS):
        return [e for (domain, _), e in self.read(self.output) if e and domain in domains]

    def _labels_are_exact(self):
        expected = self.labelled.figures()
        latest = {e["domain"]: e for e in self.published(expected)} if expected else {}
        found = {domain: labelled.figures_in(estimate) for domain, estimate in latest.items()}
        assert found == expected, (found, expected, [e["warnings"] for e in latest.values()])
        return True

    def _exact(self, expected, seen):
        published = self.published()
        for estimate in published:
            self.traffic.ledger.check_bounds(estimate)
        latest = {estimate["domain"]: estimate for estimate in published[seen:]}
        found = {domain: figures_in(e) for domain, e in latest.items() if is_whole(e)}
        assert found == expected, (found, expected, [e["warnings"] for e in latest.values()])
        return len(published)

    def add_instance(self, **sections):
        self.live.append(self.start(launcher(*self.sabotage), **sections))
        return self.live[-1]

    def remove_instance(self, place=None):
        instance = self.live.pop(self.random.randrange(len(self.live)) if place is None else place)
        eventually(lambda: instance.get("/-/healthy"), PATIENCE)  # by then it handles signals
        assert instance.stop() == 0

    def replace(self, instances):
        for instance in list(instances):
            instance.kill()
            self.live.remove(instance)
            self.add_instance()

    # The faults.

    def kill_at_random(self):
        time.sleep(self.random.random())
        self.replace([self.random.choice(self.live)])

    def kill_before_commit(self):
        self.replace(spring(self.live, "before_commit"))

    def kill_after_commit(self):
        self.replace(spring(self.live, "after_commit"))

    def kill_during_restore(self):
        self.remove_instance()
        self.replace(spring([self.add_instance()], "restore"))

    def scale(self):
        """One step of going from one instance to three and back."""
        self._growing = len(self.live) == 1 or (len(self.live) < 3 and self._growing)
        if self._growing:
            self.add_instance().ready(PATIENCE)
        else:
            self.remove_instance()

    def freeze(self):
        instance = self.random.choice(self.live)
        instance.process.send_signal(signal.SIGSTOP)
        self._wake([instance])

    def freeze_in_commit(self):
        self._wake(spring(self.live, "before_commit", signal.SIGSTOP))

    def _wake(self, frozen):
        time.sleep(self.session_seconds + 1 + self.random.random())
        for instance in frozen:
            instance.process.send_signal(signal.SIGCONT)

    def restart_broker(self):
        self.broker.stop()
        self.broker.start()

    def start_without_broker(self):
        self.broker.kill()
        self.replace(self.live)
        eventually(lambda: "will try again" in self.live[-1].log)
        self.broker.start()

    def add_partition(self):
        with admin(self) as client:
            client.create_partitions({self.input: self.traffic.partitions + 1})
        self.traffic.add_partition()

    def grow_our_topics(self):
        names = [f"{self.name}-{topic}" for topic in ("counts", "join", "join-state", "state")]
        with admin(self) as client:
            found = client.describe_topics(names)
            client.create_partitions({t["name"]: len(t["partitions"]) + 1 for t in found})

    def delete_offsets(self):
        self._while_stopped(lambda client: client.delete_groups([self.name])[self.name] == "OK")

    def rewind_offsets(self):
        def rewind(client):
            start = OffsetAndMetadata(0, "", -1)
            offsets = dict.fromkeys(client.list_group_offsets(self.name)[self.name], start)
            return set(client.alter_group_offsets(self.name, offsets).values()) == {NoError}

        self._while_stopped(rewind)

    def _while_stopped(self, change):
        """Kafka lets a group's offsets be changed only once its last member has gone."""
        self.working()
        number = len(self.live)
        while self.live:
            self.remove_instance()
        with admin(self) as client:
            eventually(lambda: change(client), PATIENCE)
        for _ in range(number):
            self.add_instance()

    def abort_input(self):
        self.traffic.abort_a_transaction()

    def send_poison(self):
        flood = [SOUND | {"domain": f"new-{self.random.getrandbits(40)}"} for _ in range(FLOOD)]
        poison = [record for records in POISON.values() for record in records]
        self.send(poison + flood, partition=1, key=b"null values need a key")

    def gap_in_labels(self):
        """The examples of the gap are not taken for negative, whoever owns them afterwards."""
        for reported in [True] * 4 + [False] * 4 + [True] * 2:
            self.labelled.send("reported", labelled=reported, counts=reported)

    def reuse_ids(self):
        """Those that are far enough apart get their own labels, and the others get none."""
        for panes_later, counts in (4, True), (4, True), (4, False), (1, False), (4, True):
            self.labelled.send("recycled", first_id=0, panes_later=panes_later, counts=counts)

    def roll_out_a_threshold(self):
        """No label is lost, and none judges what was read under another threshold."""
        self.labelled.send("tuned")
        eventually(self._labels_are_exact, PATIENCE)
        tuned = {"domains": {"tuned": {"threshold": self.labelled.raise_threshold()}}}
        self.config = merged(self.config, tuned)
        for _ in range(len(self.live)):
            self.remove_instance(0)
            self.add_instance()
            self.labelled.send("tuned", scored=False)  # since either config may read it
        self.labelled.send("tuned")

    def compact(self):
        """Restore from topics that have been compacted, down to empty transaction markers."""
        eager = {"segment.ms": "1000", "delete.retention.ms": "100"}
        for topic in "counts", "join-state", "state":
            configure(self, f"{self.name}-{topic}", eager | {"min.cleanable.dirty.ratio": "0"})
        self.kill_before_commit()  # Kafka keeps a dead writer's last marker, emptied
        eventually(lambda: expired_markers(self.broker, f"{self.name}-counts"), PATIENCE)
        self.replace(self.live)
