"""`streamacc estimate`: the daemon's estimators, on files."""

import argparse
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import IO

from streamacc._cli.file_flags import ProgressBar
from streamacc._cli.file_input import add_file_arguments, configured, counted, estimates
from streamacc._cli.logs import gathered_warnings
from streamacc._config.config import Config
from streamacc._config.convert import convert
from streamacc._config.domain import WindowSettings, check_methods
from streamacc._dataset.assess import Estimated
from streamacc._dataset.periods import Every
from streamacc._dataset.totals import DatasetTotals
from streamacc._errors import ConfigError, StreamaccError
from streamacc._estimating.board import DomainView
from streamacc._estimating.detail import Detail
from streamacc._estimating.truth import Known, LabelCounts, Truth
from streamacc._files.sheets import write_labels
from streamacc._summaries.table import Table
from streamacc._views.spreadsheet import write_results
from streamacc._views.terminal import render, render_periods, stdout_console


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_shared_arguments(parser)
    meaning = "estimate each period, by `timestamp`"
    parser.add_argument("--every", type=_every, metavar="DURATION", help=meaning)


def add_shared_arguments(parser: argparse.ArgumentParser, each: str = "") -> None:
    """`each` is what another command that takes these flags prints a line for."""
    add_file_arguments(parser, gold=True, judging=True)
    add = parser.add_argument
    default = "repeatable (default: auto, or calibrated with true labels)"
    add("--method", action="append", type=_method, metavar="M", help=default)
    add("--labels-out", type=Path, metavar="FILE", help="write a combined label for each example")
    add("--report", type=Path, metavar="FILE.html", help="write the results as a web page")
    add = parser.add_mutually_exclusive_group().add_argument
    add("--json", action="store_true", help=f"print one {each or 'estimate record'} a line")
    add("--csv", action="store_true", help=f"print a row for each {each or 'classifier'}")


def main(args: argparse.Namespace, config: Config) -> int:
    views, _ = estimated_views(args, config)
    if args.csv:
        write_results(sys.stdout, views)
    elif args.json:
        for view in views:
            print(*(estimate.to_json() for estimate in view.estimates), sep="\n")
    elif args.every:
        stdout_console().print(render_periods(_by_domain(views)))
    else:
        stdout_console().print(render({view.leading.domain: view for view in views}))
    return 0


def estimated_views(
    args: argparse.Namespace, config: Config
) -> tuple[list[DomainView], DatasetTotals]:
    """Of each period and domain. This also writes the files that the flags ask for."""
    _check_paths(args)
    if args.every and args.labels_out:
        raise ConfigError("--labels-out labels a whole file, so leave out --every")
    config = configured(args, config)
    if args.method:
        config = config.overridden({"methods": list(dict.fromkeys(args.method))})
    with (
        gathered_warnings() as warnings,
        ProgressBar() as progress,
        counted(args, config, progress) as gold,
    ):
        dataset = gold.dataset
        # A report of periods describes the whole input too.
        whole = estimates(gold, progress) if args.report or not args.every else {}
        periods = progress.track("estimating", dataset.periods, len(dataset.periods))
        found = [(totals, dict(gold.estimated(totals))) for totals in periods] if args.every else []
        if args.labels_out:
            with _created(args.labels_out) as out:
                write_labels(out, dataset, gold.combiners(whole))
    wholes = {d: _view(dataset, whole[d], bool(args.report)) for d in dataset.tables if d in whole}
    views = [_view(totals, each[d], False) for totals, each in found for d in totals.tables]
    if args.report:
        from streamacc._views.page.report import render_report  # which loads Jinja

        said = [warning.getMessage() for warning in warnings]
        with _created(args.report) as out:
            out.write(render_report(wholes, said, _by_domain(views)))
    return views if args.every else list(wholes.values()), dataset


def _by_domain(views: Sequence[DomainView]) -> dict[str, list[DomainView]]:
    by_domain: dict[str, list[DomainView]] = {}
    for view in sorted(views, key=lambda view: view.leading.domain):
        by_domain.setdefault(view.leading.domain, []).append(view)
    return by_domain


def _every(text: str) -> Every:
    if calendar := re.fullmatch(r"([1-9]\d?)(M|mo|y)", text.strip()):
        return Every(int(calendar[1]) * (12 if calendar[2] == "y" else 1), in_months=True)
    with suppress(ConfigError):
        if (seconds := convert(WindowSettings, {"duration": text}, "").duration) >= 1:
            return Every(seconds)
    way_out = "write 1d, 6h or 30m, or 1w and 1mo for calendar weeks and months"
    raise argparse.ArgumentTypeError(f'"{text}" is not a duration from 1s up; {way_out}')


def _method(name: str) -> str:
    try:
        check_methods((name,))
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error).removeprefix("methods: ")) from None
    return name


def _check_paths(args: argparse.Namespace) -> None:
    taken = [
        path.resolve() for path in (*args.files, args.gold, args.reference, args.config) if path
    ]
    for flag, path in ("--labels-out", args.labels_out), ("--report", args.report):
        if path is None:
            continue
        among_input = path.exists() and not set(path.resolve().parents).isdisjoint(taken)
        if path.resolve() in taken or (among_input and flag == "--labels-out"):
            raise ConfigError(f"{flag}: {path} is in use by this command; choose another name")
        if path.is_dir() or not path.parent.is_dir():
            raise ConfigError(f"{flag}: {path} is not a file in a folder that exists")
        taken.append(path.resolve())


def _view(totals: DatasetTotals, found: Estimated, detailed: bool) -> DomainView:
    """With what only a file has: its column of true labels, and the detail for a report."""
    view, domain = found.view, found.view.leading.domain
    table, classes = totals.tables[domain], totals.config.domain(domain).class_names
    if domain in totals.labelled and (true := _known(totals, domain, None, table.examples)).errors:
        parts = Table.sum_segments([totals.labelled[domain]], found.segments)
        segments = {
            key: _known(totals, domain, parts[key], part.examples)
            for key, part in found.segments.items()
            if key in parts
        }
        thresholds = true.metrics and true.metrics.thresholds(domain, table.examples)
        view = replace(view, truth=true.errors, true_metrics=true.metrics, true_labels=true.counts)
        view = replace(view, true_segments=segments, thresholds=thresholds or view.thresholds)
    if classes and detailed:
        view = replace(view, detail=Detail.of(table, classes, found.solution))
    return view


def _known(totals: DatasetTotals, domain: str, segment: Table | None, examples: int) -> Known:
    settings, errors = totals.config.domain(domain), totals.true_errors(domain, segment)
    labelled = totals.labelled[domain] if segment is None else segment
    metrics = Truth(labelled, settings) if errors and settings.class_names else None
    return Known(errors, metrics, LabelCounts.of(labelled, examples, settings.audit.confidence))


@contextmanager
def _created(path: Path) -> Iterator[IO[str]]:
    try:
        with path.open("w", encoding="utf-8", newline="") as out:
            yield out
    except OSError as error:
        raise StreamaccError(f"cannot write {path}: {error.strerror}") from None
