"""`streamacc mistakes`: the examples on which a classifier is most probably wrong."""

import argparse
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec

from streamacc._cli.file_flags import ProgressBar
from streamacc._cli.file_input import (
    add_file_arguments,
    configured,
    context_columns,
    counted,
    domains_with,
    estimates,
    whole_number,
)
from streamacc._config.config import Config
from streamacc._dataset.by_example import Mistakes
from streamacc._errors import ConfigError, InputError
from streamacc._files.sheets import write_mistakes
from streamacc._kafka.audits import recent_records
from streamacc._labels.comparing.plan import versions_of
from streamacc._methods.evidence import HABIT, NON_ANSWER, UNUSABLE_LABELS
from streamacc._results import Estimate


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_file_arguments(parser, gold=True, judging=False, optional_files=True)
    add = parser.add_argument
    add("--classifier", required=True, metavar="NAME", help="whose mistakes")
    add("--domain", metavar="NAME", help="only this one; with no FILE, it is read from Kafka")
    meaning = "how many examples in each domain (default: %(default)s)"
    add("--top", type=whole_number, default=20, metavar="N", help=meaning)


def main(args: argparse.Namespace, config: Config) -> int:
    config = configured(args, config)
    if args.files:
        _print_mistakes(args, config)
        return 0
    with _from_kafka(config, args.domain) as path:
        args.files = [path]
        _print_mistakes(args, replace(config, inputs={}))  # the records are native by now
    return 0


def _print_mistakes(args: argparse.Namespace, config: Config) -> None:
    with ProgressBar() as progress, counted(args, config, progress) as gold:
        dataset = gold.dataset
        if args.domain is not None and args.domain not in dataset.tables:
            listing = ", ".join(list(dataset.tables)[:20])
            raise ConfigError(f'--domain: "{args.domain}" is not among the input\'s: {listing}')
        tables = {name: t for name, t in dataset.tables.items() if args.domain in (None, name)}
        domains = domains_with("--classifier", args.classifier, tables)
        found = estimates(gold, progress)
        for domain in domains:
            _check_comparable(args.classifier, found[domain].view.leading)
        ranked = {d: Mistakes(dataset, d, found[d].solution, gold.labels[d]) for d in domains}
        for examples in dataset.examples(domains):
            ranked[examples.domain].add(examples, args.classifier, args.top)
    mistakes = [mistake for each in ranked.values() for mistake in each.likeliest]
    if args.top and not mistakes:
        raise InputError(
            f'nothing speaks against any output of "{args.classifier}": that takes another '
            "classifier that disagrees, scores, a reference or labels"
        )
    shown = [mistake.example for mistake in mistakes]
    write_mistakes(sys.stdout, mistakes, context_columns(args, config, domains, shown))


def _check_comparable(classifier: str, estimate: Estimate) -> None:
    """A list of its mistakes would be one of right answers."""
    for warning in estimate.warnings:
        own_habit = warning.code == HABIT and versions_of(classifier, warning.classifiers)
        if own_habit or (warning.code in (NON_ANSWER, UNUSABLE_LABELS) and not estimate.errors):
            raise InputError(f'"{classifier}" in {estimate.domain}: {warning.message}')


@contextmanager
def _from_kafka(config: Config, domain: str | None) -> Iterator[Path]:
    """The domain's latest records as a file, which only its owner can read."""
    if domain is None:
        raise ConfigError(
            "give a FILE, or --domain to read that domain's latest records from Kafka"
        )
    with TemporaryDirectory(prefix="streamacc-") as folder:
        path = Path(folder, "latest.jsonl")
        with path.open("wb") as out:
            out.writelines(msgspec.json.encode(r) + b"\n" for r in recent_records(config, domain))
        if not path.stat().st_size:
            topics = ", ".join(config.kafka.input_topics)
            raise InputError(
                f'the latest records of {topics} hold no example of "{domain}" with an id'
            )
        yield path
