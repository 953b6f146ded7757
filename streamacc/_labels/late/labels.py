"""A domain's late labels at its owner, worked out again only when something has changed."""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any

import numpy as np

from streamacc._config.config import Config
from streamacc._config.monitors import TruthSettings
from streamacc._labels.comparing.plan import Comparison
from streamacc._labels.late.feeds import Feeds
from streamacc._labels.late.matching import Matches
from streamacc._labels.late.memory import StoredMemory, TruthMemory
from streamacc._labels.sample import DrawnLabels, LabelSample
from streamacc._results import Audit, Notice
from streamacc._wire.monitors import UNANSWERED

_TOLERABLE_UNMATCHED = 0.1
_LATEST_LABELS = 200


class LateLabels:
    """Labels up to the time that is given as `counted` have all been read."""

    def __init__(
        self, config: Config, domain: str, truth: TruthSettings, stored: StoredMemory
    ) -> None:
        self.memory = TruthMemory(config, domain, truth, stored)
        self.classifiers: tuple[str, ...] = ()  # those of the window, which alone are judged
        self._truth, self._settings = truth, config.domain(domain)
        self._settled: tuple[tuple[Matches, list[int]], Feeds] | None = None  # and from what
        self._labels: list[DrawnLabels] = []
        self._sample: LabelSample | None = None
        self._sampled: tuple[Feeds, Comparison | None] | None = None  # what it is of

    def labels(self, counted: float, now: float) -> list[DrawnLabels]:
        """The same objects while they are the same."""
        self._feeds(counted, now)
        return self._labels

    def comparable(self, counted: float, now: float) -> DrawnLabels | None:
        return self._feeds(counted, now).comparable()

    def reviews(self, counted: float, now: float) -> DrawnLabels | None:
        return self._feeds(counted, now).reviews()

    def sample(
        self, comparison: Comparison | None, counted: float, now: float
    ) -> LabelSample | None:
        feeds = self._feeds(counted, now)
        if self._sampled != (feeds, comparison):
            self._sampled, sample = (feeds, comparison), feeds.sample(None, comparison)
            if not _alike(sample, self._sample):
                self._sample = sample
        return self._sample

    def audit(self, counted: float, now: float) -> Audit:
        return self._feeds(counted, now).audit(None)

    def refusal(self, counted: float, now: float) -> Notice | None:
        return self._feeds(counted, now).refusal

    def warning(self, counted: float, now: float) -> Notice | None:
        """Both the span's labels and the latest must miss, so that a mended feed soon clears."""
        missing = self._feeds(counted, now).notice
        matches = self.memory.matches(self.classifiers, now)
        if matches.refusal:
            return matches.refusal
        if matches.ambiguous:
            message = (
                "Ids are used again within `truth.within`, so a late label could belong to more "
                "than one example. Those examples are left out. Give each an id of its own."
            )
            return Notice("unmatched_labels", message)
        times, span = matches.label_times, self._settings.audit.span
        missed = ~matches.label_found[(times > now - span) & (times <= counted)]
        if (
            len(missed)
            and min(missed.mean(), missed[-_LATEST_LABELS:].mean()) > _TOLERABLE_UNMATCHED
        ):
            message = (
                f"{missed.mean():.0%} of late labels match no example. Give them the ids that "
                "their examples have, or raise `truth.within`. Labels of examples from before "
                "`truth` was set match nothing, and do no harm."
            )
            return Notice("unmatched_labels", message)
        overdue = matches.examples.times <= min(counted, now) - self._truth.longest
        if overdue.any() and not missing and (matches.truth == UNANSWERED).all():
            message = (
                "No late label has matched an example, though `truth.within` has passed. See that "
                "labels reach `kafka.truth_topics`; if they are rare, raise `truth.sample`."
            )
            return Notice("unmatched_labels", message)
        return missing

    def _feeds(self, counted: float, now: float) -> Feeds:
        if self.memory.has_changed(now):
            self._settled = self._sampled = (
                None  # so that the old are freed before the new are made
            )
        matches, read = self.memory.matches(self.classifiers, now), min(counted, now)
        waits = [feed.within for feed in (self._truth, self._truth.flagged) if feed]
        state = matches, [int((matches.examples.times <= read - wait).sum()) for wait in waits]
        if self._settled and self._settled[0] == state:
            return self._settled[1]
        self._settled = self._sampled = None
        feeds = Feeds(matches, self._settings, self._truth, read, self.memory.levels)
        self._settled = state, feeds
        if self.classifiers and len(matches.examples):
            self.memory.record(feeds.gaps, feeds.flagged_gaps)
        window = self._settings.window
        panes = np.arange(window.oldest_pane(now), window.pane_at(now) + 1, dtype=np.float64)
        labels = feeds.labels(None, panes * window.pane_seconds)
        if len(labels) != len(self._labels) or not all(map(_alike, labels, self._labels)):
            self._labels = labels
        return feeds


def _alike(a: Any, b: Any) -> bool:
    if type(a) is not type(b):
        return False
    if isinstance(a, DrawnLabels | LabelSample):
        return all(_alike(getattr(a, each.name), getattr(b, each.name)) for each in fields(a))
    if isinstance(a, Mapping):
        return a.keys() == b.keys() and all(_alike(a[key], b[key]) for key in a)
    return bool(np.array_equal(a, b) if isinstance(a, np.ndarray) else a == b)
