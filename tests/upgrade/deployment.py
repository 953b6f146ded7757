"""A deployment with something of everything in its topics, and its own count of what it sent."""

import time
from collections import Counter, defaultdict
from datetime import datetime
from itertools import combinations

import numpy as np
import pytest

from tests.faults.ledger import figures, figures_in
from tests.support import kinds
from tests.support.daemon import Deployment, eventually, merged

NAMES = ("a", "b", "c")
ROUND = 200  # examples in each domain
AUDIT = {"audit": {"budget": 100 * 1800}}
SEGMENTS = {"segments": ["land"]}
SCORED = "audited", "late"  # the domains whose batches hold scores
SETTINGS = {
    "kafka": {"partitions": 2},
    "window": {"duration": "20m", "pane": "2s"},
    "estimation": {"methods": None},  # each release's own default
    "http": {"detailed_metrics": True},
    "log": {"format": "json"},
    "defaults": {"join": {"timeout": "10m"}},
    "inputs": {
        "*-scores": {"preset": "open-inference", "id": "value.n"},
        "t*-scores": {"domain": "'joined'"},
    },
    "constraints": [{"excludes": ["bird", "city"]}],
    "domains": {
        "audited": AUDIT | {"thresholds": {"a": 0.7}},
        "lone": AUDIT,
        "joined": {"classifiers": NAMES},
        "bird": {"classifiers": NAMES, "methods": ["logic", "auto"]},
        "city": {"classifiers": NAMES, "methods": ["logic", "auto"]},
        "topic": {"classes": ["news", "sport", "other"], "aliases": {"misc": "other"}},
    },
}
SINCE_1_1 = {
    "audited": SEGMENTS | {"champion": "a"},
    "late": SEGMENTS | {"truth": {"reported": "random", "within": "1h"}},
    "answers": SEGMENTS | AUDIT | {"kind": "answers"},
    "values": SEGMENTS | AUDIT | {"kind": "values"},
    "lone-value": SEGMENTS | AUDIT | {"kind": "values"},
    "listed": SEGMENTS | AUDIT | {"kind": "values", "methods": ["calibrated", "auto"]},
}


class Site(Deployment):
    """Uses what `release` has. A round leaves joins and late labels for the next to complete."""

    def __init__(self, broker, folder, release):
        super().__init__(broker, folder, **SETTINGS)
        self.topics = self.config["kafka"]
        self._scores, self._outcomes = f"{self.name}-scores", f"{self.name}-outcomes"
        self.topics |= {"input_topics": [self.input, self._scores]}
        self.topics |= {"labels_topic": f"{self.name}-labels"}
        self.skipping = release.version >= (1, 1)
        if release.version >= (1, 1):
            self.topics |= {"truth_topics": [self._outcomes]}
            self.config = merged(self.config, {"domains": SINCE_1_1})
        self._domains = self.config["domains"]
        self._audited = [domain for domain, keys in self._domains.items() if "audit" in keys]
        self._random = np.random.default_rng(0)
        self._start = time.time() - 60
        self._rounds = 0
        self._held = None
        self._truth = {}  # by domain and id
        self._lands = Counter()
        self._late_labels = 0
        self._last_scores = {}  # by domain, those of the latest round
        self.outputs = defaultdict(list)  # by domain, a row for each example that counts
        self.answers = {}  # by domain and id

    def fill(self):
        self.send_round()
        self.send_round()
        eventually(lambda: all(self.requests().values()))
        self.answer(0.5)
        self.check()

    def send_round(self, last=False):
        self._rounds += 1
        ids = [f"{self._rounds}-{n}" for n in range(ROUND)]
        lands = self._random.choice(["DE", "FR", None], ROUND, p=[0.6, 0.3, 0.1]).tolist()
        self._lands.update(lands)
        said = {domain: self._said(domain, ids, rows) for domain, rows in self._simulated().items()}
        for domain in self._domains.keys() & said.keys() - {"joined", "city"}:
            self._send_batch(domain, ids, said[domain], segments={"land": lands})
        self._send_scores(ids, said["joined"], "ab")
        for held in filter(None, [self._held, last and (ids, said)]):
            self._complete(*held)
        self._held = ids, said

    def answer(self, share):
        """Answer so much of what each audit has requested, with a skip for one in twenty."""
        fresh = {}
        for domain, ids in self.requests().items():
            for number, id_ in enumerate(ids[: int(share * len(ids))]):
                skips = self.skipping and number % 20 == 0
                reply = {"skip": True} if skips else {"label": self._truth[domain, id_]}
                if (domain, id_) not in self.answers:
                    fresh[domain, id_] = reply
        self.send_answers(fresh)

    def send_answers(self, replies):
        records = [{"domain": d, "id": id_} | reply for (d, id_), reply in replies.items()]
        self.send(records, self.topics["audit_answers_topic"], partition=0)
        self.answers |= replies

    def requests(self):
        records = [request for _, request in self.read(self.topics["audit_requests_topic"])]
        return {d: [r["id"] for r in records if r["domain"] == d] for d in self._audited}

    def leading(self):
        """By domain, the latest record with an audit or segments, whichever method's it is."""
        records = [e for e in self.estimates().values() if e.keys() & {"audit", "segments"}]
        return {record["domain"]: record for record in sorted(records, key=made_at)}

    def check(self):
        """Wait until the topic of estimates agrees with our own count."""
        sizes = {domain: len(rows) for domain, rows in self.outputs.items() if len(rows[0]) > 1}
        latest = self.settled(sizes, "auto")
        for domain in sizes:
            self._check_outputs(domain, latest[domain])
        eventually(self._check_leading)
        self.check_labels()

    def check_labels(self):
        eventually(self._check_audits)
        if "late" in self._domains:
            eventually(self._check_late_labels)

    def check_calibrated(self):
        """Once every late label is in: this tree's figures rest on the release's labels too."""
        leading = self.leading()
        for domain in self._audited:
            assert (leading[domain]["method"], "labels" in leading[domain]["basis"]) == (
                "calibrated",
                True,
            ), domain
        if late := leading.get("late"):
            assert late["basis"] == ["labels"]
            for name, error in zip(NAMES, self._late_errors(), strict=True):
                found = late["classifiers"][name]
                assert [found["error"], *found["interval"]] == pytest.approx([error] * 3, abs=1e-5)
        return True

    def check_ranking(self):
        """Once the window holds only the last round, and the labels are of every round."""
        leading = self.leading()
        for domain in self._domains.keys() & SCORED:
            assert all("roc_auc" in c for c in leading[domain]["classifiers"].values()), domain
        if late := leading.get("late"):
            truth = np.array([self._truth["late", f"{self._rounds}-{n}"] for n in range(ROUND)])
            for name, scores in zip(NAMES, self._last_scores["late"].T, strict=True):
                in_order = np.sign(scores[truth == 1, None] - scores[truth == 0])
                found, true = late["classifiers"][name]["roc_auc"], (in_order.mean() + 1) / 2
                assert found == pytest.approx(true, abs=0.04), (name, found, true)
        return True

    def _check_outputs(self, domain, record):
        columns = dict(zip(NAMES, np.array(self.outputs[domain]).T, strict=True))
        if self._domains[domain].get("kind") == "values":
            found = {name: c["unshared_rmse"] for name, c in record["classifiers"].items()}
            assert found == pytest.approx(three_cornered_hat(columns), rel=0.02)
        elif domain in ("answers", "topic"):
            found = {tuple(pair["classifiers"]): pair["agreement"] for pair in record["pairs"]}
            expected = {
                (a, b): np.mean(columns[a] == columns[b]) for a, b in combinations(NAMES, 2)
            }
            assert found == pytest.approx(expected, abs=1e-5), domain
        else:
            assert figures_in(record) == figures(NAMES, self.outputs[domain]), domain

    def _check_leading(self):
        leading = self.leading()
        assert figures_in(leading["lone"]) == figures("a", self.outputs["lone"])
        for domain in self.outputs:
            if "segments" in self._domains[domain]:
                found = {s["value"]: s["examples"] for s in leading[domain]["segments"]}
                assert found == self._lands, domain
        return True

    def _check_audits(self):
        leading = self.leading()
        for domain, ids in self.requests().items():
            replies = [self.answers.get((domain, id_), {"pending": True}) for id_ in ids]
            expected = [sum(k in reply for reply in replies) for k in ("label", "skip", "pending")]
            audit = leading[domain]["audit"]
            assert [audit["labels"], audit.get("skipped", 0), audit["pending"]] == expected, domain
            assert leading[domain]["classifiers"]["a"]["audited"]["labels"] == expected[0], domain
        return True

    def _check_late_labels(self):
        record = self.leading()["late"]
        counted = record["audit"]["labels"], record["audit"].get("waiting", 0)
        assert counted == (self._late_labels, len(self.outputs["late"]) - self._late_labels)
        found = [record["classifiers"][name]["audited"]["error"] for name in NAMES]
        assert found == pytest.approx(self._late_errors(), abs=1e-5)
        return True

    def _late_errors(self):
        truth = [[label] for (domain, _), label in self._truth.items() if domain == "late"]
        return (np.array(self.outputs["late"]) != truth)[: self._late_labels].mean(axis=0)

    def _simulated(self):
        """For each domain, the true labels, and a column of outputs for each classifier."""
        truth = self._random.random(ROUND) < 0.3

        def binary(truth):
            slips = self._random.random((3, ROUND)) < [[0.05], [0.1], [0.15]]
            return np.array([truth, *truth ^ slips], int)

        found = {domain: binary(truth) for domain in ("audited", "joined", "bird", "late")}
        found["city"] = binary(~truth)
        found["topic"] = np.array(["news", "sport", "misc"])[found["bird"] + found["joined"]]
        answers = kinds.answers(ROUND, seed=self._rounds)
        values = kinds.values(ROUND, seed=self._rounds)
        for domain, columns in ("answers", answers), ("values", values), ("listed", values):
            found[domain] = np.array([columns[name] for name in ("truth", *NAMES)])
        return found | {"lone": binary(truth)[:2], "lone-value": found["values"][:2]}

    def _said(self, domain, ids, columns):
        self._truth |= zip([(domain, id_) for id_ in ids], columns[0].tolist(), strict=True)
        return columns[1:].T

    def _complete(self, ids, said):
        self._send_batch("city", ids, said["city"])
        self._send_scores(ids, said["joined"], "c")
        self.outputs["joined"] += said["joined"].tolist()
        if "late" in self._domains:
            labels = [{"domain": "late", "id": n, "label": self._truth["late", n]} for n in ids]
            self._late_labels += len(self.send(labels, self._outcomes))

    def _send_batch(self, domain, ids, rows, **fields):
        given = rows
        if domain in SCORED:
            given = (self._random.integers(1, 25, rows.shape) + 75 * rows) / 100
            self._last_scores[domain] = given
        outputs = dict(zip(NAMES, given.T.tolist(), strict=False))
        if domain == "late":  # its labels count in the order of their examples' times
            fields["timestamp"] = self._start + 5 * self._rounds
        record = {"domain": domain, "ids": ids, "outputs": outputs, **fields}
        self.send([record], partition=self._rounds % 2)
        self.outputs[domain] += rows.tolist()

    def _send_scores(self, ids, rows, models):
        def response(id_, model, label):
            tensor = {"name": "p", "datatype": "FP64", "shape": [1], "data": [0.1 + 0.8 * label]}
            return {"n": id_, "model_name": model, "outputs": [tensor]}

        labelled = zip(ids, rows.tolist(), strict=True)
        scores = (response(n, m, row[NAMES.index(m)]) for n, row in labelled for m in models)
        self.send(scores, self._scores)


def made_at(record):
    return datetime.fromisoformat(record["time"]).timestamp()


def three_cornered_hat(columns):
    def gap(a, b):
        return np.mean((columns[a] - columns[b]) ** 2)

    return {
        a: ((gap(a, b) + gap(a, c) - gap(b, c)) / 2) ** 0.5 for a, b, c in ("abc", "bca", "cab")
    }
