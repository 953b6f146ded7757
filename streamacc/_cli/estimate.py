"""`streamacc estimate`: the daemon's estimators, on files."""

import argparse
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import IO

from streamacc._cli.audit_flags import add_champion_flag, check_champion, with_champion
from streamacc._cli.file_flags import read_options
from streamacc._cli.file_input import add_file_arguments, assessed, configured, counted
from streamacc._cli.logs import gathered_warnings
from streamacc._cli.progress import ProgressBar
from streamacc._cli.tables import render, stdout_console
from streamacc._config.config import Config
from streamacc._config.domain import check_methods
from streamacc._engine.board import DomainView
from streamacc._engine.dataset.dataset import Dataset
from streamacc._engine.dataset.detail import Detail
from streamacc._engine.dataset.study import Combiner
from streamacc._engine.estimating.assess import Assessment
from streamacc._errors import ConfigError, StreamaccError
from streamacc._files.gold import Gold
from streamacc._files.sheets import write_labels
from streamacc._monitors.audit.champion import with_bounds
from streamacc._monitors.audit.report import with_audit
from streamacc._web.page import render_report


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_file_arguments(parser)
    add_champion_flag(parser)
    add = parser.add_argument
    add(
        "--method",
        action="append",
        type=_method,
        metavar="M",
        help="repeatable (default: auto, or calibrated with a reference)",
    )
    add(
        "--truth",
        metavar="COLUMN",
        help="true labels: a reference's, or to show beside the estimates",
    )
    add("--gold", type=Path, metavar="FILE", help="a sheet from `audit`, with labels filled in")
    add("--labels-out", type=Path, metavar="FILE", help="write a combined label for each example")
    add("--report", type=Path, metavar="FILE.html", help="write the results as a web page")
    add("--json", action="store_true", help="print one estimate record a line, not tables")


def main(args: argparse.Namespace, config: Config) -> int:
    _check_paths(args)
    config = with_champion(args, configured(args, config))
    if args.method:
        config = config.overridden({"methods": list(dict.fromkeys(args.method))})
    with (
        gathered_warnings() as warnings,
        ProgressBar() as progress,
        counted(args, config, progress, args.truth) as dataset,
    ):
        check_champion(args, dataset)
        gold = Gold(args.gold, dataset, read_options(args)) if args.gold else None
        results = assessed(dataset, progress)
        views = {domain: _view(dataset, domain, found, gold) for domain, found in results.items()}
        if args.labels_out:
            with _created(args.labels_out) as out:
                write_labels(out, dataset, _combiners(dataset, results))
    if args.report:
        with _created(args.report) as out:
            detailed = {d: _detailed(view, dataset, results[d][0]) for d, view in views.items()}
            out.write(render_report(detailed, warnings))
    if args.json:
        for view in views.values():
            print(*(estimate.to_json() for estimate in view.estimates), sep="\n")
    else:
        stdout_console().print(render(views))
    return 0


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
        if path.resolve() in taken:
            raise ConfigError(f"{flag}: {path} is in use by this command; choose another name")
        if path.is_dir() or not path.parent.is_dir():
            raise ConfigError(f"{flag}: {path} is not a file in a folder that exists")
        taken.append(path.resolve())


def _view(dataset: Dataset, domain: str, found: list[Assessment], gold: Gold | None) -> DomainView:
    leading, *others = (assessment.estimate for assessment in found)
    solution = found[0].solution
    if gold and (report := gold.report(domain, solution.posterior if solution else None)):
        leading = with_audit(leading, report)
    table, settings = dataset.tables[domain], dataset.config.domain(domain)
    leading = with_bounds(leading, table, settings, watched=False)
    return DomainView((leading, *others), truth=dataset.true_errors(domain) or None)


def _detailed(view: DomainView, dataset: Dataset, leading: Assessment) -> DomainView:
    domain = view.leading.domain
    table, classes = dataset.tables[domain], dataset.config.domain(domain).class_names
    if not classes:
        return view
    detail = Detail.of(table, classes, leading.solution, dataset.labelled.get(domain))
    return replace(view, detail=detail)


def _combiners(dataset: Dataset, results: Mapping[str, list[Assessment]]) -> dict[str, Combiner]:
    return {
        domain: Combiner(dataset, domain, solution)
        for domain, found in results.items()
        if (solution := found[0].solution)
    }


@contextmanager
def _created(path: Path) -> Iterator[IO[str]]:
    try:
        with path.open("w", encoding="utf-8", newline="") as out:
            yield out
    except OSError as error:
        raise StreamaccError(f"cannot write {path}: {error.strerror}") from None
