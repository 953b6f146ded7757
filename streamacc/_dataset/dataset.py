"""Counts all the examples at hand, and can go through them again."""

import logging
from collections.abc import Container, Iterator, Mapping, Sequence
from itertools import chain, islice

from streamacc._config.config import Config
from streamacc._dataset.periods import Every, Periods
from streamacc._dataset.ratings import with_ratings_spelt_out
from streamacc._dataset.scan import NOT_OF_EXAMPLES, Scan
from streamacc._dataset.survey import (
    NO_LABELS,
    ClassSurvey,
    WrittenLabels,
    doubts_of_found_classes,
    survey,
)
from streamacc._dataset.totals import DatasetTotals
from streamacc._errors import InputError
from streamacc._estimating.names import warn_of_names
from streamacc._methods.contract import Problem
from streamacc._methods.derived import find_derived
from streamacc._records.batch import Batches, Examples, Rereadable
from streamacc._records.ids import Hashes
from streamacc._records.rejection import Rejection
from streamacc._results import Notice
from streamacc._summaries.table import Table

_SAMPLE_ROWS = 2000

log = logging.getLogger(__name__)


def count_dataset(
    sources: Sequence[Rereadable],
    config: Config,
    every: Every | None = None,
    gold: WrittenLabels = NO_LABELS,
) -> "Dataset":
    dataset = _with_classes_found(sources, config, every, gold)
    spelt_out = with_ratings_spelt_out(sources, dataset.config, {d: d for d in dataset.labelled})
    if spelt_out is not sources:
        dataset = _with_classes_found(spelt_out, config, every, gold)
    dataset = _with_repeats_joined(dataset)
    _check_ids_within_segments(dataset)
    dataset.announce(config)
    return dataset


def _with_repeats_joined(apart: "Dataset") -> "Dataset":
    if not apart.repeated:
        return apart
    joined = apart.joining(apart.repeated)
    unlike = {d for d in apart.repeated if joined.repeats[d].of_different_examples}
    if unlike:
        alike = {domain: ids for domain, ids in apart.repeated.items() if domain not in unlike}
        joined = apart.joining(alike) if alike else apart
    for domain in unlike:
        joined.warn(domain, NOT_OF_EXAMPLES)
    return joined


def _check_ids_within_segments(dataset: "Dataset") -> None:
    """Outputs that come apart have only their id to say which of two examples they are of."""
    for domain, repeats in dataset.repeats.items():
        if repeats.of_different_segments:
            fields = " or ".join(dataset.config.domain(domain).segments)
            raise InputError(
                f"{domain}: rows that share an id differ in {fields}, so they are of different "
                "examples; give each example an id of its own, such as 17/A and 17/B"
            )


def _with_classes_found(
    sources: Sequence[Rereadable], config: Config, every: Every | None, gold: WrittenLabels
) -> "Dataset":
    """The first block nearly always shows every class, which saves a reading of the rest."""
    glimpse = survey(chain.from_iterable(islice(source(), 1) for source in sources), config, gold)
    try:
        return Dataset(sources, glimpse, every)
    except InputError as error:
        cause = error.__cause__
        if not (isinstance(cause, Rejection) and cause.reason == "invalid_output"):
            raise
        failure = InputError(str(error))  # without the traceback, which holds all that was read
        del cause
    whole = survey(_blocks(sources), config, gold)
    if whole.classes == glimpse.classes:
        raise failure
    return Dataset(sources, whole, every)


class Dataset(DatasetTotals):
    """The totals of all the input; with `every`, also those of each of its `periods`."""

    def __init__(
        self,
        sources: Sequence[Rereadable],
        surveyed: ClassSurvey,
        every: Every | None = None,
        joined: Mapping[str, Hashes] | None = None,
    ) -> None:
        super().__init__(surveyed.config)
        self._sources, self._surveyed, self._every = sources, surveyed, every
        self._joined = joined or {}
        scan, periods = Scan(surveyed, joined), Periods(self.config, every) if every else None
        declared, seen = self.config, set()
        for examples in chain.from_iterable(scan.examples(_blocks(sources))):
            self.add(examples)
            if examples.domain not in seen:
                seen.add(examples.domain)
                declared = _with_derived(declared, examples)
            if periods:
                periods.add(examples)
        self.periods = [each for _, each in sorted(periods.totals.items())] if periods else []
        for totals in self, *self.periods:
            totals.finish()
            totals.config = declared
        self.repeated, self.repeats = scan.repeated(), scan.repeats
        for domain, table in self.tables.items():
            self.warn(domain, *scan.warnings(domain, table.examples))
            if domain in surveyed.classes:
                self.warn(domain, *doubts_of_found_classes(table, self.config.domain(domain)))

    def warn(self, domain: str, *notices: Notice) -> None:
        """What is doubted of the whole input is doubted of each period."""
        for totals in self, *self.periods:
            if domain in totals.warnings:
                totals.warnings[domain] += notices

    def joining(self, ids: Mapping[str, Hashes]) -> "Dataset":
        """The same input counted again, with the rows of each of these ids as one example."""
        return Dataset(self._sources, self._surveyed, self._every, ids)

    def announce(self, written: Config) -> None:
        self._surveyed.announce()
        if self.config.references:
            self.config.references.check(self.config, self.tables)
        if again := sum(repeats.again for repeats in self.repeats.values()):
            self.doubts["outputs repeat an id and a classifier; the first counts"] = again
        for doubt, count in self.doubts.items():
            log.warning("%s %s", f"{count:,}", doubt)
        warn_of_names(self.tables, written)

    def blocks(self) -> Iterator[list[Examples]]:
        """Read the input again."""
        return Scan(self._surveyed, self._joined).examples(_blocks(self._sources))

    def examples(self, domains: Container[str]) -> Iterator[Examples]:
        return (each for block in self.blocks() for each in block if each.domain in domains)


def _blocks(sources: Sequence[Rereadable]) -> Iterator[Batches]:
    return chain.from_iterable(source() for source in sources)


def _with_derived(config: Config, examples: Examples) -> Config:
    """Past `max_binned` the counts lose the scores, in which alone a mean of them shows.

    So a domain's first examples are looked at before that, and such a mean is declared `derived`.
    """
    domain, settings = examples.domain, config.domain(examples.domain)
    if settings.binary and not settings.derived:
        table = Table.of(examples.classifiers, examples.cells[:_SAMPLE_ROWS])
        lost = table.scorers > settings.max_binned
        if lost and (name := find_derived([Problem(domain, table)], [()])[0]):
            return config.overridden({"derived": [name]}, domain)
    return config
