"""The counting side of an audit: a sample of each pane, on its way to the owner."""

from collections.abc import Sequence
from zlib import crc32

import numpy as np

from streamacc._config.config import Config
from streamacc._config.domain import DomainSettings
from streamacc._kinds import KINDS
from streamacc._labels.audit.candidates import Sampler
from streamacc._labels.reading import domain_reading
from streamacc._records.attributes import tags_of
from streamacc._records.batch import Examples
from streamacc._summaries.cells import Bools, labels_of
from streamacc._wire.counts import Sampled
from streamacc._wire.framing import key_of


class Sampling:
    """It starts a new sample with each pane of the clock."""

    def __init__(self, config: Config, domain: str, run: str) -> None:
        self._origin = {"run": run, "domain": domain, "classes_hash": config.classes_hash(domain)}
        self._reading = domain_reading(config, domain)
        self._settings = config.domain(domain)
        self._window = config.domain(domain).window
        self._kind, self._fields = KINDS[config.domain(domain).kind], config.domain(domain).segments
        self._pane = -1
        self._sampler: Sampler | None = None

    def offer(self, counted: Sequence[tuple[Examples, float]], now: float) -> Sampled:
        """All that has been sampled in this pane, with these examples and their times."""
        if self._sampler is None or self._window.pane_at(now) > self._pane:
            self._pane = self._window.pane_at(now)
            self._sampler = Sampler(crc32(key_of(*self._origin.values(), self._pane)), self._kind)
        for whole, time in counted:
            spared = reviewed_anyway(self._settings, whole)
            examples = whole.take(np.flatnonzero(~spared)) if spared.any() else whole
            ids, tags = list(examples.ids), tags_of(examples.values_of(self._fields))
            self._sampler.offer(
                examples.classifiers, examples.cells, ids, time, tags, examples.context
            )
        start, end = (pane * self._window.pane_seconds for pane in (self._pane, self._pane + 1))
        sample = self._sampler.sample()
        return Sampled(**self._origin, start=start, end=end, sample=sample, reading=self._reading)


def reviewed_anyway(settings: DomainSettings, examples: Examples) -> Bools:
    """Where an audit is all that tells of the unflagged examples, it asks about no others."""
    names, truth = examples.classifiers, settings.truth
    flaggers = settings.flaggers_among(names) if truth and truth.reported == "never" else ()
    if not flaggers:
        return np.zeros(len(examples.cells), bool)
    flagged: Bools = (labels_of(examples.cells[:, [n in flaggers for n in names]]) == 1).any(axis=1)
    return flagged
