"""Holds a run to limits.domains."""

import math
from collections.abc import Iterable
from itertools import count

from streamacc._config.config import Config
from streamacc._counting.counter import PaneCounter
from streamacc._kinds.decoder import Decoder
from streamacc._summaries.key import TableKey


class Admission:
    """Which domains are counted, once there are more names than limits.domains allows.

    First come, first served; but a flood of names cannot take the place of a domain that the
    config names, or of one that was `established` before this run began.
    """

    def __init__(self, config: Config, run: str, established: Iterable[str]) -> None:
        self.domains: dict[str, PaneCounter] = {}  # by the name that records give
        self._linked: dict[str, PaneCounter] = {}
        self._config = config
        self._run = run
        self.numbers = count()  # of parts
        self._awaited = set(established)
        self._awaited_until = math.inf

    def counter(self, key: TableKey, now: float) -> PaneCounter:
        counters = self._linked if key.linked else self.domains
        if key.name not in counters:
            privileged = key.linked or self.has_outputs(key.name)
            held = None if privileged else len(self.domains) + len(self._awaited)
            decoder = Decoder(self._config, key, held)
            counters[key.name] = PaneCounter(self._config, decoder, self._run, self.numbers, now)
            if not key.linked:
                self._awaited.discard(key.name)
        return counters[key.name]

    def has_outputs(self, domain: str) -> bool:
        """Whether it is known to have them, or is meant to. Such a domain is never crowded out."""
        counter = self.domains.get(domain)
        return (
            bool(counter and counter.used)
            or domain in self._awaited
            or domain in self._config.domains
        )

    def all(self) -> list[PaneCounter]:
        return [*self.domains.values(), *self._linked.values()]

    def release_idle(self, now: float) -> None:
        self._awaited_until = min(self._awaited_until, now + self._config.longest_window)
        if now > self._awaited_until:
            self._awaited.clear()
        for domain in [name for name, counter in self.domains.items() if counter.idle(now)]:
            del self.domains[domain]
