"""Both stages with no broker, on a clock that the test keeps."""

import json
import time

from streamacc._config.config import parse_config
from streamacc._files.references import with_references
from streamacc._records.record import Incoming
from streamacc._replay import LocalPipeline
from streamacc._summaries.cells import labels_of
from tests.support.simulate import simulate

START = 1_800_000_000.0  # the start of a pane, of any round size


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
