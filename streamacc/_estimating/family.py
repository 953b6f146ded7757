"""The domains that are refreshed together. Most families are one domain."""

import logging
from collections.abc import Callable, Container, Iterable
from dataclasses import replace
from datetime import UTC, datetime

from streamacc._config.config import Config
from streamacc._estimating.assess import assess
from streamacc._estimating.board import Refresh
from streamacc._estimating.completeness import Coverage
from streamacc._estimating.domain import OwnedDomain
from streamacc._estimating.window import PaneWindow, WindowView
from streamacc._methods.registry import find_method
from streamacc._results import Notice
from streamacc._summaries.key import TableKey
from streamacc._summaries.table import Table
from streamacc._wire.counts import DomainMessage, Part, addressee

log = logging.getLogger(__name__)


class OwnedFamily:
    """Only one thread at a time may use it."""

    def __init__(self, config: Config, name: str, heard: Container[str] = ()) -> None:
        self._heard = heard
        self.domains: dict[str, OwnedDomain] = {}
        self._config = config
        self._linked = (
            PaneWindow(config, TableKey(name, linked=True)) if config.linked_domains(name) else None
        )
        self._solved_linked: Table | None = None
        # A commit is sent, is read, and vouches for the commit before it.
        self._grace = 3 * config.kafka.commit_interval + 5

    def domain(self, name: str) -> OwnedDomain:
        if name not in self.domains:
            self.domains[name] = OwnedDomain(self._config, name)
        return self.domains[name]

    def absorb(self, messages: Iterable[DomainMessage], now: float, out: Refresh) -> None:
        for message in messages:
            if not (key := addressee(message)).linked:
                self.domain(key.name).receive(message, now, out)
            elif self._linked is not None and isinstance(message, Part):
                self._linked.add(message, now)

    def refresh(
        self,
        coverage: Callable[[str], Coverage],
        now: float,
        timer: Callable[[], float],
        out: Refresh,
        sparing: bool,
    ) -> None:
        latest = now + self._config.limits.future
        views = {domain: domain.window.view(now, latest) for domain in self.domains.values()}
        linked, doubts = self._linked_counts(now, latest)
        for domain, view in views.items():
            domain.gather_evidence(view, coverage(domain.name).until, now)
        if stale := self._stale(views, linked, sparing):
            windows = [
                replace(d.to_assess(views[d]), elsewhere=self._heard, linked_warnings=doubts)
                for d in stale
            ]
            time = datetime.fromtimestamp(now, UTC)
            found = assess(windows, self._config, time, timer, linked)
            for domain in stale:
                domain.accept(views[domain], found[domain.name])
                estimates = [assessment.estimate for assessment in found[domain.name]]
                out.solves += [(e.method, e.solver.seconds) for e in estimates if e.solver]
        self._solved_linked = linked
        for domain, view in views.items():
            known = coverage(domain.name)
            try:
                domain.publish(
                    view, known.doubt(view.start, now, self._grace), known.until, now, out
                )
            except Exception:
                log.exception("could not refresh %r; the other domains go on", domain.name)
            if domain.finished(now):
                del self.domains[domain.name]

    def _linked_counts(self, now: float, latest: float) -> tuple[Table | None, tuple[Notice, ...]]:
        if self._linked is None:
            return None, ()
        view = self._linked.view(now, latest)
        return view.table, view.warnings

    def _stale(
        self, views: dict[OwnedDomain, WindowView], linked: Table | None, sparing: bool
    ) -> list[OwnedDomain]:
        """Unchanged counts need no new solve, unless a method ties them to counts that changed."""
        changed = [domain for domain, view in views.items() if domain.needs_solving(view, sparing)]
        if len(changed) == len(views) or (not changed and linked is self._solved_linked):
            return changed
        return [domain for domain in views if domain in changed or self._coupled(domain.name)]

    def _coupled(self, domain: str) -> bool:
        methods = map(find_method, self._config.methods(domain))
        return any(method and method.solve_family for method in methods)
