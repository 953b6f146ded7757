"""`streamacc thresholds`: what each threshold would give, from the same estimate as `estimate`."""

import argparse
import logging
import sys

from streamacc._cli import estimate
from streamacc._config.config import Config
from streamacc._errors import InputError
from streamacc._estimating.board import DomainView
from streamacc._estimating.thresholds import why_none
from streamacc._views import thresholds
from streamacc._views.spreadsheet import write_thresholds
from streamacc._views.terminal import render_thresholds, stdout_console

log = logging.getLogger(__name__)

_WAY_OUT = "give true labels of both classes with --reference, --gold or --truth"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    estimate.add_shared_arguments(parser, each="threshold")


def main(args: argparse.Namespace, config: Config) -> int:
    every, dataset = estimate.estimated_views(args, config)
    views, refusals = list[DomainView](), []
    for view in every:
        domain = view.leading.domain
        table, settings = dataset.tables[domain], dataset.config.domain(domain)
        listed = view.thresholds.classifiers if view.thresholds else []
        views += [view] * bool(listed)
        left_out = ", ".join(name for name in table.score_counts() if name not in listed)
        if left_out or not listed:
            whose = f"{left_out} in " if listed else ""
            reason = why_none(view.records, table, settings, _WAY_OUT)
            refusals.append(f"no thresholds for {whose}{domain}: {reason}")
    for refusal in refusals if views else refusals[:-1]:
        log.warning("%s", refusal)
    if not views:
        raise InputError(refusals[-1])
    if args.json or args.csv:
        _write(views, args.json)
    else:
        stdout_console().print(render_thresholds(views))
    return 0


def _write(views: list[DomainView], as_json: bool) -> None:
    """What they rest on goes to the log, so that stdout has only thresholds."""
    rows = []
    for view in views:
        found = view.thresholds
        assert found
        log.info("the thresholds of %s are %s", found.domain, thresholds.basis_text(found))
        for notice, *_ in thresholds.doubts(view):
            log.warning("%s: %s: %s", found.domain, notice.code, notice.message)
        rows += found.rows()
    if as_json:
        print(*(row.to_json() for row in rows), sep="\n")
    else:
        write_thresholds(sys.stdout, rows)
