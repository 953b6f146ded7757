"""Both stages with no broker, on a clock that the test keeps."""

import json
import time

from streamacc._config.config import parse_config
from streamacc._counting.intake import Clock
from streamacc._counting.run import Run
from streamacc._estimating.owner import Owner
from streamacc._files.references import with_references
from streamacc._records.record import Incoming
from streamacc._replay import LocalPipeline
from streamacc._summaries.cells import labels_of
from streamacc._wire.counts import Message, Progress, RunMarker
from streamacc._wire.framing import pack, unpack
from streamacc._wire.state import State
from tests.support.simulate import simulate

START = 1_800_000_000.0  # the start of a pane, of any round size
PANE = 60


class Stream:
    """Keywords are sections of the config."""

    def __init__(self, **sections):
        self.config = with_references(parse_config(sections))
        self.pipeline = LocalPipeline(self.config, time.perf_counter)
        self.now = START
        self.published = None

    def send(self, *records):
        values = (json.dumps(r).encode() if isinstance(r, dict) else r for r in records)
        incoming = [Incoming("in", 0, n, self.now * 1000, value) for n, value in enumerate(values)]
        self.pipeline.read(incoming, self.now, self.now + self.config.limits.future)
        return self

    def answer(self, **answer):
        record = Incoming("answers", 0, 0, self.now * 1000, json.dumps(answer).encode())
        self.pipeline.read_answer(record, self.now)

    def refresh(self, after=0):
        """The leading estimate of each domain, or None for one that is withdrawn."""
        self.now += after
        self.published = self.pipeline.refresh(self.now)
        found = self.published.estimates.items()
        return {
            d: estimate for (d, method), estimate in found if method == self.config.methods(d)[0]
        }

    def examples(self, after=0):
        return {d: e.window.examples for d, e in self.refresh(after).items() if e is not None}

    @property
    def rejected(self):
        return dict(self.pipeline.totals().rejected)


class Stages:
    """A run and an owner with compacted topics between them, so that each can be replaced.

    Keywords are the keys of its one domain, `fraud`.
    """

    def __init__(self, **keys):
        kafka = {"input_topics": ["in"], "truth_topics": ["truth"] if "truth" in keys else []}
        sections = {"kafka": kafka, "window": {"duration": "10m", "pane": "1m"}, "defaults": keys}
        self.config = with_references(parse_config(sections))
        self.now, self.counts, self.state, self.rejected = START, {}, {}, {}
        self.requests = []
        self.restart()

    def restart(self):
        self.run, self.owner = Run(self.config, f"run{self.now}"), Owner(self.config, {0}, 1)
        first = RunMarker(run="", number=0, time=0, previous_commit=0, routing_hash="")
        self.owner.receive(0, first, self.now)
        for key, state in self.state.items():
            self.owner.restore(key, unpack(pack(state), State))
        for value, _ in self.counts.values():
            self.owner.receive(0, unpack(value, Message), self.now)
        self.owner.absorb(self.now)

    def send(self, record):
        clock = Clock(self.now, self.now + 60, self.now)
        self.run.read("in", iter([self._incoming("in", record)]), clock)

    def label(self, labels):
        for id_, label in labels:
            self.run.read_label(self._incoming("truth", {"id": id_, "label": label}), self.now)

    def answer(self, **answer):
        self.run.read_answer(self._incoming("answers", answer), self.now)

    def step(self, seconds=PANE, behind=0):
        """Commit, with the input read up to so many seconds `behind`; give the leading record."""
        self.now += seconds
        commit, source = self.run.flush(self.now), ("in", 0)
        self.rejected = commit.rejected
        progress = Progress(run="", caught_up=[(source, self.now - behind)], partitions={"in": 1})
        for message in *commit.messages, progress:
            self.counts.pop(message.key, None)
            self.counts[message.key] = pack(message), self.now
            self.owner.receive(0, message, self.now)
        self.counts = {k: v for k, v in self.counts.items() if v[1] > self.now - 20 * PANE}
        self.refresh = self.owner.refresh(["fraud"], self.now, time.perf_counter)
        self.state = {k: v for k, v in (self.state | self.refresh.state).items() if v is not None}
        self.requests += self.refresh.requests
        view = self.refresh.shown.get("fraud")
        return view and view.leading

    def _incoming(self, topic, record):
        value = json.dumps({"domain": "fraud"} | record).encode()
        return Incoming(topic, 0, 0, self.now * 1000, value)


def batch_of(sample, **fields):
    """A simulated sample as one batch record."""
    columns = labels_of(sample.cells).T.tolist()
    outputs = {
        name: [None if label < 0 else label for label in column]
        for name, column in zip(sample.classifiers, columns, strict=True)
    }
    return {"domain": sample.name, "outputs": outputs, **fields}


def batch(examples, domain="spam", errors=(0.1, 0.15, 0.2), seed=0, **fields):
    return batch_of(simulate(errors, examples, seed=seed, domain=domain), **fields)


def codes(estimate):
    return {warning.code for warning in estimate.warnings}
