"""Made-up views of domains, and a daemon that serves them."""

from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from itertools import combinations

from msgspec import structs

from streamacc._estimating.board import DomainView, Silence
from streamacc._estimating.history import Point
from streamacc._metrics import METRICS, Noise
from streamacc._results import (
    Audit,
    Audited,
    Change,
    ClassifierEstimate,
    Drift,
    Estimate,
    Pair,
    Segment,
    SegmentEstimate,
    SegmentVersus,
    Versus,
    Window,
)
from streamacc._telemetry import Totals
from streamacc._web.routes import Routes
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
    usual = {"stderr": error / 17, "coverage": 1.0, "positive_rate": 0.3}
    return ClassifierEstimate(**usual | metrics(error) | changes)


def metrics(error, margin=None, classes="01"):
    """A classifier's fields. Each has an interval, if there is a margin."""
    by_class = dict.fromkeys(classes, 1 - error / 3) | {classes[1]: 1 - error}
    found = dict.fromkeys(("precision", "recall", "f1"), by_class) | {"macro_f1": 1 - error / 2}
    if margin is None:
        return found | {"error": error}
    found |= {f"{name}_interval": around(value, margin) for name, value in found.items()}
    return found | {"error": error, "interval": around(error, margin)}


def around(value, margin):
    if isinstance(value, dict):
        return {name: around(share, margin) for name, share in value.items()}
    return round(value - margin, 6), round(value + margin, 6)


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
        "pairs": tuple(
            Pair((a, b), right[a] * right[b], 0.01, 0.5) for a, b in combinations(right, 2)
        ),
    }
    return Estimate(domain=domain, classifiers=classifiers, **usual | changes)


def refusal(domain="spam", status="unidentifiable", **changes):
    classifiers = dict.fromkeys(("bert", "rules"), ClassifierEstimate(coverage=1.0))
    reason = "there are only two classifiers"
    return estimate(domain, classifiers, status=status, reason=reason, prevalence=None, **changes)


def view(*estimates, minutes=60, truth=None):
    """A domain whose figures have held still for that many minutes."""
    present = Point.of(estimates)
    history = tuple(replace(present, time=ago(n)) for n in range(minutes, -1, -1))
    return DomainView(estimates, history, truth)


def ago(minutes):
    return NOW - timedelta(minutes=minutes)


WEEK_S_AUDIT = Audit(labels=200, pending=3, confidence=0.9, start=ago(7 * 24 * 60), end=NOW)
BY_LABELS = {"method": "calibrated", "basis": ("agreement", "labels")}


def incident(domain="fraud"):
    """bert went from 3% to 19.4% in the last hour, which the week's audit hardly shows."""
    changes = Change("error", 0.03, 0.194), Change("recall", 0.97, 0.806, "1")
    drift = Drift(0.03, True, ("error", "recall"), ago(40), "labels", changes)
    classifiers = {
        "bert": figures(
            0.194, interval=(0.15, 0.24), audited=Audited(0.034, (0.02, 0.05), 200), drift=drift
        ),
        "gbdt": figures(0.06, audited=Audited(0.07, (0.05, 0.1), 200), drift=Drift(0.06, False)),
        "rules": figures(0.25, audited=Audited(0.24, (0.2, 0.3), 200), drift=Drift(0.25, False)),
    }
    shown = view(estimate(domain, classifiers, audit=WEEK_S_AUDIT, **BY_LABELS), minutes=24 * 60)
    history = tuple(
        replace(point, errors=point.errors | {"bert": 0.194 - 0.164 * min(1, minutes / 60)})
        for minutes, point in zip(range(24 * 60, -1, -5), shown.history[::5], strict=True)
    )
    return replace(shown, history=history)


def contest(domain="churn", **changes):
    """A champion and its challenger, with fresh labels."""
    versus = Versus(champion="prod", difference=-0.077, interval=(-0.1, -0.05), verdict="better")
    versus = structs.replace(versus, **changes)
    classifiers = {
        "prod": figures(0.278, interval=(0.245, 0.31)),
        "next": figures(0.201, interval=(0.17, 0.235), versus=versus),
    }
    return estimate(domain, classifiers, method="calibrated", basis=("reference", "labels"))


def segmented(domain="reviews", value="DE"):
    """bert has gone bad for one country only."""
    usual = {name: SegmentEstimate(error=error) for name, error in estimate().errors.items()}
    bad = SegmentEstimate(error=0.35, drift=Drift(0.05, True, ("error",), ago(20)))
    segments = (
        Segment("country", "FR", 9_000, usual, examples_upper=9_012),
        Segment("country", value, 812, usual | {"bert": bad}),
        Segment("country", None, 300, usual),
        Segment("country", None, 10_621, usual, pooled=True),
    )
    return estimate(domain, segments=segments)


def prompts(domain="pass", judges=2, arms="AB", classes="01"):
    """Every figure of the domain and of each prompt has an interval. Errors rise by the judge."""

    def shares(positive):
        rest = (1 - positive) / (len(classes) - 1)
        found = dict.fromkeys(classes, rest) | {classes[1]: positive}
        return {"prevalence": found, "prevalence_interval": around(found, 0.03)}

    def each(least):
        return {f"judge-{n}": metrics(least + n / 100, 0.02, classes) for n in range(judges)}

    segments = tuple(
        Segment(
            "prompt",
            arm,
            5_000,
            {name: SegmentEstimate(**found) for name, found in each(0.3 + n / 100).items()},
            labels=350 + n,
            basis=BY_LABELS["basis"],
            **shares(0.265 - n / 100),
        )
        for n, arm in enumerate(arms)
    )
    classifiers = {name: figures(**found) for name, found in each(0.35).items()}
    whole = BY_LABELS | shares(0.26) | {"positive": "1" if classes == "01" else None}
    return estimate(domain, classifiers, segments=segments, audit=WEEK_S_AUDIT, **whole)


def compared(record, **changes):
    """With a verdict on its second segment."""
    usual = {"metric": "prevalence", "difference": -0.01, "interval": (-0.05, 0.03)}
    versus = SegmentVersus(baseline="A", **{"verdict": "undecided"} | usual | changes)
    first, second, *others = record.segments
    return structs.replace(
        record, segments=(first, structs.replace(second, versus=versus), *others)
    )


def sensors(domain="no2", **changes):
    """Real values, by agreement."""
    classifiers = {
        "kerb": ClassifierEstimate(unshared_rmse=12.5, coverage=1.0),
        "roof": ClassifierEstimate(unshared_rmse=3.25, coverage=1.0),
    }
    usual = {"kind": "values", "positive": None, "prevalence": None, "pairs": ()}
    return estimate(domain, changes.pop("classifiers", classifiers), **usual | changes)


_ROOF = {"rmse": 8.0, "rmse_interval": (7, 9), "bias": -2.0, "bias_interval": (-3, -1)}
MEASURED = sensors(
    "co",
    classifiers={"roof": ClassifierEstimate(**_ROOF, unshared_rmse=3.0, coverage=1.0)},
    segments=(
        Segment(
            "site",
            "A",
            900,
            {"roof": SegmentEstimate(**_ROOF, unshared_rmse=2.0)},
            labels=12,
            label_age=600,
            basis=("labels",),
        ),
    ),
    basis=("labels",),
    label_age=60,
)


def with_every_metric(record):
    """Which no real domain of classes has, since costs and an order do not go together."""

    def filled(part, of_classifier):
        wanted = (m for m in METRICS if m.of_classifier == of_classifier and not m.by_class)
        lacking = [
            m for m in wanted if not issubclass(m.reads, Noise) and not getattr(part, m.name)
        ]
        fields = {m.name: 0.7 for m in lacking} | {m.interval_field: (0.6, 0.8) for m in lacking}
        if not of_classifier:
            fields["classifiers"] = {n: filled(c, True) for n, c in part.classifiers.items()}
        return structs.replace(part, **fields)

    segments = tuple(filled(segment, False) for segment in record.segments)
    return structs.replace(filled(record, False), segments=segments)


@dataclass
class Daemon:
    shown: list[DomainView] = field(default_factory=list)
    counted: Totals = field(default_factory=Totals)
    illness: str | None = None
    delay: str | None = None
    stopped: dict[str, Silence] = field(default_factory=dict)

    def views(self):
        return {each.estimates[0].domain: each for each in self.shown}

    def silent(self):
        return self.stopped

    def totals(self):
        return self.counted

    def unhealthy(self):
        return self.illness

    def unready(self):
        return self.delay

    @contextmanager
    def served(self, detailed_metrics=False, port=0):
        """Yields the URL of the root, without its slash."""
        routes = Routes(self, detailed_metrics, clock=NOW.timestamp)
        with serving(routes, "127.0.0.1", port, "choose another") as port:
            yield f"http://127.0.0.1:{port}"
