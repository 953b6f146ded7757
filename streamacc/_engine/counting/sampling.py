"""Keeps a sample of an audited domain's ids, for the owner to draw its requests from."""

from collections.abc import Sequence
from zlib import crc32

from streamacc._config.config import Config
from streamacc._engine.counting.tally import Batch
from streamacc._monitors.audit.sample import Sampler
from streamacc._wire.counts import Sampled
from streamacc._wire.framing import key_of


class Sampling:
    """It starts a new sample with each pane of the clock."""

    def __init__(self, config: Config, domain: str, run: str) -> None:
        self._origin = {"run": run, "domain": domain, "classes_hash": config.classes_hash(domain)}
        self._window = config.domain(domain).window
        self._pane = -1
        self._sampler: Sampler | None = None

    def offer(self, batches: Sequence[Batch], now: float) -> Sampled:
        """All that has been sampled in this pane, with these examples."""
        if self._sampler is None or self._window.pane_at(now) > self._pane:
            self._pane = self._window.pane_at(now)
            self._sampler = Sampler(crc32(key_of(*self._origin.values(), self._pane)))
        for batch in batches:
            self._sampler.offer(batch.classifiers, batch.cells, batch.ids)
        start, end = (pane * self._window.pane_seconds for pane in (self._pane, self._pane + 1))
        return Sampled(**self._origin, start=start, end=end, sample=self._sampler.sample())
