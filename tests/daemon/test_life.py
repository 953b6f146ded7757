"""The daemon's topics, its side outputs, and the life of a domain."""

import base64
import json

from tests.support.daemon import Deployment, eventually
from tests.support.simulate import simulate
from tests.support.stream import batch, batch_of


def test_dead_letters_and_combined_labels_go_to_their_topics(broker, tmp_path):
    settings = {"estimation": {"methods": ["auto"]}, "log": {"format": "json"}}
    with Deployment(broker, tmp_path, **settings) as deployment:
        dead, labels = f"{deployment.name}-dead", f"{deployment.name}-labels"
        topics = {"dead_letter_topic": dead, "labels_topic": labels, "partitions": 2}
        instance = deployment.start(kafka=topics).ready()
        bad = {"domain": "spam", "outputs": {"c00": "private"}}
        place, _ = deployment.send([bad, batch(3000, errors=(0.02, 0.3, 0.3, 0.3))])
        deployment.settled({"spam": 3000}, "auto")

        ((_, letter),) = deployment.read(dead)
        assert (letter["topic"], letter["partition"], letter["offset"], letter["reason"]) == (
            *(place.topic, place.partition, place.offset),
            "invalid_output",
        )
        assert json.loads(base64.b64decode(letter["value"])) == bad
        assert instance.metric("streamacc_records_rejected_total", reason="invalid_output") == 1
        assert any(
            "invalid_output" in json.loads(line)["message"] for line in instance.log.splitlines()
        )
        assert "private" not in instance.log
        assert len(instance.samples("streamacc_consumer_lag_records", topic=place.topic)) == 2

        outvoted = {"c00": 1, "c01": 0, "c02": 0, "c03": None}

        def label_from_a_solution():
            deployment.send([{"domain": "spam", "id": "m-1", "outputs": outvoted}])
            return [label for _, label in deployment.read(labels) if label["method"] == "auto"]

        assert eventually(label_from_a_solution)[0]["label"] == 1


def test_a_silent_domain_expires_from_the_topic_and_from_the_metrics(broker, tmp_path):
    with Deployment(broker, tmp_path, window={"duration": "6s", "pane": "1s"}) as deployment:
        instance = deployment.start().ready()

        def shown():
            deployment.send([batch(500)])
            return instance.samples("streamacc_error_ratio")

        eventually(shown)
        tombstone = ["spam", "majority"], None
        eventually(lambda: deployment.read(deployment.output)[-1:] == [tombstone])
        assert 'domain="spam"' not in instance.get("/metrics")[1]
        assert instance.get("/api/v1/estimates")[1].replace(" ", "") == '{"estimates":[]}'


def test_a_daemon_that_may_not_make_its_topics_says_what_to_create(broker, tmp_path):
    with Deployment(broker, tmp_path) as deployment:
        instance = deployment.start(kafka={"create_topics": False})
        assert instance.process.wait(90) == 2
        assert "create_topics is false" in instance.log
        assert f"--create --topic {deployment.name}-counts --partitions 3" in instance.log


def test_family_methods_work_across_two_instances(broker, tmp_path):
    methods = ["logic", "ar-coupled", "ee", "cee", "hcee"]
    errors, ids = [0.1, 0.15, 0.2], list(range(3000))
    bird = simulate(errors, len(ids), prevalence=0.3, domain="bird")
    city = simulate(errors, len(ids), seed=1, truth=1 - bird.truth, domain="city")
    settings = {
        "estimation": {"methods": methods},
        "defaults": {"classifiers": list(bird.classifiers)},
        "constraints": [{"excludes": ["bird", "city"]}],
    }
    with Deployment(broker, tmp_path, **settings) as deployment:
        instances = [deployment.start(), deployment.start()]
        eventually(lambda: all(i.metric("streamacc_ready") for i in instances))
        eventually(lambda: all(i.samples("streamacc_consumer_lag_records") for i in instances))
        for partition, sample in enumerate([bird, city]):
            deployment.send([batch_of(sample, ids=ids)], partition=partition)
        deployment.settled({"bird": len(ids), "city": len(ids)}, "logic")
        assert (
            sum(i.metric("streamacc_join_events_total", event="complete") for i in instances)
            == 3000
        )

        def near_the_truth():
            for (domain, method), estimate in deployment.estimates().items():
                truth = (bird if domain == "bird" else city).true_errors()
                gaps = [abs(c["error"] - truth[n]) for n, c in estimate["classifiers"].items()]
                assert max(gaps) < (0.005 if method == "logic" else 0.03), (domain, method)
            return len(deployment.estimates()) == 2 * len(methods)

        eventually(near_the_truth)
