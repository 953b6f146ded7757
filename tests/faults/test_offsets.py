"""Offsets that are lost or moved, and topics that grow, never make a count wrong in silence."""

import pytest
from kafka import OffsetAndMetadata, TopicPartition
from kafka.errors import NoError

from tests.faults.trial import admin, launcher
from tests.support.daemon import Deployment, eventually, is_whole, says

OUTPUTS = {"a": 1, "b": 0, "c": 1}


@pytest.fixture
def site(broker, tmp_path):
    with Deployment(broker, tmp_path) as deployment:
        deployment.create_topic(deployment.input)
        yield deployment


def send(site, examples, domains=("spam",)):
    site.send([{"domain": domain, "outputs": OUTPUTS} for domain in domains] * examples)


def count_and_stop(site, examples, *sabotage):
    send(site, examples)
    instance = site.start(launcher(*sabotage))
    site.settled({"spam": examples})
    assert instance.stop() == 0


def delete_group(site):
    with admin(site) as client:
        eventually(lambda: client.delete_groups([site.name])[site.name] == "OK")


def move_offsets(site, offsets):
    moved = {partition: OffsetAndMetadata(offset, "", -1) for partition, offset in offsets.items()}
    with admin(site) as client:
        eventually(lambda: set(client.alter_group_offsets(site.name, moved).values()) == {NoError})


def doubted(site, examples, words):
    def check():
        estimate = site.estimates()["spam", "majority"]
        return estimate["window"]["examples"] == examples and says(estimate, words)

    return eventually(check)


def test_offsets_that_are_deleted_or_rewound_count_nothing_twice(site):
    count_and_stop(site, 300)
    delete_group(site)
    send(site, 50)
    instance = site.start()
    site.settled({"spam": 350})
    assert instance.stop() == 0
    assert "was lost or reset" in instance.log

    move_offsets(site, {TopicPartition(site.input, number): 0 for number in range(3)})
    send(site, 7)
    site.start()
    site.settled({"spam": 357})


def test_input_that_an_operator_skips_is_missed_with_a_warning(site):
    count_and_stop(site, 300)
    (skipped,) = site.send([{"domain": "spam", "outputs": OUTPUTS}])
    move_offsets(site, {skipped.topic_partition: skipped.offset + 1})
    send(site, 50)
    site.start()
    assert doubted(site, 350, "offsets were lost or moved")


def test_counts_stored_without_their_offsets_are_resumed_by_time_with_a_warning(site):
    count_and_stop(site, 300, "no_checkpoints")
    delete_group(site)
    send(site, 50)
    site.start()
    assert doubted(site, 350, "offsets were lost or moved")


def test_an_input_topic_that_was_made_again_is_not_taken_for_the_old_one(site):
    count_and_stop(site, 30)
    with admin(site) as client:
        client.delete_topics([site.input])
        eventually(lambda: site.input not in client.list_topics())
    site.create_topic(site.input)
    site.forget_producer()
    for partition in range(3):
        site.send([{"domain": "spam", "outputs": OUTPUTS}] * 100, partition=partition)
    site.start()
    assert doubted(site, 330, "offsets were lost or moved")


def test_our_topics_may_grow_and_are_used_only_when_the_config_says_so(site):
    domains = [f"d{number}" for number in range(9)]
    halves = [
        [
            {"domain": d, "id": f"e{n}", "classifier": c, "output": 1}
            for d in domains
            for n in (1, 2)
        ]
        for c in "ab"
    ]
    site.config["defaults"] = {"classifiers": ["a", "b", "c"], "join": {"timeout": "10m"}}
    instance = site.start()
    send(site, 10, domains)
    site.send([*halves[0], *halves[1]])
    site.settled(dict.fromkeys(domains, 10))
    with admin(site) as client:
        client.create_partitions({f"{site.name}-{t}": 6 for t in ("counts", "join", "join-state")})
    eventually(lambda: "has 6, of which 3 are in use" in instance.log)
    send(site, 5, domains)
    site.send([piece | {"classifier": "c"} for piece in halves[0]])
    site.settled(dict.fromkeys(domains, 17))
    assert "keeps its 6 partitions" in site.streamacc("check").stdout
    assert instance.stop() == 0

    seen = len(site.read(site.output))
    instance = site.start(kafka={"partitions": 6}).ready()
    send(site, 3, domains)

    def counted():
        latest = site.estimates().values()
        return sorted({estimate["window"]["examples"] for estimate in latest}) == [3, 20]

    eventually(counted)  # some domains have moved, and some have not
    assert not any(e and is_whole(e) for _, e in site.read(site.output)[seen:])
    assert "in use" not in instance.log
