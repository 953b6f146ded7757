"""The counting side of an audit: a sample of each pane, on its way to the owner."""

from collections.abc import Sequence
from zlib import crc32

from streamacc._config.config import Config
from streamacc._kinds import KINDS
from streamacc._labels.audit.candidates import Sampler
from streamacc._labels.reading import domain_reading
from streamacc._records.attributes import tags_of
from streamacc._records.batch import Examples
from streamacc._wire.counts import Sampled
from streamacc._wire.framing import key_of


class Sampling:
    """It starts a new sample with each pane of the clock."""

    def __init__(self, config: Config, domain: str, run: str) -> None:
        self._origin = {"run": run, "domain": domain, "classes_hash": config.classes_hash(domain)}
        self._reading = domain_reading(config, domain)
        self._window = config.domain(domain).window
        self._kind, self._fields = KINDS[config.domain(domain).kind], config.domain(domain).segments
        self._pane = -1
        self._sampler: Sampler | None = None

    def offer(self, counted: Sequence[tuple[Examples, float]], now: float) -> Sampled:
        """All that has been sampled in this pane, with these examples and their times."""
        if self._sampler is None or self._window.pane_at(now) > self._pane:
            self._pane = self._window.pane_at(now)
            self._sampler = Sampler(crc32(key_of(*self._origin.values(), self._pane)), self._kind)
        for examples, time in counted:
            ids, tags = list(examples.ids), tags_of(examples.values_of(self._fields))
            self._sampler.offer(
                examples.classifiers, examples.cells, ids, time, tags, examples.context
            )
        start, end = (pane * self._window.pane_seconds for pane in (self._pane, self._pane + 1))
        sample = self._sampler.sample()
        return Sampled(**self._origin, start=start, end=end, sample=sample, reading=self._reading)
