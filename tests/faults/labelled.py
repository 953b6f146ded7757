"""Examples with late labels, and an independent count of the mistakes that the labels must show.

Each batch and its labels are dated at the end of a past pane. So however long a fault delays them,
it is known which of them count.
"""

import json
import time
from collections import defaultdict
from functools import cached_property

import numpy as np

PARTITIONS = 2
_PANE = 3
_BATCH = 100
_PATIENCE = 240


def _domain(reported):
    truth = {"reported": reported, "within": "10s", "sample": 100_000}
    return {"truth": truth, "window": {"pane": f"{_PANE}s"}, "classifiers": []}


SETTINGS = {
    "reported": _domain("positives"),
    "recycled": _domain("random"),
    "tuned": _domain("random"),
}


def figures_in(estimate):
    """Each classifier's labelled examples, and its mistakes among them."""
    audited = {name: c.get("audited") for name, c in estimate.get("classifiers", {}).items()}
    return {n: (a["labels"], round(a["error"] * a["labels"], 3)) for n, a in audited.items() if a}


class LabelledTraffic:
    def __init__(self, trial, seed):
        (self.topic,) = trial.config["kafka"]["truth_topics"]
        self._trial, self._random = trial, np.random.default_rng(seed)
        self._pane = dict.fromkeys(SETTINGS, int(time.time() - 2 * 3600) // _PANE)
        self._wrong = defaultdict(lambda: defaultdict(list))  # by domain and classifier
        self._threshold = 0.5

    def figures(self):
        return {
            domain: {name: (len(wrong), sum(wrong)) for name, wrong in each.items() if wrong}
            for domain, each in self._wrong.items()
        }

    def raise_threshold(self):
        self._wrong["tuned"]["scorer"].clear()
        self._threshold += (0.9 - self._threshold) / 10
        return self._threshold

    def send(self, domain, first_id=None, panes_later=1, labelled=True, counts=True, scored=True):
        """One batch. Unless it `counts`, it must have no part in the audited figures."""
        self._pane[domain] += panes_later
        first_id = self._pane[domain] * _BATCH if first_id is None else first_id
        ids, truth = range(first_id, first_id + _BATCH), self._random.random(_BATCH) < 0.3
        said = {name: truth ^ (self._random.random(_BATCH) < 0.1) for name in "ab"}
        outputs = {name: column.astype(int).tolist() for name, column in said.items()}
        if scored and domain == "tuned":
            scores = 0.4 * truth + self._random.uniform(0.01, 0.59, _BATCH)
            said["scorer"], outputs["scorer"] = scores >= self._threshold, scores.tolist()
        for name, column in said.items() if counts else ():
            self._wrong[domain][name] += (column != truth).tolist()

        records = [(self._trial.input, 1, {"ids": list(ids), "outputs": outputs})]
        for id_, label in zip(ids, truth.tolist(), strict=True) if labelled else ():
            if label or SETTINGS[domain]["truth"]["reported"] == "random":
                records.append((self.topic, id_ % PARTITIONS, {"id": id_, "label": label}))
        outcomes = []
        for topic, partition, record in records:
            self._producer.produce(
                topic,
                json.dumps({"domain": domain} | record).encode(),
                partition=partition,
                timestamp=self._pane[domain] * _PANE * 1000 - 1,
                on_delivery=lambda error, _: outcomes.append(error),
            )
        self._producer.flush(_PATIENCE)
        assert outcomes == [None] * len(records), set(map(str, outcomes))

    @cached_property
    def _producer(self):
        return self._trial.traffic.producer({})
