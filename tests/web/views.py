"""Made-up views of domains, and a daemon that serves them."""

from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from itertools import combinations

from streamacc._config.sections import HttpSettings
from streamacc._engine.board import DomainView, Point
from streamacc._engine.telemetry import Totals
from streamacc._results import ClassifierEstimate, Estimate, Pair, Window
from streamacc._web.server import serving

NOW = datetime(2026, 3, 2, 12, 0, tzinfo=UTC)
AWKWARD_NAMES = (
    "<script>document.title='broken'</script>",
    '"><img src=x onerror="document.title=`broken`">',
    "back\\slash\\n {a='b'} &amp; #?%20",
    "\u202eright to left 🙂",
    "W" * 200,
)


def figures(error, **changes):
    by_class = {"0": 1 - error / 3, "1": 1 - error}
    usual = {"stderr": error / 17, "coverage": 1.0, "positive_rate": 0.3}
    usual |= {"error": error, "precision": by_class, "recall": by_class}
    return ClassifierEstimate(**usual | changes)


def estimate(domain="spam", classifiers=None, **changes):
    if classifiers is None:
        classifiers = {"bert": figures(0.05), "judge": figures(0.1), "rules": figures(0.2)}
    right = {name: 1 - (figure.error or 0) for name, figure in classifiers.items()}
    usual = {
        "schema": 1,
        "method": "auto",
        "time": NOW,
        "status": "ok",
        "warnings": (),
        "window": Window(start=NOW - timedelta(hours=1), end=NOW, examples=20_733),
        "positive": "1",
        "prevalence": {"0": 0.75, "1": 0.25},
        "pairs": tuple(Pair((a, b), right[a] * right[b], 0.01) for a, b in combinations(right, 2)),
    }
    return Estimate(domain=domain, classifiers=classifiers, **usual | changes)


def refusal(domain="spam", status="unidentifiable", **changes):
    classifiers = dict.fromkeys(("bert", "rules"), ClassifierEstimate(coverage=1.0))
    reason = "there are only two classifiers"
    return estimate(domain, classifiers, status=status, reason=reason, prevalence=None, **changes)


def view(*estimates, minutes=60, truth=None):
    """A domain whose figures have held still for that many minutes."""
    first = estimates[0]
    audited = {name: c.audited.interval for name, c in first.classifiers.items() if c.audited}
    times = [first.time - timedelta(minutes=ago) for ago in range(minutes, -1, -1)]
    return DomainView(estimates, tuple(Point(time, first.errors, audited) for time in times), truth)


@dataclass
class Daemon:
    shown: list[DomainView] = field(default_factory=list)
    counted: Totals = field(default_factory=Totals)
    illness: str | None = None
    delay: str | None = None

    def views(self):
        return {each.estimates[0].domain: each for each in self.shown}

    def totals(self):
        return self.counted

    def unhealthy(self):
        return self.illness

    def unready(self):
        return self.delay

    @contextmanager
    def served(self, **settings):
        """Yields the URL of the root, without its slash."""
        with serving(HttpSettings(port=0, **settings), self) as port:
            yield f"http://127.0.0.1:{port}"
