"""Runs methods on tables as the daemon does, through `assess`."""

import time
from datetime import UTC, datetime

from streamacc._config.config import parse_config
from streamacc._estimating.assess import DomainWindow, assess
from streamacc._methods.contract import Refusal
from streamacc._methods.evidence import Evidence
from streamacc._methods.registry import METHODS, find_method
from streamacc._summaries.key import linked_column
from streamacc._summaries.table import Table

NOW = datetime(2026, 1, 1, tzinfo=UTC)
# Those that go by agreement; tests/calibrated has the one that takes true labels.
EVERY_METHOD = (*(name for name, method in METHODS.items() if not method.uses_evidence), "ar-3")
MANY_CLASS_METHODS = tuple(name for name in EVERY_METHOD if not find_method(name).binary_only)


def assessed(table, method, previous=None, *, classes=2, groups=(), evidence=None, **options):
    """One domain's assessment by one method. `previous` is an earlier assessment."""
    domain = {"groups": groups}
    if classes != 2:
        domain["classes"] = [f"class {number}" for number in range(classes)]
    written = {"estimation": {"methods": [method], **options}, "domains": {"it": domain}}
    linked = None
    if method == "logic" and classes == 2:  # it needs a constraint, even one to a silent domain
        written["constraints"] = [{"implies": ["it", "other"]}]
        columns = [linked_column("it", name) for name in table.classifiers]
        linked = Table.of(columns, table.cells, table.counts)
    solutions = {method: previous.solution} if previous else {}
    window = DomainWindow("it", table, solutions, evidence=evidence or Evidence(), linked=linked)
    (found,) = assess([window], parse_config(written), NOW, time.process_time)["it"]
    return found


def assessed_family(tables, method, previous=None, **options):
    """Assessments by domain, of tables by domain. `previous` is an earlier result."""
    config = parse_config({"estimation": {"methods": [method], **options}})
    windows = [
        DomainWindow(name, table, {method: previous[name].solution} if previous else {})
        for name, table in tables.items()
    ]
    found = assess(windows, config, NOW, time.process_time)
    return {name: assessments[0] for name, assessments in found.items()}


def solved_alone(method, problem, options):
    """By any method that is not a family's. Raises its refusal."""
    found = find_method(method)
    if found.solve_domain:
        return found.solve_domain(problem, options)
    (outcome,) = found.solve_batch([problem], options)
    if isinstance(outcome, Refusal):
        raise outcome
    return outcome


def warned(estimate, code):
    """The classifiers that each warning of this code names."""
    return [notice.classifiers for notice in estimate.warnings if notice.code == code]
