"""Which domains are counted, once there are more names than limits.domains allows."""

import math
from collections.abc import Iterable
from itertools import count

from streamacc._config.config import Config
from streamacc._engine.counting.counter import DomainCounter
from streamacc._errors import ConfigError
from streamacc._formats.record import checked_name
from streamacc._formats.rejection import Rejection
from streamacc._summaries.key import linked_family


class Admission:
    """First come, first served; but a flood of names cannot take the place of a domain that the
    config names, or of one that was `established` before this run began."""

    def __init__(self, config: Config, run: str, established: Iterable[str]) -> None:
        self.counters: dict[str, DomainCounter] = {}  # by the name that records give
        self.linked: dict[str, DomainCounter] = {}  # apart, so that no record can name one
        self._config = config
        self._run = run
        self._numbers = count()
        self._awaited = set(established)
        self._awaited_until = math.inf

    def counter(self, domain: str, now: float) -> DomainCounter:
        if domain not in self.counters:
            limits = self._config.limits
            checked_name(domain, "domain", limits.name_length)
            privileged = domain in self._awaited or domain in self._config.domains
            if not privileged and len(self.counters) + len(self._awaited) >= limits.domains:
                raise Rejection("too_many_domains", f"over limits.domains, {limits.domains:,}")
            self.counters[domain] = self._new_counter(domain, now)
            self._awaited.discard(domain)
        return self.counters[domain]

    def counter_of_joined(self, domain: str, now: float) -> DomainCounter:
        if linked_family(domain) is None:
            return self.counter(domain, now)
        if domain not in self.linked:
            self.linked[domain] = self._new_counter(domain, now)
        return self.linked[domain]

    def all(self) -> list[DomainCounter]:
        return [*self.counters.values(), *self.linked.values()]

    def release_idle(self, now: float) -> None:
        self._awaited_until = min(self._awaited_until, now + self._config.longest_window)
        if now > self._awaited_until:
            self._awaited.clear()
        for domain in [name for name, counter in self.counters.items() if counter.idle(now)]:
            del self.counters[domain]

    def _new_counter(self, domain: str, now: float) -> DomainCounter:
        try:
            return DomainCounter(self._config, domain, self._run, self._numbers, now)
        except ConfigError as error:  # globs that are sound apart can clash on one name
            raise Rejection("invalid_name", f"the domain's settings clash: {error}") from None
