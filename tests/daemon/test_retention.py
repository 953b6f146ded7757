"""Text leaves the broker's disk, and the counts topic stays flat, with Kafka's delays cut short."""

import re
import time
from base64 import b64encode
from contextlib import closing, suppress

import pytest

from streamacc._config.config import parse_config
from streamacc._kafka.clients.admin import Admin
from streamacc._kafka.clients.reader import LogReader
from streamacc._kafka.topics import ensure_topics
from tests.faults.trial import configure
from tests.support.broker import Broker
from tests.support.daemon import Deployment, eventually

QUICK_FILES = {"segment.ms": "500", "file.delete.delay.ms": "0"}
QUICK_COMPACTION = QUICK_FILES | {"max.compaction.lag.ms": "500", "delete.retention.ms": "1000"}


@pytest.fixture(scope="module")
def broker(tmp_path_factory):
    properties = {"log.retention.check.interval.ms": 500, "log.initial.task.delay.ms": 0}
    with Broker(tmp_path_factory.mktemp("kafka"), properties=properties) as running:
        yield running


def topics_holding(site, text):
    """By the files on the broker's disk, whether or not a consumer could still read them."""
    found = set()
    for path in site.broker.data.glob(f"{site.name}-*/*.log*"):
        with suppress(FileNotFoundError):
            held = path.read_bytes()
            if text in held or b64encode(text) in held:  # which is how a dead letter has it
                found.add(path.parent.name.removeprefix(f"{site.name}-").rpartition("-")[0])
    return found - {"in"}


def records_to_restore(site):
    kafka = parse_config(site.config).kafka
    with closing(LogReader(kafka, kafka.own_topics.counts, [0])) as reader:
        return sum(1 for _ in reader.to_the_end())


def test_text_goes_from_every_topic_and_the_counts_stay_flat_for_twenty_windows(broker, tmp_path):
    brief = {
        "window": {"duration": "6s", "pane": "1s"},
        "audit": {"budget": 10**5, "context": ["text"], "span": "4s"},
        "classifiers": ["a", "b"],
    }
    steady = {"window": {"duration": "1s", "pane": "100ms"}}
    domains = {"brief": brief, "steady": steady, "long": {"window": {"duration": "30d"}}}
    with Deployment(broker, tmp_path, kafka={"partitions": 1}, domains=domains) as site:
        site.config["kafka"]["dead_letter_topic"] = f"{site.name}-dead"
        ensure_topics(parse_config(site.config))
        for topic in "counts", "state", "join-state":
            configure(site, f"{site.name}-{topic}", QUICK_COMPACTION)
        for topic in "join", "requests":
            configure(site, f"{site.name}-{topic}", QUICK_FILES)
        configure(site, f"{site.name}-dead", QUICK_FILES | {"retention.ms": "4000"})
        instance = site.start().ready()
        site.send([{"domain": "long", "outputs": {"a": 1, "b": 1}}])

        secret = {"domain": "brief", "classifier": "a", "output": 1, "context": {"text": "s3cret"}}
        started, seen, sizes = time.monotonic(), set(), []
        for step in range(40):
            sound = {"domain": "steady", "outputs": {"a": 1, "b": 0}}
            site.send([sound | {"timestamp": time.time() + pane / 10} for pane in range(5)])
            if step < 3:
                site.send([secret | {"id": step}, b"s3cret"])
            elif step < 6:
                site.send([secret | {"id": step - 3, "classifier": "b"}])
            seen |= topics_holding(site, b"s3cret")
            if step % 4 == 3:
                sizes.append(records_to_restore(site))
            time.sleep(max(0, started + (step + 1) / 2 - time.monotonic()))

        assert seen == {"counts", "join", "join-state", "requests", "dead"}
        eventually(lambda: not topics_holding(site, b"s3cret"))
        # Each window adds ten keys, so with none deleted the last three would be over 160.
        assert min(sizes[-3:]) < min(130, 1.25 * max(sizes[2:5])), sizes
        assert instance.stop() == 0
        assert not re.search("set aside|deleting old records", instance.log)
        published = len(site.read(site.output))
        site.start()
        eventually(lambda: len(site.read(site.output)) > published)
        site.settled({"long": 1})


def test_topics_of_an_earlier_release_are_put_right_or_check_gives_the_command(broker, tmp_path):
    with Deployment(broker, tmp_path, defaults={"audit": {"budget": 1, "span": "1d"}}) as site:
        counts, join, requests = (f"{site.name}-{n}" for n in ("counts", "join", "requests"))
        month = {"retention.ms": "2900000000"}  # of a domain that is gone since
        site.create_topic(counts, configs=month | {"cleanup.policy": "compact,delete"})
        site.create_topic(join, configs=month)
        site.create_topic(requests)
        told = site.streamacc("check").stdout
        assert f"{counts} --add-config retention.ms=4686000,max.compaction.lag.ms=600000" in told
        assert f"{requests} --add-config retention.ms=86400000,segment.ms=3600000" in told

        config = parse_config(site.config)
        ensure_topics(config)
        with closing(Admin(config.kafka)) as client:
            found = client.settings([counts, join, requests])
        assert found[counts]["max.compaction.lag.ms"] == "600000"
        retentions = [found[topic]["retention.ms"] for topic in (counts, join, requests)]
        assert retentions == ["4686000", "4686000", "604800000"]
