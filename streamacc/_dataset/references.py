"""References as they were written, and as each domain that they serve reads them."""

import logging
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from functools import partial
from itertools import chain, islice

import numpy as np

from streamacc._config.config import Config
from streamacc._config.domain import DomainSettings
from streamacc._dataset.scan import NOT_OF_EXAMPLES, Scan
from streamacc._dataset.survey import ClassSurvey
from streamacc._errors import InputError
from streamacc._kinds import KINDS
from streamacc._kinds.tally import Tally
from streamacc._records.attributes import rows_by_segment
from streamacc._records.batch import TRUTH, Batch, Column, Examples, Rereadable
from streamacc._summaries.cells import NO_OUTPUT, has_output
from streamacc._summaries.reference import Reference
from streamacc._summaries.segments import SegmentKey
from streamacc._summaries.table import EMPTY, Table

TRUTH_COLUMN = "truth"
ANY_DOMAIN = "*"  # what a reader is to call the rows of a reference that name no domain
_GLANCE = 50  # values by which a column is known to hold no outputs

log = logging.getLogger(__name__)


class WrittenReference:
    """One table of outputs and true labels. If it names no domain, it serves any."""

    def __init__(self, name: str, sources: Iterable[Rereadable], truth_column: str) -> None:
        self.name, self.truth_column = name, truth_column
        self._batches: dict[str, list[Batch]] = {}
        for batch in (batch for source in sources for block in source() for batch in block):
            self._batches.setdefault(batch.domain, []).append(batch)
        self.domains = list(self._batches)
        self.has_truth = any(batch.truth is not None for batch in chain(*self._batches.values()))
        self._counted: dict[tuple[str, ...], Reference] = {}

    def counts(self, config: Config, domain: str) -> Reference:
        """Domains that read it alike share its counts, and so all that is fitted to them."""
        own = domain if domain in self._batches else ANY_DOMAIN
        key = own, config.decoding_hash(domain), *config.domain(domain).segments
        if key not in self._counted:
            classes = len(config.domain(domain).class_names)
            reference = Reference(self._labelled(config, domain), classes)
            self._check(reference, config, domain)
            self._counted[key] = reference
        return self._counted[key]

    def batches_of(self, domain: str) -> list[Batch]:
        return self._batches.get(domain) or self._batches.get(ANY_DOMAIN, [])

    def _labelled(self, config: Config, domain: str) -> Table:
        """Each segment has a tally of its own, so that it keeps its scores."""
        settings = config.domain(domain)
        tally = partial(KINDS[settings.kind].tally, config.limits.classifiers)
        whole, parts = tally(), defaultdict[SegmentKey, Tally](tally)
        for examples in self._examples(config, domain):
            if examples.truth is None:
                continue
            names, known = (TRUTH, *examples.classifiers), has_output(examples.truth)
            cells = np.column_stack([examples.truth, examples.cells])
            whole.add(names, cells[known])
            for field, values in examples.values_of(settings.segments).items():
                for segment, rows in rows_by_segment(field, [values]):
                    parts[segment].add(names, cells[rows[known[rows]]])
        present = {segment.field for segment in parts if segment.value}
        segments = {s: t for s, part in parts.items() if s.field in present and (t := part.table())}
        return replace(whole.table(), segments=segments)

    def _examples(self, config: Config, domain: str) -> list[Examples]:
        if not (batches := self.batches_of(domain)):
            named = ", ".join(islice(self._batches, 10))
            raise InputError(
                f'{self.name} has no example of "{domain}"'
                + (f", only of {named}; with no domain column it would serve any" if named else "")
            )
        if not self.has_truth:
            return []
        if others := _other_columns(batches[0], config.domain(domain)):
            log.info("%s: these columns hold no outputs: %s", self.name, ", ".join(others))
        kept = ((b, {n: c for n, c in b.outputs.items() if n not in others}) for b in batches)
        block = [replace(batch, domain=domain, outputs=outputs) for batch, outputs in kept]
        # As in any file, rows that share an id are one example, unless they are plainly not.
        surveyed = ClassSurvey(config, {}, [])
        scan = Scan(surveyed)
        apart = list(chain.from_iterable(scan.examples([block])))
        if not (repeated := scan.repeated()):
            return apart
        scan = Scan(surveyed, repeated)
        joined = list(chain.from_iterable(scan.examples([block])))
        unlike = scan.repeats[domain].of_different_examples
        for notice in (NOT_OF_EXAMPLES,) if unlike else scan.repeats[domain].warnings:
            log.warning("%s: %s", self.name, notice.message)
        return apart if unlike else joined

    def _check(self, reference: Reference, config: Config, domain: str) -> None:
        examples, needed = reference.table.examples, max(1, config.estimation.min_examples)
        if not len(reference.labelled):
            raise InputError(
                f"{self.name} has no true labels; a reference holds them beside its outputs, "
                f'in the column "{self.truth_column}"'
            )
        if examples < needed:
            raise InputError(
                f"{self.name} has {examples:,} examples with an output and a true label, and a "
                f"reference needs {needed:,} (min_examples); a thousand or more is better"
            )
        if reference.classes and np.count_nonzero(reference.class_counts) < 2:
            names = config.domain(domain).class_names
            lacking = ", ".join(
                f'"{names[k]}"' for k in np.flatnonzero(reference.class_counts == 0)
            )
            raise InputError(
                f"{self.name} has no example of the class {lacking}; "
                "a reference needs the classes in their usual shares"
            )


class References:
    """The references of a config, by the text of their `reference` key."""

    def __init__(self, written: Mapping[str, WrittenReference]) -> None:
        self._written = written
        self._unfit: dict[str, Reference] = {}
        self.truth_columns = {each.truth_column for each in written.values()}

    def of(self, config: Config, domain: str) -> Reference | None:
        """A domain that its reference does not suit gets an empty one, and the others go on."""
        if (written := self._given_to(config, domain)) is None:
            return None
        if domain not in self._unfit:
            try:
                return written.counts(config, domain)
            except InputError as error:
                log.warning("%r cannot use its reference: %s", domain, error)
                self._unfit[domain] = Reference(EMPTY, len(config.domain(domain).class_names))
        return self._unfit[domain]

    def batches(self, config: Config, domain: str) -> list[Batch]:
        written = self._given_to(config, domain)
        return written.batches_of(domain) if written else []

    def check(self, config: Config, domains: Collection[str]) -> None:
        """Raise what is wrong with the references of these domains. One may serve only some."""
        for written in self._written.values():
            given = [domain for domain in domains if self._given_to(config, domain) is written]
            for domain in list(filter(written.batches_of, given)) or given:
                written.counts(config, domain)

    def check_all(self, config: Config) -> None:
        """A glob stands for the domains that it will match."""
        named = [domain for written in self._written.values() for domain in written.domains]
        self.check(config, [*config.domains, *named])

    def _given_to(self, config: Config, domain: str) -> WrittenReference | None:
        return self._written.get(config.domain(domain).reference or "")


def _other_columns(batch: Batch, settings: DomainSettings) -> list[str]:
    """A validation set often has its text or its features too, which are mostly not outputs."""

    def holds_outputs(name: str, column: Column) -> bool:
        reader = KINDS[settings.kind].reader(settings, name)
        glance = column[:_GLANCE]
        understood = [reader.read(value) for value in glance if reader.accepts(value)]
        return len(understood) - understood.count(NO_OUTPUT) >= len(glance) - len(understood)

    others = [name for name, column in batch.outputs.items() if not holds_outputs(name, column)]
    return others if len(others) < len(batch.outputs) else []
