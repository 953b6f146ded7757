"""The domains that are refreshed together. Most families are one domain."""

import logging
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from dataclasses import replace

from streamacc._config.config import Config
from streamacc._estimating.assess import Assessment, DomainWindow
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
        self._name, self._heard = name, heard
        self.domains: dict[str, OwnedDomain] = {}
        self._config = config
        self._linked = (
            PaneWindow(config, TableKey(name, linked=True)) if config.linked_domains(name) else None
        )
        self._views: dict[OwnedDomain, WindowView] = {}
        self._seen_linked: Table | None = None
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

    def stale_windows(self, coverage: Callable[[str], Coverage], now: float) -> list[DomainWindow]:
        """Sum each domain's window, and give those that need a solve before `publish`."""
        latest = now + self._config.limits.future
        self._views = {domain: domain.window.view(now, latest) for domain in self.domains.values()}
        self._seen_linked, doubts = self._linked_counts(now, latest)
        for domain, view in self._views.items():
            domain.gather_evidence(view, coverage(domain.name).until, now)
        return [
            replace(
                domain.to_assess(self._views[domain]),
                elsewhere=self._heard,
                family=self._name,
                linked=self._seen_linked,
                linked_warnings=doubts,
            )
            for domain in self._stale()
        ]

    def publish(
        self,
        solved: Mapping[str, Sequence[Assessment]],
        coverage: Callable[[str], Coverage],
        now: float,
        out: Refresh,
    ) -> None:
        self._solved_linked = self._seen_linked
        views, self._views = self._views, {}
        for domain, view in views.items():
            if found := solved.get(domain.name):
                domain.accept(view, found)
                estimates = (assessment.estimate for assessment in found)
                solves = [(e.method, e.solver.seconds) for e in estimates if e.solver]
                out.solves += solves
                out.seconds[self._name] += sum(seconds for _, seconds in solves)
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

    def _stale(self) -> list[OwnedDomain]:
        """Unchanged counts need no new solve, unless a method ties them to counts that changed."""
        views, same_links = self._views, self._seen_linked is self._solved_linked
        changed = [domain for domain, view in views.items() if domain.needs_solving(view)]
        if len(changed) == len(views) or (not changed and same_links):
            return changed
        return [domain for domain in views if domain in changed or self._coupled(domain.name)]

    def _coupled(self, domain: str) -> bool:
        methods = map(find_method, self._config.methods(domain))
        return any(method and method.solve_family for method in methods)
