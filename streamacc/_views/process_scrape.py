"""The series about the process itself."""

import platform
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from importlib.metadata import version
from itertools import accumulate

from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    InfoMetricFamily,
    Metric,
)
from prometheus_client.registry import Collector

from streamacc._records.rejection import REASONS
from streamacc._telemetry import JOIN_EVENTS, SOLVE_BUCKETS, Totals

_BUILD = {"version": version("streamacc"), "python": platform.python_version()}


def daemon_metrics(totals: Totals, ready: bool) -> bytes:
    """The process's series, in Prometheus's text format."""
    registry = CollectorRegistry()
    registry.register(_Snapshot(totals, ready))
    ProcessCollector(registry=registry)
    return generate_latest(registry)


@dataclass(frozen=True, eq=False)
class _Snapshot(Collector):
    totals: Totals
    ready: bool

    def collect(self) -> Iterator[Metric]:
        yield InfoMetricFamily("streamacc_build", "The versions that are running.", _BUILD)
        yield GaugeMetricFamily("streamacc_ready", "1 while /-/ready answers 200.", self.ready)
        yield from _reading(self.totals)
        yield from _estimating(self.totals)


def _reading(totals: Totals) -> Iterator[Metric]:
    yield CounterMetricFamily("streamacc_examples", "Examples counted.", totals.examples)
    yield _counter_by(
        "reason", "streamacc_records_rejected", "Records set aside.", totals.rejected, REASONS
    )
    yield _counter_by(
        "event", "streamacc_join_events", "What became of joins.", totals.joins, JOIN_EVENTS
    )
    yield GaugeMetricFamily(
        "streamacc_pending_joins", "Examples waiting for more outputs.", totals.pending_joins
    )
    yield CounterMetricFamily(
        "streamacc_commit_failures",
        "Transactions that failed, so that their records were read again.",
        totals.commit_failures,
    )
    lag = GaugeMetricFamily(
        "streamacc_consumer_lag_records", "Records not yet read.", labels=("topic", "partition")
    )
    for (topic, partition), records in totals.lag.items():
        lag.add_metric((topic, str(partition)), records)
    yield lag


def _estimating(totals: Totals) -> Iterator[Metric]:
    durations = HistogramMetricFamily(
        "streamacc_solve_duration_seconds", "Time to solve one domain.", labels=("method",)
    )
    bounds = (*map(str, SOLVE_BUCKETS), "+Inf")
    for method, solves in totals.solves.items():
        buckets = list(zip(bounds, accumulate(solves.counts), strict=True))
        durations.add_metric((method,), buckets, solves.total)
    yield durations
    yield CounterMetricFamily(
        "streamacc_solve_overruns",
        "Refreshes that fell due while the last one was still running.",
        totals.solve_overruns,
    )
    yield CounterMetricFamily(
        "streamacc_publish_failures", "Failures to write estimates.", totals.publish_failures
    )
    yield _counter_by(
        "outcome", "streamacc_audit_answers", "Audit answers read.", totals.audit_answers
    )


def _counter_by(
    label: str, name: str, meaning: str, counts: Mapping[str, int], known: Iterable[str] = ()
) -> Metric:
    """The `known` labels start at 0, since rate() cannot see a series's first step."""
    family = CounterMetricFamily(name, meaning, labels=(label,))
    for value, count in {**dict.fromkeys(known, 0), **counts}.items():
        family.add_metric((value,), count)
    return family
