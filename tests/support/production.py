"""One model in production, with a reference and late labels, and the faults that it may have."""

import json
import math
import time
from collections import deque
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec
import numpy as np
from scipy.special import expit, logit

from streamacc._config.config import parse_config
from streamacc._drift.figures import FigureMonitor
from streamacc._files.references import with_references
from streamacc._records.record import Incoming
from streamacc._replay import LocalPipeline
from streamacc._wire.counts import Reset
from tests.support.stream import START

HOUR = 3600  # and a window
LANDS, LAND_SHARES = np.array(["BR", "DE", "FR", "US"]), [0.05, 0.25, 0.3, 0.4]


@dataclass(frozen=True)
class Model:
    """Examples to draw from: its outputs, their true classes, and how common each class is."""

    outputs: np.ndarray
    truth: np.ndarray
    mix: np.ndarray

    @classmethod
    def scoring(cls, prevalence=0.3, separation=2.2, told=None):
        """It is calibrated for `told` positives, or else for its own."""
        rng, truth = np.random.default_rng(0), np.arange(200_000) % 2
        signal = separation * (rng.normal(size=len(truth)) + (truth - 0.5) * separation)
        scores = expit(signal + logit(told or prevalence)).round(6)
        return cls(scores, truth, np.array([1 - prevalence, prevalence]))

    @classmethod
    def of_classes(cls, classes=40, error=0.1):
        rng, truth = np.random.default_rng(0), np.arange(200_000) % classes
        slips = rng.integers(1, 4, len(truth)) * (rng.random(len(truth)) < error)
        mix = 1 / np.sqrt(np.arange(classes) + 1)
        return cls((truth + slips) % classes, truth, mix / mix.sum())

    def drawn(self, examples, rng, tilt=0.0):
        """`tilt` is added to the log odds of every second class."""
        mix = self.mix * np.exp(tilt * (np.arange(len(self.mix)) % 2))
        truth = rng.choice(len(mix), examples, p=mix / mix.sum())
        return self.outputs_for(truth, rng), truth

    def outputs_for(self, truth, rng):
        sizes, order = np.bincount(self.truth), np.argsort(self.truth, kind="stable")
        return self.outputs[order[(sizes.cumsum() - sizes)[truth] + rng.integers(sizes[truth])]]

    def mistaking(self, share, among=(0, 1)):
        """That share of the examples of these classes get the outputs of the other class."""
        rng = np.random.default_rng(1)
        struck = np.isin(self.truth, among) & (rng.random(len(self.truth)) < share)
        other = self.outputs_for(1 - self.truth, rng)
        return replace(self, outputs=np.where(struck, other, self.outputs))

    def without_class(self, dead):
        others = np.where(self.outputs == dead, (dead + 1) % len(self.mix), self.outputs)
        return replace(self, outputs=others)


class Production:
    """Keywords are the keys of its domain. Change its attributes between calls of `run`."""

    def __init__(
        self, model, folder=None, hourly=2000, labelled=1.0, seed=0, steps=4, beside=None, **keys
    ):
        """With a `folder`, it writes a reference there. `labelled` is a share of the examples."""
        self.beside = beside or {}  # other models that answer every example, by name
        self.land_shares = LAND_SHARES
        self.model, self.hourly, self.labelled, self.steps = model, hourly, labelled, steps
        self.name, self.now, self.tilt, self.cycle = "m", START, 0.0, 0.0
        self.canary = None  # its name, its model and its share of the traffic
        self.in_brazil = None  # the model there, if it is another
        self.at_night = None  # likewise, in the last 6 of every 24 hours
        self._rng, self._next_id, self._coming = np.random.default_rng(seed), 0, deque()
        if len(model.mix) > 2:
            keys["classes"] = [str(number) for number in range(len(model.mix))]
        if labelled:
            keys.setdefault("truth", {"reported": "random", "within": "1h"})
        if folder:
            keys["reference"] = self._reference(Path(folder, "reference.csv"))
        self._truth = keys.get("truth")
        topics = {"truth_topics": ["truth"] if labelled else []}
        sections = {"kafka": topics, "window": {"pane": "5m"}, "domains": {"fraud": keys}}
        self.config = with_references(parse_config(sections))
        self.pipeline = LocalPipeline(self.config, time.perf_counter)

    def run(self, hours):
        """The leading record of each refresh."""
        return [self._step() for _ in range(round(hours * self.steps))]

    def restart(self):
        """A new owner takes over the alarms and baselines, from what is stored of them."""
        domain = self.pipeline._owner._families["fraud"].domain("fraud")
        stored = domain._figures._standings._stored.held.items()
        self.restore({f"standing/{n}": msgspec.msgpack.encode(each) for n, each in stored})

    def restore(self, entries):
        domain = self.pipeline._owner._families["fraud"].domain("fraud")
        monitor = FigureMonitor(self.config, "fraud", domain._drift)
        for key, value in entries.items():
            monitor.restore(key, value)
        domain._durable[domain._durable.index(domain._figures)] = domain._figures = monitor

    def reset_baseline(self):
        self.pipeline._owner.receive(0, Reset(domain="fraud", time=self.now), self.now)

    def _step(self):
        phase = self.cycle * math.sin(2 * math.pi * (self.now - START) / (24 * HOUR))
        examples = round(self.hourly / self.steps * (1 + phase))
        night = self.at_night if (self.now - START) / HOUR % 24 >= 18 else None
        outputs, truth = (night or self.model).drawn(examples, self._rng, self.tilt + phase)
        lands = self._rng.choice(LANDS, examples, p=self.land_shares)
        ids, names = self._next_id + np.arange(examples), np.full(examples, self.name, object)
        if self.in_brazil:
            outputs = np.where(lands == "BR", self.in_brazil.outputs_for(truth, self._rng), outputs)
        if self.canary:
            name, model, share = self.canary
            taken = self._rng.random(examples) < share
            names[taken] = name
            outputs[taken] = (night or model).outputs_for(truth[taken], self._rng)
        for name in dict.fromkeys(names):
            own = names == name
            record = {"ids": ids[own].tolist(), "outputs": {name: outputs[own].tolist()}}
            for other, model in self.beside.items():
                record["outputs"][other] = model.outputs_for(truth[own], self._rng).tolist()
            record["segments"] = {"land": lands[own].tolist()}
            self.pipeline.read([self._incoming(record)], self.now, self.now + 60)
        self._next_id += examples
        self._label(ids, truth, outputs)
        self.now += HOUR / self.steps
        return self.pipeline.refresh(self.now).estimates["fraud", self.config.methods("fraud")[0]]

    def _label(self, ids, truth, outputs):
        """They come after half an hour."""
        told = self._rng.random(len(ids)) < self.labelled
        if self._truth and self._truth["reported"] == "positives":
            told &= truth == 1
        if self._truth and self._truth["reported"] == "never":
            told[:] = False
        if self._truth and "flagged" in self._truth:
            told |= outputs >= 0.5
        self._coming.append((self.now + HOUR / 2, ids[told].tolist(), truth[told].tolist()))
        while self._coming and self._coming[0][0] <= self.now:
            for id_, label in zip(*self._coming.popleft()[1:], strict=True):
                self.pipeline.read_label(self._incoming({"id": id_, "label": label}), self.now)

    def _incoming(self, record):
        value = json.dumps({"domain": "fraud"} | record).encode()
        return Incoming("in", 0, 0, self.now * 1000, value)

    def _reference(self, path):
        outputs, truth = self.model.drawn(20_000, self._rng)
        others = (model.outputs_for(truth, self._rng) for model in self.beside.values())
        rows = ("m", *self.beside, "truth"), *zip(outputs, *others, truth, strict=True)
        path.write_text("".join(",".join(map(str, row)) + "\n" for row in rows))
        return str(path)


def degraded(record):
    """Each alarm, by its classifier and its segment's value, or None for the whole domain."""
    parts = [(None, record), *((segment.value, segment) for segment in record.segments or ())]
    return {
        (name, place): figures.drift
        for place, part in parts
        for name, figures in part.classifiers.items()
        if figures.drift and figures.drift.degraded
    }
