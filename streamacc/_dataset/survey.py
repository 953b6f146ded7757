"""Finds the classes of domains that declare none, from the outputs themselves.

A label is a class once two classifiers give it. What is left over is never guessed at: the
decoder rejects it, and so names the line and the key that would accept it.
"""

import logging
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from types import MappingProxyType
from typing import Any, TypeAlias

import numpy as np

from streamacc._config.config import Config
from streamacc._config.domain import DomainSettings
from streamacc._config.spelling import NO, SILENCE, YES, as_number, spelling
from streamacc._dataset.ratings import ratings_given
from streamacc._errors import InputError
from streamacc._kinds.classes.kind import OutputReader
from streamacc._kinds.classes.ratings import PeoplesRatings
from streamacc._kinds.decoder import RARE
from streamacc._methods.misreadings import RATINGS, are_ratings, stray_classes
from streamacc._records.batch import TRUTH, Batch, Batches, Coded, Column, listed
from streamacc._records.rejection import Rejection
from streamacc._records.shapes import ScoredClass, is_ranking, unwrapped
from streamacc._results import Notice
from streamacc._summaries.cells import bins_of
from streamacc._summaries.table import Table

_BETWEEN_WORDS = re.compile(r"(?<=[^\W\d_])[\W_]+(?=[^\W_])")
_TRUE_LABELS = "the true label", TRUTH  # a reference's, as two classifiers
_TELLING_OUTPUTS = 300  # with fewer, a classifier may well not have given every class yet
# Non-answers that go with the class, as a rule's -1 does, are agreed on like a class.
_LIKE_ABSTENTIONS = {"-1", "abstain", "error", "invalid", "none", "refused", "skip", "timeout"}
_LIKE_ABSTENTIONS |= {"cannot tell", "uncertain", "unclear", "unknown", "unsure"}

WrittenLabels: TypeAlias = Mapping[str, Collection[str]]  # by domain; under "" those of any
NO_LABELS: WrittenLabels = MappingProxyType({})

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ClassSurvey:
    config: Config  # with the classes that were found
    classes: dict[str, list[str]]
    twins: list[tuple[str, str]]  # ways of writing one class

    def announce(self) -> None:
        for classes, count in Counter(map(tuple, self.classes.values())).items():
            where = f" in {count:,} domains" if count > 1 else ""
            listing = ", ".join(map(repr, classes))
            if len(classes) == 2:
                listing += f"; precision and recall are of {classes[1]!r}, unless you list the "
                listing += "`classes` and name the `positive` one"
            log.info("found %d classes%s: %s", len(classes), where, listing)
        for first, second in self.twins:
            log.warning("%r and %r are read as one class", first, second)

    def check_order(self, batch: Batch) -> None:
        """Unless they are numbers, found classes have no order for a list of scores to follow."""
        classes = self.classes.get(batch.domain, ())
        for name, column in batch.outputs.items() if None in map(as_number, classes) else ():
            if isinstance(column, list) and not {list, tuple, np.ndarray}.isdisjoint(
                map(type, column)
            ):
                for row in (row for row, output in enumerate(column) if _is_score_list(output)):
                    problem = (
                        f'"{name}" gives a list of scores, and nothing says which is for which of '
                        f"{', '.join(classes)}; list the `classes` in the order of the scores"
                    )
                    raise batch.error(row, problem)


def _is_score_list(output: object) -> bool:
    return isinstance(output, list | tuple | np.ndarray) and not is_ranking(output)


def survey(
    blocks: Iterable[Batches], config: Config, gold: WrittenLabels = NO_LABELS
) -> ClassSurvey:
    seen = _Seen(config)
    for block in blocks:
        for batch in block:
            seen.add(batch)
    for domain in list(seen.labels):
        seen.add_reference(domain)
    shared = {label for domain in seen.labels.values() for label in _shared(domain.values())}
    found = {}
    for domain, columns in seen.labels.items():
        if ratings := seen.ratings(domain, [*gold.get(domain, ()), *gold.get("", ())]):
            found[domain] = ratings
        elif labels := _classes(list(columns.values()), shared, domain in seen.scored):
            found[domain] = sorted((seen.written[label] for label in labels), key=_in_order)
            if config.domain(domain).ordered and None in map(as_number, found[domain]):
                listing = ", ".join(found[domain][:10])
                raise InputError(
                    f"{domain}: `ordered` needs `classes`, from the lowest to the highest; "
                    f"put these in that order: {listing}"
                )
            if seen.outputs[domain] >= _TELLING_OUTPUTS:
                _check_one_vocabulary(domain, columns, found[domain])
    if not found:
        return ClassSurvey(config, {}, [])
    entries = {d: config.domains.get(d, {}) | {"classes": found.get(d)} for d in seen.labels}
    return ClassSurvey(replace(config, domains=config.domains | entries), found, list(seen.twins))


class _Seen:
    """The labels, as they are spelt for comparing, of each domain's classifiers."""

    def __init__(self, config: Config) -> None:
        self.labels: dict[str, dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
        self.scored: set[str] = set()
        self.outputs: Counter[str] = Counter()
        self.written: dict[str, str] = {}
        self.twins: dict[tuple[str, str], None] = {}
        self._config = config
        self._truths: dict[str, set[str]] = defaultdict(set)  # of ordered domains
        self._run_together: dict[tuple[str, str], str] = {}

    def add(self, batch: Batch) -> None:
        settings = self._config.domain(batch.domain)
        if not settings.class_names or settings.classes or settings.aliases or settings.missing:
            return
        silence = SILENCE.union(map(spelling, settings.abstain))
        if settings.ordered and batch.truth is not None:
            self._truths[batch.domain].update(map(spelling, _first_rows(batch.truth)))
        for name, column in batch.outputs.items():
            if settings.score_range(name) or _holds_scores(settings, name, column):
                self.scored.add(batch.domain)
                continue
            labels = self.labels[batch.domain][name]
            if any(isinstance(v, dict) and isinstance(unwrapped(v), dict) for v in column[:1]):
                self.labels[batch.domain][f"{name} by class"] = labels  # it needs no second voice
            self.outputs[batch.domain] += len(column)
            for value, row in _first_rows(column).items():
                if (label := spelling(value)) in silence:
                    continue
                if not (settings.ordered or (as_number(label) or 0.0).is_integer()):
                    self.scored.add(batch.domain)
                    labels.clear()
                    break
                labels.add(label)
                self._check(batch, name, row, value, label)

    def add_reference(self, domain: str) -> None:
        """Its true labels are classes, as if two classifiers had given each.

        But not one that no classifier ever gives, unless it is too rare to matter.
        """
        references, columns = self._config.references, dict(self.labels[domain])
        given, truths = set().union(*columns.values()), Counter[str]()
        cut = PeoplesRatings.of(self._config.domain(domain))
        for batch in references.batches(self._config, domain) if references else ():
            if batch.truth is not None and not (cut and cut.tally(_first_rows(batch.truth))):
                twice = dict.fromkeys(_TRUE_LABELS, batch.truth)
                self.add(replace(batch, domain=domain, outputs=twice))
                if domain not in self.scored:
                    truths.update(map(str, listed(batch.truth)))
                    own = (column for name, column in batch.outputs.items() if name in columns)
                    given.update(spelling(v) for column in own for v in _first_rows(column))
        strays = {
            text: count for text, count in truths.items() if spelling(text) not in given | SILENCE
        }
        if len(given - SILENCE) > 1 and sum(strays.values()) > RARE * truths.total():
            for name in _TRUE_LABELS:
                self.labels[domain][name] &= given
        for name in _TRUE_LABELS if domain in self.scored else ():
            # Scores have two classes, so a third label is a slip, which the decoder will name.
            if self.labels[domain].get(name, set()) > {"0", "1"}:
                self.labels[domain][name] = {"0", "1"}

    def ratings(self, domain: str, gold: Iterable[str]) -> list[str] | None:
        """The classes of an ordered domain, if its outputs are all numbers."""
        settings = self._config.domain(domain)
        if not settings.ordered or domain in self.scored:
            return None
        columns = (own for name, own in self.labels[domain].items() if name not in _TRUE_LABELS)
        people = {*self._truths[domain], *map(spelling, gold)} - {*map(spelling, settings.abstain)}
        return ratings_given(set().union(*columns), people)

    def _check(self, batch: Batch, name: str, row: int, value: Hashable, label: str) -> None:
        column = None if name in _TRUE_LABELS else name
        if len(self.labels[batch.domain][name]) > (limit := self._config.limits.classes):
            whose = f'"{name}"' if column else name
            problem = f"{whose} has over {limit} different values; for so many classes, raise "
            problem += "limits.classes; for free answers, set `kind: answers`"
            if as_number(label) is not None:
                problem += "; for real values, `kind: values`; for scores, their `range`"
            raise batch.error(row, problem, column)
        written = label if as_number(label) is not None else str(value).strip()
        if (first := self.written.setdefault(label, written)) != written and label not in YES | NO:
            self.twins[first, written] = None
        twin = self._run_together.setdefault((batch.domain, _BETWEEN_WORDS.sub("", label)), label)
        if twin != label:
            problem = (
                f"{written!r} and {self.written[twin]!r} differ only in punctuation; list the "
                "`classes`, and give one under `aliases` if they are the same; for free "
                "answers, set `kind: answers`"
            )
            raise batch.error(row, problem, column)


def _holds_scores(settings: DomainSettings, name: str, column: Column) -> bool:
    values = column.distinct if isinstance(column, Coded) else column
    with suppress(Rejection):
        return bool(bins_of(OutputReader(settings, name).read_all(values)).any())
    return False


def _first_rows(column: Column) -> dict[Hashable, int]:
    """Where each value first stands. Scores by class name give their names."""
    if isinstance(column, Coded):
        codes, firsts = np.unique(column.codes, return_index=True)
        places = sorted(zip(firsts.tolist(), codes.tolist(), strict=True))
        values: Iterable[tuple[int, Any]] = ((row, column.distinct[code]) for row, code in places)
    else:
        values = enumerate(listed(column))
    rows: dict[Hashable, int] = {}
    for row, value in values:
        if isinstance(value, dict | list) and isinstance(value := unwrapped(value), ScoredClass):
            value = value.label
        if isinstance(value, dict):
            rows = dict.fromkeys(value, row) | rows
        elif isinstance(value, str | int | float | np.generic):
            rows.setdefault(value, row)
    return rows


def _shared(columns: Iterable[set[str]]) -> set[str]:
    givers = Counter(label for column in columns for label in column)
    return {label for label, count in givers.items() if count > 1}


def _classes(columns: list[set[str]], shared: set[str], scored: bool) -> set[str] | None:
    """A domain's classes, or None if it is binary. `shared` holds those of other domains too."""
    given = set().union(*columns)
    classes = given & shared or (set() if scored or given >= {"0", "1"} else given)
    if any(label[:1].isalnum() for label in classes):
        classes = {label for label in classes if any(map(str.isalnum, label))}  # not "?" or "-"
    numbers = {label for label in classes if as_number(label) is not None}
    if classes <= YES | NO or numbers == {"0", "1"}:
        return None
    if len(classes) > 2:  # among many, one classifier alone may give a rare class
        for column in columns:
            if len(column & classes) >= len(column - classes):
                classes |= {label for label in column if any(map(str.isalnum, label))}
    if len(classes) < 2:  # too few examples to show them all
        classes = given | shared
    return classes if len(classes) > 1 else None


def _check_one_vocabulary(domain: str, columns: dict[str, set[str]], classes: list[str]) -> None:
    """Pass and fail beside right and wrong are two classes in two spellings, not four."""
    if len(classes) > 2 and max(map(len, columns.values())) == 2:
        raise InputError(
            f"{domain} has {len(classes)} labels ({', '.join(classes)}), but no classifier gives "
            "more than two; list the `classes`, and any other label under `aliases` or `abstain`. "
            "Where one label has two meanings, give aliases by classifier: {name: {-1: 1, 1: 0}}"
        )


def _in_order(name: str) -> tuple[float, str]:
    return as_number(name) or 0.0, name


def doubts_of_found_classes(table: Table, settings: DomainSettings) -> Iterator[Notice]:
    hard, classes = table.hard(), settings.class_names
    if settings.ordered:
        return
    if None not in map(as_number, classes) and are_ratings(hard, len(classes)):
        low, high = classes[0], classes[-1]
        message = (
            f"The numbers from {low} to {high} are read as {len(classes)} classes, so a near miss "
            "counts as an error. If they are ratings, pass --ordered or set `ordered: true`; to "
            f"cut them into pass and fail, give each classifier's `range`, as in [{low}, {high}]. "
            "If they are plain classes, list the `classes`."
        )
        yield Notice(RATINGS, message)
        return
    named = [name for name in classes if spelling(name) in _LIKE_ABSTENTIONS]
    if named and len(classes) > 2 and not stray_classes([(hard, classes)])[0]:
        way_out = "is read as a class. If it means no answer, list it under `abstain`."
        message = " ".join(f"{name!r} {way_out}" for name in named)
        log.warning("%s", message)
        yield Notice("stray_class", message)
