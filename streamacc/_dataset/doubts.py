"""What only a file or a table can show: how its classes were come by, and all of its scores."""

import logging
from collections.abc import Iterator

from streamacc._config.config import Config
from streamacc._config.domain import DomainSettings
from streamacc._config.spelling import as_number, spelling
from streamacc._methods.contract import Problem
from streamacc._methods.derived import find_derived
from streamacc._methods.misreadings import RATINGS, are_ratings, stray_classes
from streamacc._records.batch import Examples
from streamacc._results import Notice
from streamacc._summaries.table import Table

# Non-answers that go with the class, as a rule's -1 does, are agreed on like a class.
_LIKE_ABSTENTIONS = {"-1", "abstain", "error", "invalid", "none", "refused", "skip", "timeout"}
_LIKE_ABSTENTIONS |= {"cannot tell", "uncertain", "unclear", "unknown", "unsure"}
_SAMPLE_ROWS = 2000

log = logging.getLogger(__name__)


def doubts_of_found_classes(table: Table, settings: DomainSettings) -> Iterator[Notice]:
    hard, classes = table.hard(), settings.class_names
    if None not in map(as_number, classes) and are_ratings(hard, len(classes)):
        low, high = classes[0], classes[-1]
        message = (
            f"The numbers from {low} to {high} are read as {len(classes)} classes, so a near miss "
            "counts as an error. If they are ratings or scores, give each classifier's `range`, "
            f"as in [{low}, {high}]; if they are classes, list the `classes`."
        )
        yield Notice(RATINGS, message)
        return
    named = [name for name in classes if spelling(name) in _LIKE_ABSTENTIONS]
    if named and len(classes) > 2 and not stray_classes(hard, classes):
        way_out = "is read as a class. If it means no answer, list it under `abstain`."
        message = " ".join(f"{name!r} {way_out}" for name in named)
        log.warning("%s", message)
        yield Notice("stray_class", message)


class LostScores:
    """Past `max_binned` the counts lose the scores, in which alone a mean of them shows.

    So a domain's first examples are looked at before that. `declared` is the config with what they
    show under `derived`.
    """

    def __init__(self, config: Config) -> None:
        self.declared = config
        self._seen: set[str] = set()

    def add(self, examples: Examples) -> None:
        domain, settings = examples.domain, self.declared.domain(examples.domain)
        if domain in self._seen or not settings.binary or settings.derived:
            return
        self._seen.add(domain)
        table = Table.of(examples.classifiers, examples.cells[:_SAMPLE_ROWS])
        if table.scorers > settings.max_binned and (
            name := find_derived(Problem(domain, table), ())
        ):
            self.declared = self.declared.overridden({"derived": [name]}, domain)
