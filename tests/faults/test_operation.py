"""What operators meet: a change of config, a backlog, a large table, a topic that is refused."""

import time
from datetime import datetime

import numpy as np

from tests.faults.ledger import figures, figures_in
from tests.faults.trial import admin, configure, launcher
from tests.support.daemon import Deployment, eventually, is_whole, says


def published(deployment, domain):
    return [e for (name, _), e in deployment.read(deployment.output) if e and name == domain]


def test_a_rolling_restart_that_changes_a_threshold_never_mixes_counts(broker, tmp_path):
    """Every score is 0.6, so all are positive before the change and none is after it."""
    domains = {"kept": {}, "changed": {}, "brief": {"window": {"duration": "6s"}}}
    stricter = {"domains": {name: {"threshold": 0.7} for name in ("changed", "brief")}}
    sent = 0

    def send():
        nonlocal sent
        outputs = {name: [0.6] * 100 for name in "abc"}
        for partition in range(3):
            records = [{"domain": domain, "outputs": outputs} for domain in domains]
            deployment.send(records, partition=partition)
            sent += 100

    def rate(estimate):
        return estimate["classifiers"]["a"]["positive_rate"]

    def both_count_past(totals):
        send()
        return all(each.metric("streamacc_examples_total") > totals[each] for each in totals)

    def brief_is_whole(positive_rate):
        send()
        latest = deployment.estimates()["brief", "majority"]
        return is_whole(latest) and rate(latest) == positive_rate

    with Deployment(broker, tmp_path, domains=domains) as deployment:
        deployment.create_topic(deployment.input)
        old = deployment.start()
        eventually(lambda: brief_is_whole(positive_rate=1))
        deployment.settled({"kept": sent, "changed": sent})
        before = sent

        new = deployment.start(**stricter).ready()
        totals = {instance: instance.metric("streamacc_examples_total") for instance in (old, new)}
        eventually(lambda: both_count_past(totals))
        assert old.stop() == 0

        # With no clean-up, the warning goes when the old counts have left the window.
        eventually(lambda: brief_is_whole(positive_rate=0))
        deployment.settled({"kept": sent})
        changed = deployment.estimates()["changed", "majority"]
        assert rate(changed) == 0
        assert says(changed, "another config")
        assert 0 < changed["window"]["examples"] < sent - before

        history = {d: [e for e in published(deployment, d) if e["classifiers"]] for d in domains}
        assert {rate(e) for e in history["kept"]} == {1}
        assert {rate(e) for e in history["changed"] + history["brief"]} == {0, 1}
        assert not any(is_whole(e) for e in history["changed"] if rate(e) == 0)


def test_a_window_is_incomplete_until_the_backlog_is_counted(broker, tmp_path):
    backlog = 20_000
    with Deployment(broker, tmp_path, kafka={"client": {"max_poll_records": 50}}) as deployment:
        deployment.create_topic(deployment.input)
        deployment.send([{"domain": "spam", "outputs": {"a": 1, "b": 0, "c": 1}}] * backlog)
        instance = deployment.start(launcher("slow_counting"))
        eventually(lambda: instance.metric("streamacc_estimate_warning", code="incomplete_window"))
        assert instance.metric("streamacc_consumer_lag_records") > 0
        eventually(lambda: published(deployment, "spam"))

        instance.config_path.with_suffix(".hurry").touch()
        deployment.settled({"spam": backlog})
        partial = [e for e in published(deployment, "spam") if e["window"]["examples"] < backlog]
        assert partial
        assert all(says(estimate, "not caught up") for estimate in partial)


def test_a_table_too_large_for_one_record_is_restored_and_deleted_input_is_noticed(
    broker, tmp_path
):
    names = [f"c{number:02}" for number in range(30)]
    labels = np.random.default_rng(0).integers(2, size=(20_000, 30))  # a table of 1.4 MB
    with Deployment(broker, tmp_path) as deployment:
        deployment.create_topic(deployment.input, configs={"max.message.bytes": str(2**22)})
        outputs = dict(zip(names, labels.T.tolist(), strict=True))
        deployment.send([{"domain": "wide", "outputs": outputs}])
        instance = deployment.start()
        estimate = deployment.settled({"wide": len(labels)})["wide"]
        assert figures_in(estimate) == figures(names, labels)
        assert instance.stop() == 0

        (unread,) = deployment.send([{"domain": "wide", "outputs": dict.fromkeys(names, 1)}])
        with admin(deployment) as client:
            client.delete_records({unread.topic_partition: unread.offset + 1})
        seen = len(published(deployment, "wide"))
        deployment.start()
        eventually(lambda: says(published(deployment, "wide")[-1], "retention deleted input"))
        for restored in published(deployment, "wide")[seen:]:
            assert figures_in(restored) == figures(names, labels)


def test_counting_goes_on_while_estimates_are_refused_and_no_backlog_builds(broker, tmp_path):
    outputs = {name: [1, 0] * 50 for name in "abc"}
    batches = [{"domain": domain, "outputs": outputs} for domain in ("spam", "fraud")]
    with Deployment(broker, tmp_path, estimation={"interval": "200ms"}) as deployment:
        instance = deployment.start().ready()
        deployment.send(batches)
        deployment.settled({"spam": 100, "fraud": 100})

        configure(deployment, deployment.output, {"max.message.bytes": "100"})
        eventually(lambda: instance.metric("streamacc_publish_failures_total"))
        deployment.send(batches)
        eventually(lambda: instance.metric("streamacc_window_examples", domain="spam") == 200)
        failures = instance.metric("streamacc_publish_failures_total")
        eventually(lambda: instance.metric("streamacc_publish_failures_total") >= failures + 2)
        assert instance.get("/-/healthy")[0] == 200
        assert "max.message.bytes" in instance.log

        seen, mended = len(published(deployment, "spam")), time.time()
        configure(deployment, deployment.output, {"max.message.bytes": str(2**20)})
        deployment.settled({"spam": 200, "fraud": 200})
        made = [datetime.fromisoformat(e["time"]) for e in published(deployment, "spam")[seen:]]
        assert sum(moment.timestamp() < mended for moment in made) <= 2  # of some twenty made
