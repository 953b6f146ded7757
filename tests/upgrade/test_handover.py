"""Each release fills real topics, and this tree takes over from it with nothing lost."""

import json
import re
import time

import pytest
from kafka import KafkaAdminClient, TopicPartition
from prometheus_client.parser import text_string_to_metric_families

from tests.support.daemon import eventually
from tests.upgrade.deployment import ROUND, Site, made_at
from tests.upgrade.watched import Watched

ROUTES = ("/", "/metrics", "/api/v1/estimates", "/-/healthy", "/-/ready")
OF_THE_LEADER = {"audit", "audited", "versus", "drift", "segments"}


def by_a_stop(site, old):
    assert old.stop() == 0
    site.send_round()
    return site.start().ready()


def by_a_rolling_restart(site, old):
    """For a while each release counts, joins and owns, and so reads what the other writes."""
    new = site.start().ready()
    both = old, new
    eventually(lambda: all(each.samples("streamacc_consumer_lag_records") for each in both))
    eventually(lambda: all(each.samples("streamacc_window_examples") for each in both))
    site.send_round()
    site.send_round()
    site.answer(0.75)
    site.check()
    assert all(each.metric("streamacc_pending_joins") for each in both)
    assert old.stop() == 0
    return new


@pytest.mark.parametrize("hand_over", [by_a_stop, by_a_rolling_restart])
def test_this_tree_takes_over_from_the_release(hand_over, release, broker, tmp_path):
    with Site(broker, tmp_path, release) as site:
        watched = Watched(site, release)
        old = site.start(release.command).ready()
        with watched:
            site.fill()
            watched.go_bad()
            watched.check()
            assert old.metric("streamacc_pending_joins") == 2 * ROUND
            served = eventually(lambda: every_metric(old, release) and interface(old))

            new = hand_over(site, old)
            handed_over = time.time()
            site.check_labels()
            while_labels_wait = eventually(lambda: interface(new))
            site.skipping = True  # 1.0.0 knows no skips, and is gone by now
            site.send_round(last=True)
            site.answer(1)
            withdrawn = next(key for key, reply in site.answers.items() if "label" in reply)
            site.send_answers({withdrawn: {"skip": True}})
            site.check()
            eventually(lambda: linked_examples(site) == len(site.outputs["city"]))
            eventually(lambda: is_all_its_own(site, new, handed_over))
            watched.check()
            eventually(site.check_calibrated)
            check_each_label_is_known(site, new)
            eventually(lambda: has_all(served, while_labels_wait | interface(new)))
            assert new.metric("streamacc_pending_joins") == 0
            # A stop can outlast a watched domain's window. The other counts were exact above.
            rejected = "streamacc_records_rejected_total"
            assert new.metric(rejected) == new.metric(rejected, reason="late")

        assert all(len(set(ids)) == len(ids) for ids in site.requests().values())
        records = [record for _, record in site.read(site.output) if record]
        assert {warning for record in records for warning in warnings(record)} == set()
        assert complaints(old) + complaints(new) == []
        # Every window still holds scores that the release counted, in ten bins.
        assert not any("roc_auc" in path for record in records for path in paths(record))
        for domain, rows in site.outputs.items():
            sizes = [e["window"]["examples"] for e in records if e["domain"] == domain]
            assert max(sizes) == len(rows), domain


def test_labels_outlast_the_counts_that_brought_them(release, broker, tmp_path):
    """Until the counts topic expires, it would make good a label that was not restored."""
    with Site(broker, tmp_path, release) as site:
        old = site.start(release.command).ready()
        site.fill()
        assert old.stop() == 0
        expire(site, f"{site.name}-counts")
        new = site.start().ready()
        site.send_round(last=True)
        eventually(lambda: new.metric("streamacc_window_examples", domain="lone") == ROUND)
        site.check_labels()
        check_each_label_is_known(site, new)
        eventually(lambda: site.answer(1) or site.check_ranking())  # as the requests come


def expire(site, topic):
    admin = KafkaAdminClient(bootstrap_servers=site.broker.bootstrap)
    admin.delete_records({TopicPartition(topic, n): -1 for n in range(site.topics["partitions"])})
    admin.close()


def is_all_its_own(site, instance, since):
    """Whether it has replaced or withdrawn every record that the release left on the topic."""
    held = site.estimates()
    records = json.loads(instance.get("/api/v1/estimates")[1])["estimates"]
    assert held.keys() == {(record["domain"], record["method"]) for record in records}
    return min(map(made_at, held.values())) > since


def check_each_label_is_known(site, instance):
    """Sent again, a label that was lost or changed would not count as a duplicate."""
    answers = "streamacc_audit_answers_total"
    before = instance.metric(answers), instance.metric(answers, outcome="duplicate")
    site.send_answers(site.answers)
    eventually(lambda: instance.metric(answers) == before[0] + len(site.answers))
    assert instance.metric(answers, outcome="duplicate") == before[1] + len(site.answers)


def linked_examples(site):
    return site.estimates()["city", "logic"].get("examples_used")


def warnings(estimate):
    """Those that tell of lost state. Any start is behind for a moment, and says so."""
    return {
        (estimate["domain"], warning["message"])
        for warning in estimate["warnings"]
        if warning["code"] == "incomplete_window" and "not caught up" not in warning["message"]
    }


def complaints(instance):
    """What it logged as a warning or worse, but for the retries and delays of a handover."""
    lines = map(json.loads, instance.log.splitlines())
    loud = [line["message"] for line in lines if line["level"].lower() not in ("debug", "info")]
    return [message for message in loud if not re.search("will try again| as late:", message)]


def every_metric(instance, release):
    """Whether the scenario has brought out all the metrics in the release's manual."""
    section = release.file("docs/monitoring.md").partition("## Metrics")[2].partition("## Al")[0]
    listed = re.findall(r"`(\w+)`", "".join(re.findall(r"^\|[^|]*", section, re.MULTILINE)))
    served = re.findall(r"# TYPE streamacc_(\w+)", instance.get("/metrics")[1])
    return has_all(set(listed), set(served))


def interface(instance):
    """Its routes, its metrics with their types and labels, and the fields of its estimates."""
    answers = {route: instance.get(route) for route in ROUTES}
    assert {status for status, _ in answers.values()} == {200}
    metrics = {
        (sample.name, family.type, *sorted(sample.labels))
        for family in text_string_to_metric_families(answers["/metrics"][1])
        for sample in family.samples
    }
    estimates = json.loads(answers["/api/v1/estimates"][1])["estimates"]
    return metrics | {field for estimate in estimates for field in fields(estimate)}


def fields(estimate):
    """Which method leads may change, and a lone model's records with no figures may go."""
    for path in paths(estimate | {"warnings": []}):
        if path[-1:] == ("labels_needed",):  # of whichever challenger is undecided by then
            yield estimate["domain"], "labels_needed"
        elif OF_THE_LEADER.intersection(path):
            yield estimate["domain"], "the leading method", *path
        elif estimate["status"] != "unidentifiable":
            yield estimate["domain"], estimate["method"], *path


def paths(value, path=()):
    yield path
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from paths(inner, (*path, key))
    elif isinstance(value, list):
        for inner in value:
            yield from paths(inner, path)


def has_all(old, new):
    assert old - new == set()
    return True
