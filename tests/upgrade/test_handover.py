"""Release 1.0.0 fills real topics, and this tree takes over from it with nothing lost."""

import json
import re
from collections import defaultdict
from itertools import count

import numpy as np
import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.deploy.traffic import DOMAIN as WATCHED
from tests.deploy.traffic import HEALTHY, Traffic
from tests.faults.ledger import figures, figures_in
from tests.support.daemon import Deployment, eventually

NAMES = ("a", "b", "c")
ROUTES = ("/", "/metrics", "/api/v1/estimates", "/-/healthy", "/-/ready")
SETTINGS = {
    "kafka": {"partitions": 2},
    "window": {"duration": "20m", "pane": "2s"},
    "estimation": {"methods": ["auto", "majority"]},
    "http": {"detailed_metrics": True},
    "log": {"format": "json"},
    "defaults": {"join": {"timeout": "10m"}},
    "inputs": {
        "*-scores": {"id": "value.n", "classifier": "value.model", "output": "value.score"},
        "t*-scores": {"domain": "'joined'"},
    },
    "constraints": [{"excludes": ["bird", "city"]}],
    "domains": {
        "audited": {"audit": {"budget": 100 * 1800}, "thresholds": {"a": 0.7}},
        "joined": {"classifiers": NAMES},
        "bird": {"classifiers": NAMES, "methods": ["logic", "majority"]},
        "city": {"classifiers": NAMES, "methods": ["logic", "majority"]},
        "topic": {"classes": ["news", "sport", "other"], "aliases": {"misc": "other"}},
        WATCHED: {
            "window": {"duration": "4s", "pane": "1s"},
            "join": {"timeout": "1s"},
            "drift": {"baseline": "1h"},
            "audit": {"budget": 3600},
        },
    },
}
ROUND = 200  # examples in each domain


class Site(Deployment):
    """Keeps its own count. Each round leaves joins pending, which the next one completes."""

    def __init__(self, broker, folder):
        super().__init__(broker, folder, **SETTINGS)
        self.topics = self.config["kafka"]
        self._scores = f"{self.name}-scores"
        self.topics |= {"input_topics": [self.input, self._scores]}
        self.topics |= {"labels_topic": f"{self.name}-labels"}
        self._random = np.random.default_rng(0)
        self._rounds = count()
        self._labels = defaultdict(list)
        self._truth = {}
        self._held = None
        self.answered = 0

    def send_round(self, last=False):
        number = next(self._rounds)
        ids = [f"{number}-{n}" for n in range(ROUND)]
        truth = self._random.random(ROUND) < 0.3
        self._truth |= zip(ids, truth.tolist(), strict=True)
        said = {domain: self._said(truth) for domain in ("audited", "joined", "bird")}
        said["city"] = self._said(~truth)
        topics = np.array(["news", "sport", "misc"])[said["bird"] + said["joined"]]
        for domain, outputs in ("audited", said["audited"]), ("topic", topics):
            self._send_batch(domain, ids, outputs, number)
        self._send_batch("bird", ids, said["bird"], number)
        self._send_scores(ids, said["joined"], "ab")
        for held in filter(None, [self._held, last and (ids, said)]):
            self._send_batch("city", held[0], held[1]["city"], number)
            self._send_scores(held[0], held[1]["joined"], "c")
            self._labels["joined"].append(held[1]["joined"])
        self._held = ids, said

    def answer(self, share):
        """Label so much of what has been requested."""
        asked = self.requests()
        fresh = asked[self.answered : int(share * len(asked))]
        answers = [{"domain": "audited", "id": n, "label": self._truth[n]} for n in fresh]
        self.send(answers, self.topics["audit_answers_topic"])
        self.answered += len(answers)

    def requests(self):
        records = self.read(self.topics["audit_requests_topic"])
        return [request["id"] for _, request in records if request["domain"] == "audited"]

    def check_counts(self):
        labels = {domain: np.concatenate(rounds) for domain, rounds in self._labels.items()}
        latest = self.settled({domain: len(rows) for domain, rows in labels.items()})
        for domain in labels.keys() - {"topic"}:
            assert figures_in(latest[domain]) == figures(NAMES, labels[domain]), domain
        eventually(self._audit_is_whole)
        return labels

    def drift(self):
        return self.estimates()[WATCHED, "auto"]["classifiers"]["bert"]["drift"]

    def _audit_is_whole(self):
        audit = self.estimates()["audited", "auto"]["audit"]
        found = audit["labels"], audit["pending"]
        assert found == (self.answered, len(self.requests()) - self.answered)
        return True

    def _said(self, truth):
        return (truth[:, None] ^ (self._random.random((ROUND, 3)) < [0.05, 0.1, 0.15])).astype(int)

    def _send_batch(self, domain, ids, rows, number):
        outputs = dict(zip(NAMES, rows.T.tolist(), strict=True))
        self.send([{"domain": domain, "ids": ids, "outputs": outputs}], partition=number % 2)
        self._labels[domain].append(rows)

    def _send_scores(self, ids, rows, models):
        scores = (
            {"n": n, "model": model, "score": 0.1 + 0.8 * row[NAMES.index(model)]}
            for n, row in zip(ids, rows.tolist(), strict=True)
            for model in models
        )
        self.send(scores, self._scores)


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
    site.check_counts()
    assert all(each.metric("streamacc_pending_joins") for each in both)
    assert old.stop() == 0
    return new


@pytest.mark.parametrize("hand_over", [by_a_stop, by_a_rolling_restart])
def test_this_tree_takes_over_from_the_release(hand_over, release, broker, tmp_path):
    with Site(broker, tmp_path) as site:
        old = site.start(release.command).ready()
        with Traffic(site) as traffic:
            site.send_round()
            site.send_round()
            eventually(site.requests)
            site.answer(0.5)
            site.check_counts()
            eventually(site.drift)
            traffic.errors = HEALTHY | {"bert": 0.3}
            eventually(lambda: site.drift()["degraded"])
            assert old.metric("streamacc_pending_joins") == 2 * ROUND
            served = eventually(lambda: every_metric(old, release) and interface(old))

            new = hand_over(site, old)
            site.send_round(last=True)
            site.answer(1)
            labels = site.check_counts()
            eventually(lambda: linked_examples(site) == len(labels["city"]))
            eventually(lambda: new.metric("streamacc_degraded", classifier="bert"))
            assert site.drift()["baseline"] < 0.1
            eventually(lambda: has_all(served, interface(new)))
            assert new.metric("streamacc_pending_joins") == 0
            # A stop can outlast the watched domain's window. The other counts were exact above.
            rejected = "streamacc_records_rejected_total"
            assert new.metric(rejected) == new.metric(rejected, reason="late")

        assert len(set(site.requests())) == len(site.requests())
        assert {warning for e in published(site) for warning in warnings(e)} == set()
        assert complaints(old) + complaints(new) == []
        for domain in labels:
            sizes = [e["window"]["examples"] for e in published(site, domain)]
            assert max(sizes) == len(labels[domain]), domain


def linked_examples(site):
    return site.estimates()["city", "logic"].get("examples_used")


def published(site, domain=None):
    return [e for (name, _), e in site.read(site.output) if e and domain in (None, name)]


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
    return metrics | {path for e in estimates for path in paths(e, (e["domain"], e["method"]))}


def paths(value, path):
    yield path
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from paths(inner, (*path, key))


def has_all(old, new):
    assert old - new == set()
    return True
