"""`streamacc estimate`: the daemon's estimators, on files."""

import argparse
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import IO

from streamacc._cli.audit_flags import add_champion_flag, check_champion, with_champion
from streamacc._cli.file_flags import ProgressBar, read_options
from streamacc._cli.file_input import add_file_arguments, configured, counted, estimates
from streamacc._cli.logs import gathered_warnings
from streamacc._config.config import Config
from streamacc._config.convert import convert
from streamacc._config.domain import WindowSettings, check_methods
from streamacc._dataset.assess import Estimated
from streamacc._dataset.combiner import Combiner
from streamacc._dataset.dataset import Dataset
from streamacc._errors import ConfigError, StreamaccError
from streamacc._estimating.board import DomainView
from streamacc._estimating.detail import Detail
from streamacc._estimating.history import Point
from streamacc._files.gold import Gold
from streamacc._files.sheets import Sheet, write_labels
from streamacc._methods.contract import Solution
from streamacc._views.page.report import render_report
from streamacc._views.spreadsheet import write_results
from streamacc._views.terminal import render, render_periods, stdout_console


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_file_arguments(parser)
    add_champion_flag(parser)
    add = parser.add_argument
    add(
        "--method",
        action="append",
        type=_method,
        metavar="M",
        help="repeatable (default: auto, or calibrated with true labels)",
    )
    add("--every", type=_duration, metavar="DURATION", help="estimate each period, by `timestamp`")
    add("--gold", type=Path, metavar="FILE", help="a sheet from `audit`, with labels filled in")
    add("--labels-out", type=Path, metavar="FILE", help="write a combined label for each example")
    add("--report", type=Path, metavar="FILE.html", help="write the results as a web page")
    add = parser.add_mutually_exclusive_group().add_argument
    add("--json", action="store_true", help="print one estimate record a line, not tables")
    add("--csv", action="store_true", help="print a row for each classifier, not tables")


def main(args: argparse.Namespace, config: Config) -> int:
    _check_paths(args)
    if args.every and args.labels_out:
        raise ConfigError("--labels-out labels a whole file, so leave out --every")
    config = replace(with_champion(args, configured(args, config)), gold=bool(args.gold))
    if args.method:
        config = config.overridden({"methods": list(dict.fromkeys(args.method))})
    with (
        gathered_warnings() as warnings,
        ProgressBar() as progress,
        counted(args, config, progress, args.every) as dataset,
    ):
        check_champion(args, dataset)
        gold = args.gold and Gold(
            {None: Sheet.read(args.gold, config, read_options(args))}, dataset
        )
        if args.every:
            periods = progress.track("estimating", dataset.periods, len(dataset.periods))
            found = [estimates(each.totals, None, gold, (each.start, each.end)) for each in periods]
        else:
            found = [estimates(dataset, progress, gold)]
        if args.labels_out:
            with _created(args.labels_out) as out:
                write_labels(out, dataset, _combiners(dataset, found[0], gold))
    if args.report:
        with _created(args.report) as out:
            out.write(render_report(_reported(dataset, found), warnings))
    views = [each.view for period in found for each in period.values()]
    if args.csv:
        write_results(sys.stdout, ((e, view.truth) for view in views for e in view.estimates))
    elif args.json:
        for view in views:
            print(*(estimate.to_json() for estimate in view.estimates), sep="\n")
    elif args.every:
        stdout_console().print(render_periods(_by_domain(found)))
    else:
        # With the truth at hand, precision and recall are the true ones, which takes the detail.
        shown = {d: _detailed(dataset, v, s) if v.truth else v for d, (v, s, _) in found[0].items()}
        stdout_console().print(render(shown))
    return 0


def _duration(text: str) -> float:
    with suppress(ConfigError):
        if (seconds := convert(WindowSettings, {"duration": text}, "").duration) >= 1:
            return seconds
    raise argparse.ArgumentTypeError(f'"{text}" is not a duration from 1s up; write 1d, 6h or 30m')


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


def _by_domain(found: Sequence[Mapping[str, Estimated]]) -> dict[str, list[DomainView]]:
    domains = sorted({domain for period in found for domain in period})
    return {d: [period[d].view for period in found if d in period] for d in domains}


def _reported(dataset: Dataset, found: Sequence[Mapping[str, Estimated]]) -> dict[str, DomainView]:
    if dataset.periods:
        return {domain: _over_time(periods) for domain, periods in _by_domain(found).items()}
    return {domain: _detailed(dataset, *whole[:2]) for domain, whole in found[0].items()}


def _over_time(periods: Sequence[DomainView]) -> DomainView:
    """The last period that has figures, after all the others."""
    latest = next((view for view in reversed(periods) if view.headlines), periods[-1])
    return replace(latest, history=tuple(Point.of(view.records, view.truth) for view in periods))


def _detailed(dataset: Dataset, view: DomainView, solution: Solution | None) -> DomainView:
    domain = view.leading.domain
    table, classes = dataset.tables[domain], dataset.config.domain(domain).class_names
    if not classes:
        return view
    detail = Detail.of(table, classes, solution, dataset.labelled.get(domain))
    return replace(view, detail=detail)


def _combiners(
    dataset: Dataset, found: Mapping[str, Estimated], gold: Gold | None
) -> dict[str, Combiner]:
    return {
        domain: Combiner(dataset, domain, solution, gold.labels(domain) if gold else {})
        for domain, (_, solution, _) in found.items()
        if solution
    }


@contextmanager
def _created(path: Path) -> Iterator[IO[str]]:
    try:
        with path.open("w", encoding="utf-8", newline="") as out:
            yield out
    except OSError as error:
        raise StreamaccError(f"cannot write {path}: {error.strerror}") from None
