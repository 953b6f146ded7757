"""The owner of some partitions of the counts topic, and so of the families that hash to them."""

import logging
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial

from streamacc._config.config import Config
from streamacc._config.domain import unversioned
from streamacc._errors import ConfigError
from streamacc._estimating.assess import Assessment, DomainWindow, assess
from streamacc._estimating.board import Refresh
from streamacc._estimating.completeness import Completeness, Coverage
from streamacc._estimating.family import OwnedFamily
from streamacc._estimating.solving import isolated
from streamacc._wire.counts import DomainMessage, Gap, Message, Part, Progress, RunMarker, addressee
from streamacc._wire.framing import partition_of
from streamacc._wire.state import Published, State, StateKey

log = logging.getLogger(__name__)

_FAULT = "could not refresh %r; the other domains go on"


class Owner:
    """One thread gives it messages while others refresh families, one thread to a family.

    Messages wait in an inbox for their family's next refresh, so reading never waits for a solve.
    """

    def __init__(self, config: Config, owned: set[int], partitions: int) -> None:
        self._config = config
        self._partitions = partitions
        self._lock = threading.Lock()
        self._completeness = {partition: Completeness() for partition in owned}
        self._coverage: dict[int, Coverage] = {}
        self._families: dict[str, OwnedFamily] = {}
        self._inboxes: dict[str, dict[bytes, DomainMessage]] = defaultdict(dict)
        self._family_of: dict[str, str] = {}
        self._admitted: set[str] = set()  # the domains that count against the limit
        self._waiting: set[str] = set()  # those with no outputs, which have a limit of their own
        self._named = {name for s in config.all_domain_settings for name in s.named_classifiers}
        self._heard: set[str] = set()  # those of them that have come in any domain
        self._refused_at = 0.0
        self._missed_until: dict[str, float] = {}

    def owns(self, domain: str) -> bool:
        family = self._family_name(domain)
        return family is not None and self._partition(family) in self._completeness

    def restore(self, key: StateKey, state: State) -> None:
        if self.owns(key.domain):
            family = self._family_of[key.domain] = self._config.family(key.domain)
            self._family(family).domain(key.domain).restore(key, state)
            if isinstance(state, Published):
                self._admitted.add(key.domain)

    def receive(self, partition: int, message: Message, now: float) -> None:
        with self._lock:
            if isinstance(message, (Progress, RunMarker)):
                self._completeness[partition].receive(message)
                self._coverage.pop(partition, None)
            elif family := self._admit(partition, message, now):
                self._inboxes[family][message.key] = message
                if self._named and isinstance(message, Part):
                    names = message.table.classifiers
                    self._heard |= self._named & {*names, *map(unversioned, names)}

    def note_gap(self, partition: int, gap: Gap) -> None:
        with self._lock:
            self._completeness[partition].note_gap(gap)
            self._coverage.pop(partition, None)

    def absorb(self, now: float) -> None:
        """Empty the inboxes while restoring, when no refresh does."""
        inboxes, self._inboxes = self._inboxes, defaultdict(dict)
        unpublished = Refresh()
        for name, inbox in inboxes.items():
            self._family(name).absorb(inbox.values(), now, unpublished)

    def domains(self) -> set[str]:
        with self._lock:
            return set(self._admitted)

    def families(self) -> list[str]:
        with self._lock:
            return list(self._families.keys() | self._inboxes.keys())

    def cells(self, name: str) -> int:
        """The size of a family that is not being refreshed, as a guess at the cost of doing so."""
        with self._lock:
            domains = self._families[name].domains.values() if name in self._families else ()
            return sum(domain.window.cells for domain in domains)

    def refresh(self, names: Sequence[str], now: float, timer: Callable[[], float]) -> Refresh:
        """Sum the windows of these families, solve all that have changed at once, and publish."""
        with self._lock:
            families = {name: self._family(name) for name in names}
            inboxes = {name: self._inboxes.pop(name, {}) for name in names}
            covered = {name: self._coverage_of(self._partition(name)) for name in names}
        coverage = {name: partial(self._coverage_in, known) for name, known in covered.items()}
        out, stale = Refresh(), dict[str, list[DomainWindow]]()
        for name, family in families.items():
            with _by_itself(name, timer, out):
                family.absorb(inboxes[name].values(), now, out)
                stale[name] = family.stale_windows(coverage[name], now)
        solved = self._solved(stale, datetime.fromtimestamp(now, UTC), timer)
        before = {name: set(family.domains) for name, family in families.items()}
        for name, found in solved.items():
            with _by_itself(name, timer, out):
                families[name].publish(found, coverage[name], now, out)
        with self._lock:
            self._admitted -= {domain for domain, estimates in out.shown.items() if not estimates}
            for name, domains in before.items():
                self._forget(name, domains - families[name].domains.keys())
        return out

    def _solved(
        self, stale: Mapping[str, list[DomainWindow]], time: datetime, timer: Callable[[], float]
    ) -> dict[str, Mapping[str, list[Assessment]]]:
        """For each family that is without fault, assessments that include those of its domains."""

        def of_some(names: Sequence[str]) -> list[dict[str, list[Assessment]]]:
            windows = [window for name in names for window in stale[name]]
            return [assess(windows, self._config, time, timer)] * len(names)

        solved: dict[str, Mapping[str, list[Assessment]]] = {}
        for name, found in zip(stale, isolated(of_some, [*stale]), strict=True):
            if isinstance(found, Exception):
                log.error(_FAULT, name, exc_info=found)
            else:
                solved[name] = found
        return solved

    def _coverage_in(self, partition: Coverage, domain: str) -> Coverage:
        if (missed := self._missed_until.get(domain, 0)) <= partition.since:
            return partition
        return replace(partition, since=missed, why="limits.domains may have kept counts out")

    def _forget(self, name: str, finished: set[str]) -> None:
        """Some domains of a family, and the family itself if nothing is left of it."""
        for domain in finished:
            self._admitted.discard(domain)
            self._waiting.discard(domain)
            self._family_of.pop(domain, None)
            self._missed_until.pop(domain, None)
        in_use = self._families[name].domains or name in self._inboxes
        if not (in_use or self._config.linked_domains(name)):
            del self._families[name]

    def _admit(self, partition: int, message: DomainMessage, now: float) -> str | None:
        """The family of a table that is ours to keep.

        Each counting run holds to limits.domains, but different runs may admit different names.
        """
        key = addressee(message)
        domain, counts = key.name, isinstance(message, Part) and not message.rejected
        family = key.name if key.linked else self._family_name(domain)
        if family is None or self._partition(family) != partition:
            return None
        if key.linked or domain in self._admitted:
            return family
        if not counts:
            if domain not in self._waiting and self._has_no_room(domain, self._waiting):
                return None
            self._waiting.add(domain)
            return family
        if self._has_no_room(domain, self._admitted):
            if now - self._refused_at > 60:
                log.warning("over limits.domains: new domains, such as %r, are left out", domain)
            self._refused_at = now
            if domain in self._waiting:
                self._missed_until[domain] = now
            return None
        self._admitted.add(domain)
        self._waiting.discard(domain)
        self._family_of[domain] = family
        if self._refused_at and domain not in self._config.domains:
            self._missed_until[domain] = self._refused_at
        return family

    def _has_no_room(self, domain: str, among: set[str]) -> bool:
        return domain not in self._config.domains and len(among) >= self._config.limits.domains

    def _family_name(self, domain: str) -> str | None:
        try:
            return self._family_of.get(domain) or self._config.family(domain)
        except ConfigError:  # stored under a config in which its globs did not clash
            return None

    def _family(self, name: str) -> OwnedFamily:
        if name not in self._families:
            self._families[name] = OwnedFamily(self._config, name, self._heard)
        return self._families[name]

    def _coverage_of(self, partition: int) -> Coverage:
        if partition not in self._coverage:
            self._coverage[partition] = self._completeness[partition].coverage()
        return self._coverage[partition]

    def _partition(self, family: str) -> int:
        return partition_of(family, self._partitions)


@contextmanager
def _by_itself(family: str, timer: Callable[[], float], out: Refresh) -> Iterator[None]:
    """Work on one family, whose time and whose faults are its own."""
    started = timer()
    try:
        yield
    except Exception:
        log.exception(_FAULT, family)
    out.seconds[family] += timer() - started
